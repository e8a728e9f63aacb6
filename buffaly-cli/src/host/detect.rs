//! A model for those who name none, and getting a built-in one ready.

use std::sync::{Mutex, OnceLock, PoisonError};

use buffaly_core::ErrorKind;
use buffaly_providers::{
    Local, Ollama,
    local::{Activity, LocalModel, Stage},
};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::providers::variable;
use crate::{
    failure::{Failure, Result},
    progress::Meter,
    terminal::{self, note},
};

/// The model for each vendor's key, in the order in which they are tried.
const BY_KEY: [(&[&str], &str); 3] = [
    (&["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], "anthropic:claude-sonnet-5-5"),
    (&["OPENAI_API_KEY"], "openai:gpt-5.4-mini"),
    (&["GOOGLE_API_KEY", "GEMINI_API_KEY"], "gemini:gemini-3.5-flash"),
];

/// The model of those who name none. It is chosen once.
pub(super) async fn detected() -> Result<&'static str> {
    static MODEL: tokio::sync::OnceCell<String> = tokio::sync::OnceCell::const_new();
    Ok(MODEL.get_or_try_init(|| async { detect(&local()).await }).await?)
}

/// Chooses a model by a vendor's key, else from a local Ollama, else the built-in one.
pub(super) async fn detect(local: &Local) -> Result<String> {
    let mut by_key = BY_KEY.iter().flat_map(|(keys, model)| keys.iter().map(move |key| (key, model)));
    let (model, source) = if let Some((key, model)) = by_key.find(|(key, _)| variable(key).is_some()) {
        ((*model).to_owned(), format!("{key} is set"))
    } else if let Some(model) = from_ollama().await {
        (model, "Ollama has it".to_owned())
    } else {
        let model = local.choose_default().await.map_err(|error| Failure::Failed(advice(&error)))?;
        (format!("local:{}", model.name), "there is no vendor key and no Ollama model".to_owned())
    };
    note(&format!("Using {model}, since {source}. Choose another with --model."));
    Ok(model)
}

async fn from_ollama() -> Option<String> {
    let models = Ollama::local().models().await.ok()?;
    // A model that Ollama passes on to a hosted service is not what "local" promises.
    let usable = models.iter().find(|model| !model.remote && model.chat != Some(false) && model.tools != Some(false));
    usable.map(|model| format!("ollama:{}", model.name))
}

fn advice(error: &buffaly_core::Error) -> String {
    format!(
        "no model is set, there is no vendor key and no Ollama model, and the built-in model cannot be had ({error}). \
         Do one of these:\n  \
         - set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY\n  \
         - install Ollama (https://ollama.com), start it, and run: ollama pull qwen3\n  \
         - name any Chat Completions server: --model openai-chat:NAME --base-url http://HOST:PORT/v1"
    )
}

/// The built-in provider, which shows its downloads, its loading and its reading of long prompts on standard error.
/// Its clones share their weights.
pub(super) fn local() -> Local {
    static LOCAL: OnceLock<Local> = OnceLock::new();
    LOCAL.get_or_init(new_local).clone()
}

fn new_local() -> Local {
    let bar = OnceLock::new();
    Local::new().on_activity(activity_meter()).on_progress(move |at| {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
        let bar = bar.get_or_init(|| style.into_iter().fold(ProgressBar::new(at.total_bytes), ProgressBar::with_style));
        let tenths = |bytes: u64| bytes.saturating_mul(10).checked_div(at.total_bytes);
        // Without a terminal there is no bar, so a line for each tenth stands in.
        if bar.is_hidden() && tenths(at.done_bytes) > tenths(bar.position()) {
            note(&format!("Downloaded {} of {}.", HumanBytes(at.done_bytes), HumanBytes(at.total_bytes)));
        }
        bar.set_length(at.total_bytes);
        bar.set_position(at.done_bytes);
        if at.done_bytes >= at.total_bytes {
            bar.finish_and_clear();
        }
    })
}

fn activity_meter() -> impl Fn(Activity) {
    let meter = Mutex::new(None);
    move |at| {
        let mut meter = meter.lock().unwrap_or_else(PoisonError::into_inner);
        if at.done == 0 || at.done == at.total {
            *meter = None;
            return terminal::clear_passing();
        }
        meter.get_or_insert_with(Meter::new).report(|| match at.stage {
            Stage::Reading => format!("Reading the prompt: {} of {} tokens.", at.done, at.total),
            _ => format!("Loading {}: {} of {} layers.", at.model, at.done, at.total),
        });
    }
}

/// Finds out about a built-in model, says what must be downloaded, and downloads it.
pub(super) async fn fetch(local: &Local, name: &str) -> Result<LocalModel> {
    let model = local.inspect(name).await.map_err(|error| match error.kind() {
        ErrorKind::Invalid => Failure::usage(error),
        _ => error.into(),
    })?;
    model.notice.iter().for_each(|notice| note(notice));
    if model.notice.is_none() && model.info.tools == Some(false) {
        note(&format!("{name} cannot call tools, so the agent has none."));
    }
    if model.download_bytes > 0 {
        let (size, memory) = (HumanBytes(model.download_bytes), HumanBytes(model.memory_bytes));
        note(&format!(
            "Downloading {name} from Hugging Face: {size}, once. Its weights take about {memory} of memory, \
             and a large model keeps a copy of that size on disk."
        ));
        local.load(name).await?;
    }
    Ok(model)
}

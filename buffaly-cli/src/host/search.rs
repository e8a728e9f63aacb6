//! From the settings to search: its index and its models.

use std::sync::{Arc, OnceLock};

use buffaly_core::{
    search::{Embedder, SearchIndex},
    store::Store,
};
use buffaly_providers::Preset;
use buffaly_semdb::{
    DownloadProgress, LocalEmbedder, LocalReranker, PostgresIndex, RemoteEmbedder, SemDb, SemDbBuilder, SqliteIndex,
};
use indicatif::HumanBytes;

use super::providers::{self, LOCAL, Providers};
use crate::{
    failure::{Failure, Result},
    progress::Meter,
    settings::{SearchMode, Settings},
    store::Location,
    terminal::note,
};

/// Nothing is opened, downloaded or loaded until it is used.
pub(crate) fn builder(settings: &Settings, store: Arc<dyn Store>) -> Result<SemDbBuilder> {
    let search = &settings.search;
    let index: Arc<dyn SearchIndex> = match &search.index {
        Some(Location::Postgres(address)) => Arc::new(PostgresIndex::new(address.expose()).map_err(Failure::usage)?),
        _ => Arc::new(SqliteIndex::new(settings.index_file().unwrap_or_default())),
    };
    let builder = SemDb::builder(store, index).only_tenant(settings.tenant.clone());
    let builder = search.grants.iter().fold(builder, |builder, (profile, prefix)| builder.grant(profile, prefix));
    if search.mode == SearchMode::Keyword {
        return Ok(builder);
    }
    let builder = builder.embedder(shared_embedder(settings)?);
    match search.reranker.as_deref().map(|model| model.split_once(':')) {
        None => Ok(builder),
        Some(Some((LOCAL, name))) => Ok(builder.reranker(LocalReranker::new(name).on_progress(announcer()))),
        Some(_) => {
            Err(Failure::Usage(format!("the reranker must be local, as in local:{}", LocalReranker::DEFAULT_MODEL)))
        }
    }
}

/// Says once that a download has begun, and then how far it is.
fn announcer() -> impl Fn(DownloadProgress) {
    let meter = OnceLock::new();
    move |DownloadProgress { model, done_bytes, total_bytes, .. }| {
        let meter = meter.get_or_init(|| {
            let size = HumanBytes(total_bytes);
            note(&format!("Downloading {model} from Hugging Face: {size}, once. `--search keyword` needs no model."));
            Meter::in_lines()
        });
        meter.report(|| format!("Downloaded {} of {}.", HumanBytes(done_bytes), HumanBytes(total_bytes)));
    }
}

/// One for the process, so that a local model is loaded once.
pub(super) fn shared_embedder(settings: &Settings) -> Result<Arc<dyn Embedder>> {
    static SHARED: OnceLock<Arc<dyn Embedder>> = OnceLock::new();
    let unloaded = embedder(settings)?;
    Ok(Arc::clone(SHARED.get_or_init(|| unloaded)))
}

fn embedder(settings: &Settings) -> Result<Arc<dyn Embedder>> {
    let unusable = || {
        Failure::usage("write the embedder as provider:name, of local, ollama or a provider that speaks OpenAI's API")
    };
    let (provider, model) = match &settings.search.embedder {
        Some(embedder) => embedder.split_once(':').ok_or_else(unusable)?,
        None => (LOCAL, LocalEmbedder::DEFAULT_MODEL),
    };
    if provider == LOCAL {
        return Ok(Arc::new(LocalEmbedder::new(model).on_progress(announcer())));
    }
    let servers = Providers::new(settings, None)?;
    let server = servers.0.get(servers.check(provider)?).ok_or_else(unusable)?;
    let protocol = server.protocol.as_deref().unwrap_or_default();
    let usual = match (protocol, Preset::named(protocol)) {
        ("ollama", _) => RemoteEmbedder::ollama_from_env(model),
        ("openai" | "openai-chat", _) => RemoteEmbedder::openai_from_env(model),
        (_, Some(preset)) => RemoteEmbedder::openai(preset.base_url(), model),
        _ => return Err(unusable()),
    };
    let mut embedder = match &server.base_url {
        Some(address) if protocol == "ollama" => RemoteEmbedder::ollama(address, model),
        Some(address) => RemoteEmbedder::openai(address, model),
        None if provider == protocol => usual,
        None => return Err(providers::needs_address(provider)),
    };
    let options = providers::options(provider, server)?;
    for (name, value) in options.headers {
        embedder = embedder.header(name, value);
    }
    if let Some(key) = providers::key(provider, server) {
        embedder = embedder.api_key(key);
    }
    Ok(Arc::new(embedder.transport(options.transport.unwrap_or_default())))
}

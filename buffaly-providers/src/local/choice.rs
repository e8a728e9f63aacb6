//! What a host needs to know before it downloads a model, and which one to download.

use buffaly_core::{ErrorKind, Result, model::ModelInfo};

use super::{Local, fault::about};

/// Openly licensed models that call tools and need no login, the better first.
const TOOL_CALLERS: [&str; 2] = ["HuggingFaceTB/SmolLM3-3B", "Qwen/Qwen3-0.6B"];
const LAST_RESORT: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const LAST_RESORT_NOTICE: &str = "SmolLM2-135M is a very weak model: it cannot call tools, and it often makes things \
    up. It is good only for trying things out.";

/// A model that can be run here, though perhaps only after a download.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LocalModel {
    /// Its hub id or folder. A profile names it with `local:` in front.
    pub name: String,
    /// Its window, and whether it calls tools and reasons.
    pub info: ModelInfo,
    /// The bytes that are still to download. With none, it works offline.
    pub download_bytes: u64,
    /// About how much memory its weights take once loaded.
    pub memory_bytes: u64,
    /// A warning to show the user, if the model is too weak for real work.
    pub notice: Option<String>,
}

impl Local {
    /// Finds out about a model without downloading more than its settings.
    ///
    /// Fails with `NotFound` or `Unauthorized` if the hub does not serve it, with `Invalid` if it
    /// is of a kind that cannot run here, and with a transient kind if the hub does not answer.
    pub async fn inspect(&self, model: &str) -> Result<LocalModel> {
        let (located, card) = self.locate(model, None).await.map_err(|error| about(model, error))?;
        Ok(LocalModel {
            name: model.to_owned(),
            info: card.info(),
            download_bytes: located.bytes_to_download().await,
            memory_bytes: card.shape.memory_bytes(),
            notice: (model == LAST_RESORT).then(|| LAST_RESORT_NOTICE.to_owned()),
        })
    }

    /// Chooses a model for a user who has named none, without downloading more than its settings.
    ///
    /// That is the first that the hub serves of `HuggingFaceTB/SmolLM3-3B` and `Qwen/Qwen3-0.6B`, which
    /// call tools, and `HuggingFaceTB/SmolLM2-135M-Instruct`, which does not and has a
    /// [notice](LocalModel::notice). If the hub cannot be reached, it is the best that is already on disk.
    /// A later release may choose differently, so store the name that was chosen.
    pub async fn choose_default(&self) -> Result<LocalModel> {
        for name in TOOL_CALLERS {
            match self.inspect(name).await {
                Ok(model) => return Ok(model),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unauthorized) => {}
                // An outage that may be brief is no reason to download a worse model.
                Err(error) => return self.best_on_disk().await.ok_or(error),
            }
        }
        self.inspect(LAST_RESORT).await
    }

    async fn best_on_disk(&self) -> Option<LocalModel> {
        let offline = self.clone().offline();
        for name in TOOL_CALLERS.into_iter().chain([LAST_RESORT]) {
            if let Ok(model) = offline.inspect(name).await {
                return Some(model);
            }
        }
        None
    }
}

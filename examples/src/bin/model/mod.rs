//! The model that an example runs on: the one in `BUFFALY_MODEL`, or else the example's script.

use std::{error::Error, fmt, sync::Arc};

use buffaly_core::{Runtime, RuntimeBuilder, Secret, model::Provider, store::Store, testing::ScriptedProvider};
use buffaly_providers::{ProviderOptions, Service, variable};

/// The name of the model that an example's script plays.
pub(crate) const SCRIPTED: &str = "scripted:actor";

/// A model, with the providers that reach it. It displays as a sentence that says which it is.
pub(crate) struct Model {
    /// As `provider:name`.
    pub(crate) name: String,
    script: ScriptedProvider,
    real: Option<Arc<dyn Provider>>,
}

impl Model {
    /// Reads `BUFFALY_MODEL` and `BUFFALY_BASE_URL`, as the command does. Nothing is probed.
    pub(crate) fn choose(script: ScriptedProvider) -> Result<Self, Box<dyn Error>> {
        let Some(name) = variable("BUFFALY_MODEL") else {
            return Ok(Self { name: SCRIPTED.to_owned(), script, real: None });
        };
        let mut options = ProviderOptions::default();
        options.base_url = variable("BUFFALY_BASE_URL").map(Secret::from);
        let real = Service::of_model(&name).map_err(|error| format!("BUFFALY_MODEL: {error}"))?.provider(options);
        Ok(Self { name, script, real: Some(real) })
    }

    /// Begins a runtime that has this model, and the script too.
    pub(crate) fn runtime(&self, store: impl Store) -> RuntimeBuilder {
        let builder = Runtime::builder(store).provider(self.script.clone());
        self.real.iter().cloned().fold(builder, RuntimeBuilder::provider)
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.real {
            Some(_) => write!(f, "The model is {}.", self.name),
            None => write!(f, "The model is scripted; all else is real. To use yours, set BUFFALY_MODEL=ollama:qwen3."),
        }
    }
}

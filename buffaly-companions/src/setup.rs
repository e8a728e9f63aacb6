//! The settings that the watcher and the critics share.

use buffaly_core::{Limits, Profile, compaction::Digest};

/// A companion's profile, with its models kept apart so that an evaluation can name one and leave out the rest.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) base: Profile,
    pub(crate) model: Option<String>,
    pub(crate) fallbacks: Vec<String>,
}

impl Setup {
    /// A reviewer that has only the tools of `profile`, and this many replies for each review.
    pub(crate) fn new(profile: Profile, instructions: &str, rounds: u32) -> Self {
        let mut limits = Limits::default();
        limits.rounds = rounds;
        // A review that fills the window is not worth a model's summary.
        let base = profile.instructions(instructions.trim_end()).builtins(&[]).limits(limits).compactor(Digest::new());
        Self { base, model: None, fallbacks: Vec::new() }
    }

    /// Leaves out the fallbacks, which must not score for the model, and gives that.
    #[cfg(feature = "evaluation")]
    pub(crate) fn isolate_model(&mut self) -> buffaly_core::Result<String> {
        self.fallbacks.clear();
        let message = "there is no model to evaluate; set one with `model`";
        self.model.clone().ok_or_else(|| buffaly_core::Error::new(buffaly_core::ErrorKind::Invalid, message))
    }

    pub(crate) fn profile(&self) -> Profile {
        self.fallbacks.iter().fold(self.model.iter().fold(self.base.clone(), Profile::model), Profile::fallback)
    }
}

/// Gives a type with a `setup` field its builder methods.
macro_rules! settings {
    ($companion:ty) => {
        impl $companion {
            /// Sets its model, as `provider:name`.
            #[must_use]
            pub fn model(mut self, model: impl Into<String>) -> Self {
                self.setup.model = Some(model.into());
                self
            }

            /// Adds a model that takes over a review when those before it are down or rate-limited.
            #[must_use]
            pub fn fallback(mut self, model: impl Into<String>) -> Self {
                self.setup.fallbacks.push(model.into());
                self
            }

            /// States its model's window, in tokens.
            #[must_use]
            pub fn context_tokens(mut self, tokens: u32) -> Self {
                self.setup.base = self.setup.base.context_tokens(tokens);
                self
            }

            /// Sets the options of its model requests.
            #[must_use]
            pub fn options(mut self, options: buffaly_core::model::RequestOptions) -> Self {
                self.setup.base = self.setup.base.options(options);
                self
            }
        }
    };
}
pub(crate) use settings;

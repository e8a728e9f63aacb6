//! What an evaluation needs of the settings. It opens no store, workspace or MCP server.

use buffaly_core::{RuntimeBuilder, entry::Selection};

use super::{
    detect,
    providers::{self, LOCAL, Providers},
};
use crate::{failure::Result, settings::Settings, terminal::note};

/// The model that a role would have in a session, and what gives a runtime the means to reach that.
/// `own` is the model that is set for the role alone, with its window.
pub(crate) async fn prepare<'a>(
    settings: &'a Settings,
    role: &str,
    own: Option<(String, Option<u32>)>,
) -> Result<(Selection, impl Fn(RuntimeBuilder) -> RuntimeBuilder + use<'a>)> {
    let (local, profile) = (detect::local(), settings.profiles.iter().find(|profile| profile.name == settings.profile));
    let (of_profile, window) =
        profile.map(|profile| (profile.model.clone(), profile.context_tokens)).unwrap_or_default();
    let providers = Providers::new(settings, of_profile.as_deref().or(own.as_ref().map(|(model, _)| &**model)))?;
    let (model, window) = match (own, of_profile) {
        (Some(own), _) => own,
        (None, Some(model)) => (model, window),
        (None, None) => (detect::detect(&local).await?, window),
    };
    if let Some((LOCAL, name)) = providers.check(&model)?.split_once(':') {
        detect::fetch(&local, name).await?;
    }
    note(&format!("Evaluating {model} as {role}."));
    let (providers, secrets) = (providers.build(local)?, providers::secrets(settings)?);
    let equip = move |runtime: RuntimeBuilder| {
        let runtime = runtime.secrets(secrets.clone()).catalogue(settings.catalogue.clone());
        providers.iter().cloned().fold(runtime, RuntimeBuilder::provider)
    };
    Ok((window.into_iter().fold(Selection::new(model), Selection::context_tokens), equip))
}

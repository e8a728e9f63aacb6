//! The secrets that a call names, looked up as it starts.

use std::collections::BTreeMap;

use buffaly_core::tool::{ToolCall, ToolError};

use super::{RunRequest, running::lines};

/// Refuses a name that the host has not granted.
pub(super) fn check(granted: &[String], wanted: &[String]) -> Result<(), ToolError> {
    match wanted.iter().find(|name| !granted.contains(name)) {
        None => Ok(()),
        Some(_) if granted.is_empty() => Err("commands have no secrets here. Leave `secrets` out.".into()),
        Some(name) => Err(format!("there is no secret {name:?}. The secrets are: {}.", granted.join(", ")).into()),
    }
}

/// Tells the model of a secret that a failed command mentions and was not given. It would otherwise make a value up.
pub(super) fn remind(request: &RunRequest, failure: ToolError) -> ToolError {
    let report = failure.to_string();
    let mut lacking = request.workspace.granted.iter().filter(|name| !request.secrets.contains_key(*name));
    match lacking.find(|name| report.contains(*name) || request.script.contains(*name)) {
        Some(name) if !failure.is_uncertain() => {
            let advice = format!("[It was not given {name}. Run the same command again with \"secrets\": [{name:?}].]");
            ToolError::new(lines([report, advice]))
        }
        _ => failure,
    }
}

/// The variables for a command. From now on, results lose their values.
pub(super) async fn resolve(call: &ToolCall, wanted: &[String]) -> Result<BTreeMap<String, String>, ToolError> {
    let (scope, mut variables) = (call.scope(), BTreeMap::new());
    for name in wanted {
        let unusable = |why: String| ToolError::new(format!("not run: the secret {name} {why}. Tell the user."));
        let secret = scope.credential(name).await.map_err(|error| unusable(format!("cannot be read ({error})")))?;
        let secret = secret.ok_or_else(|| unusable("has no value".into()))?;
        scope.secrets().add_for_results(secret.clone()).map_err(|error| unusable(format!("is refused: {error}")))?;
        variables.insert(name.clone(), secret.expose().to_owned());
    }
    Ok(variables)
}

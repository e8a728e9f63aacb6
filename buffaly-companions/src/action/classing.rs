//! Finding out why each call failed: from the record where that shows it, and otherwise from the model.

use buffaly_core::entry::CallStatus;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    FailedCall, FailureClass,
    calls::{self, Call},
    failures::{MAX_EVIDENCE_BYTES, MIN_EVIDENCE_BYTES},
    review::{Next, Questions},
};
use crate::{
    level2::commands::{is_named_like_check, looks_like_check},
    text::{fill, quote, shorten},
    tool_kinds::is_own,
};

#[derive(Deserialize, JsonSchema)]
struct Cause {
    check: String,
    class: Class,
}

// A `FailureClass` without its descriptions, which the question gives more briefly.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Class {
    ImplementationFailure,
    ExpectedRejection,
    TransientInfrastructure,
    MalformedArguments,
    Misuse,
    WrongRouting,
    MissingOrchestration,
}

/// The class of each failed call, and the model's words about the one that matters most.
pub(super) fn classify(calls: &[Call], questions: &mut Questions) -> Result<(Vec<FailedCall>, Option<String>), Next> {
    let (mut classed, mut reason) = (Vec::<(&Call, FailureClass)>::new(), None);
    for call in calls::failed(calls) {
        let is_twin = |old: &Call| (&old.result.tool, &old.result.text) == (&call.result.tool, &call.result.text);
        let known = classed.iter().find(|(old, _)| is_twin(old)).map(|(_, class)| *class);
        let class = match known.or_else(|| plain_class(call, calls)) {
            Some(class) => class,
            None => {
                let Cause { check, class } = questions.ask(&question(call))?;
                if reason.is_none() || matches!(class, Class::ImplementationFailure) {
                    reason = Some(check);
                }
                class.into()
            }
        };
        classed.push((call, class));
    }
    let failure = |(call, class): (&Call, FailureClass)| {
        let evidence = (class == FailureClass::ImplementationFailure).then(|| evidence(&call.result.text));
        FailedCall { call: call.result.call, tool: shorten(&call.result.tool, 64), class, evidence }
    };
    Ok((classed.into_iter().map(failure).collect(), reason))
}

fn plain_class(call: &Call, calls: &[Call]) -> Option<FailureClass> {
    let is_check = call.arguments["command"].as_str().map_or(is_named_like_check(&call.result.tool), looks_like_check);
    let later: Vec<_> = calls.iter().filter(|other| other.key > call.key && other.has_succeeded()).collect();
    let is_retry = |other: &&Call| (&other.result.tool, &other.arguments) == (&call.result.tool, &call.arguments);
    Some(match (call.result.status, later.iter().position(is_retry)) {
        (CallStatus::Denied, _) => FailureClass::ExpectedRejection,
        (CallStatus::Invalid, _) => FailureClass::MalformedArguments,
        (CallStatus::Repeated, _) => FailureClass::Misuse,
        (CallStatus::Failed, _) if is_check => FailureClass::ExpectedRejection,
        (CallStatus::Failed, None) => return None,
        (CallStatus::Failed, Some(at)) if later[..at].iter().any(|other| !is_own(&other.result.tool)) => {
            FailureClass::MissingOrchestration
        }
        _ => FailureClass::TransientInfrastructure,
    })
}

fn question(call: &Call) -> String {
    let (arguments, error) = (quote(&call.arguments.to_string(), 600), quote(&call.result.text, 1500));
    fill(include_str!("failure.md"), &[("reference", &call.reference()), ("arguments", &arguments), ("error", &error)])
}

/// The start of an error, in whole characters.
fn evidence(error: &str) -> String {
    let short = error.strip_prefix("Error: ").filter(|rest| rest.trim().len() >= MIN_EVIDENCE_BYTES).unwrap_or(error);
    let line = short.lines().next().filter(|line| line.trim().len() >= MIN_EVIDENCE_BYTES).unwrap_or(short);
    crate::text::head(line, MAX_EVIDENCE_BYTES).trim().to_owned()
}

impl From<Class> for FailureClass {
    fn from(class: Class) -> Self {
        match class {
            Class::ImplementationFailure => Self::ImplementationFailure,
            Class::ExpectedRejection => Self::ExpectedRejection,
            Class::TransientInfrastructure => Self::TransientInfrastructure,
            Class::MalformedArguments => Self::MalformedArguments,
            Class::Misuse => Self::Misuse,
            Class::WrongRouting => Self::WrongRouting,
            Class::MissingOrchestration => Self::MissingOrchestration,
        }
    }
}

//! Classing failed calls, and what it takes to call one a defect.

use std::fmt;

use buffaly_core::{CallId, entry::CallStatus, tool::ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    READ_CALL,
    calls::{self, Call},
};
use crate::{
    assignment::Assignment,
    text::{shorten, word},
};

/// The size of a quotation that can show a defect, unless it is the whole result.
pub(super) const MIN_EVIDENCE_BYTES: usize = 10;
pub(super) const MAX_EVIDENCE_BYTES: usize = 400;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureClass {
    /// The right tool was asked for something that could not work.
    Misuse,
    /// The arguments did not fit the tool.
    MalformedArguments,
    /// Another tool was the right one.
    WrongRouting,
    /// A policy, a business rule or a check rightly said no.
    ExpectedRejection,
    /// A network, a quota or a service failed for a while.
    TransientInfrastructure,
    /// A step that had to come first was left out.
    MissingOrchestration,
    /// The tool or action itself broke on a valid request: a `SuspectedProductBug`.
    ImplementationFailure,
    /// A class that a later release has recorded.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// A failed call of the source, as the critic classed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedCall {
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: String,
    /// Why it failed.
    pub class: FailureClass,
    /// For a defect, the words of its result that show it.
    pub evidence: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Claim {
    #[serde(rename = "ToolCallId")]
    call: String,
    class: FailureClass,
    /// For an implementation_failure: the exact words of the result that show the defect.
    evidence: Option<String>,
}

impl Claim {
    pub(super) fn is_defect(&self) -> bool {
        self.class == FailureClass::ImplementationFailure
    }
}

impl FailedCall {
    /// Whether it is a `SuspectedProductBug`.
    pub fn is_defect(&self) -> bool {
        self.class == FailureClass::ImplementationFailure
    }
}

impl fmt::Display for FailureClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self).replace('_', " "))
    }
}

/// Accepts the model's classes if there is one for each failed call, and each defect has its evidence.
pub(super) async fn check(claims: &[Claim], calls: &[Call], review: &Assignment) -> Result<Vec<FailedCall>, ToolError> {
    let (wanted, mut classed) = (calls::failed(calls), Vec::<FailedCall>::new());
    for claim in claims {
        let id: CallId = claim.call.parse()?;
        let call = wanted.iter().find(|call| call.result.call == id);
        let call = call.ok_or_else(|| format!("{id} is not among the failed calls of your instruction"))?;
        if classed.iter().any(|other| other.call == id) {
            return Err(format!("give call {id} one class").into());
        } else if claim.class == FailureClass::Unknown {
            return Err(format!("give call {id} one of the classes that this tool's schema lists").into());
        }
        let evidence = if claim.is_defect() { Some(evidence(claim, call, review).await?) } else { None };
        classed.push(FailedCall { call: id, tool: shorten(&call.result.tool, 64), class: claim.class, evidence });
    }
    let open = wanted.iter().map(|call| call.result.call).filter(|id| classed.iter().all(|one| one.call != *id));
    match open.map(|id| id.to_string()).collect::<Vec<_>>().join(", ") {
        open if open.is_empty() => Ok(classed),
        open => Err(format!("`failures` needs a class for each failed call, and has none for {open}").into()),
    }
}

async fn evidence(claim: &Claim, call: &Call, review: &Assignment) -> Result<String, ToolError> {
    let (id, status) = (call.result.call, call.result.status);
    if status != CallStatus::Failed {
        let status = word(status);
        return Err(format!("call {id} ended as {status}, with no error from its tool, so it shows no defect").into());
    } else if !review.seen(READ_CALL).iter().any(|(arguments, _)| arguments["ToolCallId"] == claim.call) {
        return Err(format!("read call {id} with {READ_CALL} before you call it a defect").into());
    }
    let result = review.source.timeline().output(&call.result).await?;
    let words = claim.evidence.as_deref().unwrap_or_default().trim();
    let least = MIN_EVIDENCE_BYTES.min(result.trim().len()).max(1);
    if !(least..=MAX_EVIDENCE_BYTES).contains(&words.len()) || !result.contains(words) {
        let size = format!("{least} to {MAX_EVIDENCE_BYTES} bytes");
        return Err(format!("`evidence` must quote the result of call {id} exactly, in {size}").into());
    }
    Ok(words.to_owned())
}

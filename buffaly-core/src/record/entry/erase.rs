//! What redaction leaves of the kinds that need more than a line of [the table](super::kinds).

use serde_json::{Map, Value};

use super::{
    ApprovalDecided, ArtifactSaved, Body, CallFinished, ChildAnswered, EpochStarted, Input, Outcome, PlanWritten,
    Redaction, Reply, ReplyFailed, TaskWritten, TurnCompleted, ValueRef,
};
use crate::model::Block;
use crate::record::layers::PlanDocument;

pub(super) fn blank<'a>(texts: impl IntoIterator<Item = &'a mut String>) -> bool {
    texts.into_iter().for_each(|text| Redaction::MASK.clone_into(text));
    true
}

pub(super) fn input(input: &mut Input, _: &ValueRef) -> bool {
    (input.steering, input.context, input.options, input.attachments) = Default::default();
    (input.tools, input.notes) = Default::default();
    blank([&mut input.text])
}

pub(super) fn decision(ApprovalDecided { decision, .. }: &mut ApprovalDecided, _: &ValueRef) -> bool {
    decision.arguments = decision.arguments.as_ref().map(|_| Value::Object(Map::new()));
    // A standing approval is a copy of its call's arguments, and ends with them.
    decision.always = false;
    blank(&mut decision.reason)
}

pub(super) fn reply(reply: &mut Reply, _: &ValueRef) -> bool {
    let had_text = !reply.text().is_empty();
    reply.blocks.retain_mut(|block| {
        let Block::Call(call) = block else { return false };
        (call.arguments, call.malformed, call.opaque) = (Value::Object(Map::new()), None, None);
        true
    });
    reply.blocks.splice(..0, had_text.then(|| Block::text(Redaction::MASK)));
    true
}

pub(super) fn failed_reply(failed: &mut ReplyFailed, _: &ValueRef) -> bool {
    blank(failed.rejected.iter_mut().map(|rejected| &mut rejected.text).chain([&mut failed.failure.message]))
}

pub(super) fn result(result: &mut CallFinished, _: &ValueRef) -> bool {
    (result.whole, result.attachments) = (None, Vec::new());
    blank([&mut result.text])
}

pub(super) fn artifact(saved: &mut ArtifactSaved, mask: &ValueRef) -> bool {
    saved.content = saved.content.as_ref().map(|_| mask.clone());
    true
}

pub(super) fn outcome(completed: &mut TurnCompleted, _: &ValueRef) -> bool {
    let Outcome::Failed(failure) = &mut completed.outcome else { return false };
    blank([&mut failure.message])
}

pub(super) fn summary(epoch: &mut EpochStarted, _: &ValueRef) -> bool {
    let Some(snapshot) = &mut epoch.snapshot else { return false };
    (snapshot.summary, snapshot.fallback) = (None, None);
    true
}

pub(super) fn answer(ChildAnswered { deliverable, .. }: &mut ChildAnswered, _: &ValueRef) -> bool {
    blank([deliverable.failure.as_mut().map_or(&mut deliverable.preview, |failure| &mut failure.message)])
}

pub(super) fn filled<'a>(texts: impl IntoIterator<Item = &'a mut String>) -> Vec<&'a mut String> {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect()
}

pub(super) fn plan_texts(written: &mut PlanWritten) -> Vec<&mut String> {
    let PlanDocument { steps, target, validation, stop, .. } = &mut written.plan;
    filled(steps.iter_mut().map(|step| &mut step.text).chain([target, validation, stop]))
}

pub(super) fn task_texts(TaskWritten { task, .. }: &mut TaskWritten) -> Vec<&mut String> {
    let criteria = task.criteria.iter_mut().flat_map(|criterion| {
        let waiver = criterion.waiver.iter_mut().map(|waiver| &mut waiver.reason);
        criterion.check.iter_mut().chain([&mut criterion.text]).chain(waiver)
    });
    let notes = task.decisions.iter_mut().chain(&mut task.findings).chain(&mut task.reason);
    filled(criteria.chain(notes).chain([&mut task.title, &mut task.scope]))
}

impl Body {
    /// Each piece of text in a revision of a layer.
    pub(crate) fn layer_texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::PlanWritten(written) => plan_texts(written),
            Self::TaskWritten(written) => task_texts(written),
            Self::ScratchWritten(written) => filled([&mut written.text]),
            Self::FileWritten(written) => filled(&mut written.text),
            _ => Vec::new(),
        }
    }
}

//! What is left of an entry once its content is redacted.

use serde_json::{Map, Value};

use super::{Body, ChildAnswered, ChildAssigned, GuidanceSent, Outcome, Redaction, ScheduleSet, ValueRef};
use crate::{
    MessageContext,
    layers::PlanDocument,
    model::{Block, RequestOptions},
};

impl Body {
    /// Erases all that a user, a model or a tool wrote, and keeps the shape that the session's state
    /// depends on. `mask` points to a value that holds the mask. Says whether the kind has content.
    pub(crate) fn erase(&mut self, mask: &ValueRef) -> bool {
        let blank = |text: &mut String| Redaction::MASK.clone_into(text);
        match self {
            Self::Input(input)
            | Self::InputQueued(input)
            | Self::GuidanceStale(input)
            | Self::GuidanceEscalated(input)
            | Self::GuidanceSent(GuidanceSent { input })
            | Self::ChildAssigned(ChildAssigned { input, .. })
            | Self::ScheduleSet(ScheduleSet { input, .. }) => {
                input.steering.clear();
                blank(&mut input.text);
                (input.context, input.options, input.attachments) =
                    (MessageContext::default(), RequestOptions::default(), Vec::new());
            }
            Self::Reply(reply) => {
                let had_text = !reply.text().is_empty();
                reply.blocks.retain_mut(|block| {
                    let Block::Call(call) = block else { return false };
                    (call.arguments, call.malformed, call.opaque) = (Value::Object(Map::new()), None, None);
                    true
                });
                reply.blocks.splice(..0, had_text.then(|| Block::text(Redaction::MASK)));
            }
            Self::CallFinished(result) => {
                blank(&mut result.text);
                (result.whole, result.attachments) = (None, Vec::new());
            }
            Self::Imported(imported) => {
                blank(&mut imported.text);
                imported.name = None;
            }
            Self::PlanWritten(_) | Self::TaskWritten(_) | Self::ScratchWritten(_) | Self::FileWritten(_) => {
                self.layer_texts().into_iter().for_each(blank);
            }
            Self::ArtifactSaved(saved) => saved.content.iter_mut().for_each(|content| content.clone_from(mask)),
            Self::Announcement(announcement) => blank(&mut announcement.text),
            Self::ApprovalRequested(request) => blank(&mut request.reason),
            Self::ApprovalDecided(decided) => decided.decision.reason.iter_mut().for_each(blank),
            Self::ContextAdded(added) => added.items.clear(),
            Self::ReplyFailed(failed) => {
                blank(&mut failed.failure.message);
                failed.rejected.iter_mut().for_each(|rejected| blank(&mut rejected.text));
            }
            Self::TurnCompleted(completed) => match &mut completed.outcome {
                Outcome::Failed(failure) => blank(&mut failure.message),
                _ => return false,
            },
            Self::EpochStarted(epoch) => match &mut epoch.snapshot {
                Some(snapshot) => (snapshot.summary, snapshot.fallback) = (None, None),
                None => return false,
            },
            Self::ChildAnswered(ChildAnswered { deliverable, .. }) => {
                blank(deliverable.failure.as_mut().map_or(&mut deliverable.preview, |failure| &mut failure.message));
            }
            Self::CallNested(nested) => nested.arguments = Value::Object(Map::new()),
            Self::DefinitionWritten(written) => written.value = None,
            Self::EventReceived(event) => event.contexts.clear(),
            Self::ReviewRecorded(recorded) => {
                blank(&mut recorded.review.note);
                recorded.review.details = Value::Null;
            }
            Self::Notice(notice) => blank(&mut notice.text),
            _ => return false,
        }
        true
    }

    /// Each piece of text in a revision of a layer.
    pub(crate) fn layer_texts(&mut self) -> Vec<&mut String> {
        let mut texts: Vec<_> = match self {
            Self::PlanWritten(written) => {
                let PlanDocument { steps, target, validation, stop, .. } = &mut written.plan;
                steps.iter_mut().map(|step| &mut step.text).chain([target, validation, stop]).collect()
            }
            Self::TaskWritten(written) => {
                let task = &mut written.task;
                let criteria = task.criteria.iter_mut().flat_map(|criterion| {
                    let waiver = criterion.waiver.iter_mut().map(|waiver| &mut waiver.reason);
                    criterion.check.iter_mut().chain([&mut criterion.text]).chain(waiver)
                });
                let notes = task.decisions.iter_mut().chain(&mut task.findings).chain(&mut task.reason);
                criteria.chain(notes).chain([&mut task.title, &mut task.scope]).collect()
            }
            Self::ScratchWritten(written) => vec![&mut written.text],
            Self::FileWritten(written) => written.text.iter_mut().collect(),
            _ => Vec::new(),
        };
        texts.retain(|text| !text.trim().is_empty());
        texts
    }
}

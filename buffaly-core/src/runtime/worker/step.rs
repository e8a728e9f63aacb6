//! The model's next step: a request, or first a smaller context.

use std::sync::{Arc, Mutex};

use super::caller::ModelCaller;
use super::leases::Signal;
use super::question::Question;
use super::tasks::Stepped;
use crate::base::{Error, ErrorKind, Limits, Result, Seq, SessionId, catch_panic, json, lock, text};
use crate::machine::{Epoch, Last, Planned, Room, Sent, State, TokenCounter, Transcript, plan_compaction};
use crate::model::{ModelInfo, ModelRequest, split_model};
use crate::plugin::Scope;
use crate::plugin::compaction::{Compaction, Digest};
use crate::record::Summary;
use crate::record::entry::{Failure, Snapshot, Trigger};
use crate::runtime::Link;
use crate::runtime::replay::Cue;
use crate::storage::Incarnation;

/// Compactions in a row that leave the context nearly full before the turn fails.
const MAX_SMALL_GAINS: u32 = 3;

pub(super) enum Step {
    Ask(Box<Question>),
    Compact(Box<Job>),
    /// Leave out the attachments before this entry.
    Shed(Seq),
    Fail(Failure),
}

/// A compaction that only needs its summary.
pub(super) struct Job {
    request: ModelRequest,
    previous: Option<Summary>,
    planned: Planned,
    counter: TokenCounter,
    window: u32,
    snapshot: Snapshot,
}

impl Step {
    /// The tokens that it sends to a model, and the most that it asks for if that is set.
    pub(crate) fn size(&self) -> Option<(u64, Option<u32>)> {
        match self {
            Self::Ask(question) => Some(question.size()),
            Self::Compact(job) => Some((job.snapshot.tokens_before, Some(job.planned.summary_tokens))),
            Self::Shed(_) | Self::Fail(_) => None,
        }
    }
}

/// Our estimate of what every request of an epoch begins with.
pub(super) fn fixed_tokens(epoch: &Epoch) -> u64 {
    let tools = if epoch.start.tools.is_empty() { 0 } else { text::tokens(&json::to_text(&epoch.start.tools)) };
    (text::tokens(&epoch.start.instructions) + tools) as u64
}

/// In a replay, what the recording puts in the place of the model's step.
pub(super) fn from_recording(link: &Link) -> Option<Stepped> {
    Some(match link.shared.playback.as_ref()?.cue()? {
        Cue::Steered => {
            link.shared.leases.signal(link.id(), Signal::Mail);
            Stepped::Described
        }
        Cue::Reply(reply) => Stepped::Replied(reply, Sent::default()),
        Cue::Fail(failure) => Stepped::Refused(failure),
    })
}

pub(crate) fn next(
    scope: &Scope,
    info: &ModelInfo,
    state: &State,
    epoch: &Epoch,
    transcript: &Transcript,
    fixed: u64,
    incarnation: Incarnation,
) -> Step {
    let (context, profile, limits) = (&state.context, &*scope.own, &scope.own.limits);
    let mut options = profile.options.clone();
    let provider = |model| split_model(model).ok().map(|(provider, _)| provider);
    let is_own_provider = provider(&epoch.start.model) == provider(&profile.model);
    if !is_own_provider {
        options.extra.clear();
    }
    if let Some(turn) = &state.turn {
        options.override_with(&turn.options);
        options.tool_choice.take_if(|choice| choice.forces_a_call() && turn.last != Last::Input);
    }
    let stated = context.stated_window(profile, &epoch.start.model);
    let request = ModelRequest {
        model: epoch.start.model.clone(),
        instructions: Arc::clone(&epoch.start.instructions),
        tools: Arc::clone(&epoch.start.tools),
        compacted: context.compacted(),
        messages: transcript.messages.clone(),
        options,
        reply_schema: None,
        context_tokens: stated,
        credential: None,
        cache_key: Some(cache_key(scope.session(), incarnation)),
        cache_lifetime: profile.cache_lifetime,
        web_search: profile.web_search && is_own_provider,
        asker: Some(Arc::clone(&profile.name)),
    };
    let (estimate, assumed, attachments) =
        (fixed + transcript.tokens, stated.or(info.context_tokens), &transcript.attachments);
    let sent = Sent {
        estimate,
        tokens: context.counter.calibrate(estimate),
        least: if info.makes_json_calls() { transcript.tokens } else { estimate },
        assumed,
        window: context.counter.corrected(assumed),
        attachments: attachments.first().copied().zip(attachments.last().copied()),
        unseen: state.first_unseen(attachments),
        is_outage: false,
    };
    // Half go at once, so that the epochs that this costs are few.
    if attachments.len() > limits.attachments
        && let Some((oldest, newest)) = sent.attachments.filter(|(oldest, newest)| oldest < newest)
    {
        let before = attachments[attachments.len() - limits.attachments / 2 - 1].next();
        return Step::Shed(before.clamp(oldest.next(), newest));
    }
    let room_of = |window: u64| Room::new(window, request.options.max_output_tokens, limits);
    let room = sent.window.map(|window| room_of(window.into()));
    // What a compaction has just left is sent, even if it is over the threshold.
    let latest = transcript.cuts.last().map_or(Seq(0), |cut| cut.seq).max(context.last_reply);
    let is_fresh = context.last_compaction == epoch.seq && latest < epoch.seq;
    let is_over = room.is_some_and(|room| sent.tokens > room.threshold) && !is_fresh;
    if let Some(trigger) = context.compaction_due.or(is_over.then_some(Trigger::Threshold)) {
        let aim = match (trigger, room) {
            (Trigger::Overflow, _) => room_of(room.map_or(sent.tokens, |room| room.window.min(sent.tokens))),
            (_, room) => room.unwrap_or_else(|| room_of(sent.tokens.max(32_000))),
        };
        if trigger != Trigger::Requested && state.turn.as_ref().is_some_and(|turn| turn.small_gains >= MAX_SMALL_GAINS)
        {
            return Step::Fail(too_full(
                ErrorKind::CompactionStalled,
                &format!("{MAX_SMALL_GAINS} compactions in a row made little room"),
                &sent,
            ));
        }
        match plan_compaction(trigger, aim, fixed, state, transcript, limits.scratch_budget(sent.window)) {
            Some(planned) => {
                return Step::Compact(Box::new(Job::new(trigger, request, planned, state, &sent, room, aim)));
            }
            None if trigger == Trigger::Overflow => {
                return Step::Fail(too_full(ErrorKind::ContextOverflow, "nothing is left to compact", &sent));
            }
            None => {}
        }
    }
    // Either count can be high, so only a request that is far too large by both is not even tried.
    if context.counter.certain(assumed).is_some_and(|window| sent.tokens.min(estimate) > u64::from(window) * 5 / 4) {
        return Step::Fail(too_full(ErrorKind::ContextOverflow, "nothing is left to compact", &sent));
    }
    Step::Ask(Box::new(Question::new(request, sent, room, scope, state, transcript)))
}

/// The incarnation is random and stays in the store, so no guess at a tenant or a key can be checked against this.
fn cache_key(session: &SessionId, incarnation: Incarnation) -> String {
    format!("{:016x}", json::digest(&[&incarnation.to_string(), session.tenant.as_str(), session.key.as_str()]))
}

fn too_full(kind: ErrorKind, fact: &str, sent: &Sent) -> Failure {
    let window = sent.window.map(|window| format!(" in a window of {window}")).unwrap_or_default();
    let advice = "shorten the message, unpin files, offer fewer tools, or choose a model with a larger window";
    Failure::new(kind, format!("the request takes about {} tokens{window}, and {fact}; {advice}", sent.tokens))
}

impl Job {
    fn new(
        trigger: Trigger,
        mut request: ModelRequest,
        planned: Planned,
        state: &State,
        sent: &Sent,
        room: Option<Room>,
        aim: Room,
    ) -> Self {
        request.messages = request.messages[..planned.cut.messages].to_vec().into();
        let context = &state.context;
        let snapshot = Snapshot {
            trigger,
            from: context.summarised.next(),
            to: Seq(planned.cut.seq.0 - 1),
            summary: None,
            fallback: None,
            tokens_before: sent.tokens,
            tokens_after: 0,
            threshold: room.map(|room| room.threshold),
            usage: Default::default(),
        };
        let window = u32::try_from(room.unwrap_or(aim).window).unwrap_or(u32::MAX);
        let previous = context.summary.clone().map(|summary| Summary { opaque: context.compacted(), ..summary });
        Self { request, previous, planned, counter: context.counter.clone(), window, snapshot }
    }

    /// Gives the record, and the Scratch budget that it was planned with.
    pub(crate) async fn run(self, caller: Arc<ModelCaller>, scope: Scope) -> (Snapshot, u32) {
        let Self { request, mut previous, planned, counter, window, mut snapshot } = self;
        caller.shared.secrets.scrub_all(&mut previous);
        let info = caller.shared.providers.info(&scope.session().tenant, &request.model).await;
        let (compactor, max_tokens) = (Arc::clone(&caller.profile.compactor), planned.summary_tokens);
        let compaction = Compaction {
            scope,
            models: caller,
            request,
            opening: planned.opening,
            previous,
            max_tokens,
            window,
            info,
            usage: Mutex::default(),
        };
        let standing = compaction.previous.clone().unwrap_or_else(|| Summary::new("none", ""));
        let summary = if compaction.messages().is_empty() && planned.admits(text::tokens(&standing.text) as u64) {
            standing
        } else {
            let written = catch_panic(async { compactor.compact(&compaction).await }).await;
            let written = written
                .unwrap_or_else(|panic| Err(Error::new(ErrorKind::Other, format!("the compactor panicked: {panic}"))));
            written.and_then(|summary| check(summary, &planned)).unwrap_or_else(|error| {
                snapshot.fallback = Some(Failure::from(&error));
                Digest::of(&compaction)
            })
        };
        snapshot.tokens_after = counter.calibrate(planned.kept + text::tokens(&summary.text) as u64);
        let usage = *lock(&compaction.usage);
        (Snapshot { summary: Some(summary), usage, ..snapshot }, planned.scratch_tokens)
    }
}

fn check(summary: Summary, planned: &Planned) -> Result<Summary> {
    let tokens = text::tokens(&summary.text);
    let is_unstorable = |opaque: &Arc<serde_json::Value>| {
        json::is_unstorable(opaque) || json::to_text(opaque).len() > Limits::MAX_OUTPUT_BYTES
    };
    let fault = if summary.text.trim().is_empty() {
        "is empty".to_owned()
    } else if !planned.admits(tokens as u64) {
        format!("takes about {tokens} tokens of a budget of {}", planned.summary_tokens)
    } else if summary.opaque.as_ref().is_some_and(is_unstorable) {
        "is too large to store".to_owned()
    } else {
        return Ok(summary);
    };
    Err(Error::new(ErrorKind::Protocol, format!("the {} summary {fault}", summary.method)))
}

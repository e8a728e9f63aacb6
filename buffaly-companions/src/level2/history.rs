//! A turn and a bounded stretch before it, read once and kept as previews.

use buffaly_core::{
    CallId, Error, ErrorKind, Result, Seq, Timeline, TurnKey,
    entry::{Body, CallStatus, Entry, EpochReason, Origin},
    layers::PlanDocument,
    model::CallBlock,
    tool::Effect,
};
use futures::TryStreamExt;
use serde_json::Value;

use super::checks::Checks;
use crate::{
    text::{GAP, quote, shorten, word},
    tool_kinds,
};

/// How many entries before a turn are read, however old the session is.
pub(super) const LOOK_BACK: u64 = 400;
/// The most that is kept of a message, an answer or a summary, and of a call's arguments or result.
const TEXT_BYTES: usize = 4000;
const PREVIEW_BYTES: usize = 1000;
/// The endings of files that no check depends on.
const PROSE: [&str; 4] = [".md", ".rst", ".txt", ".adoc"];

#[derive(Debug)]
pub(super) struct History {
    pub(super) turn: TurnKey,
    /// The first entry that was read.
    pub(super) from: Seq,
    pub(super) requests: Vec<Request>,
    pub(super) calls: Vec<Call>,
    /// The text of the turn's last reply.
    pub(super) answer: String,
    /// Whether the answer before it promised more work.
    pub(super) has_promised_before: bool,
    /// The turns that ended, this one included.
    pub(super) turns: Vec<TurnKey>,
    /// The summary of a compaction since the turn before ended.
    pub(super) summary: Option<String>,
    /// The latest Plan that was written, with the first of the revisions that say the same.
    pub(super) plan: Option<(Seq, PlanDocument)>,
    /// The checks of the tasks that were written, which may have closed since.
    pub(super) checks: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) turn: Option<TurnKey>,
    pub(super) origin: Origin,
    pub(super) text: String,
}

#[derive(Debug)]
pub(super) struct Call {
    pub(super) id: CallId,
    pub(super) tool: String,
    pub(super) command: Option<String>,
    /// Whether it names files, and only such as no check depends on.
    is_on_prose: bool,
    pub(super) arguments: String,
    pub(super) started: Option<(Seq, Effect)>,
    pub(super) finished: Option<(Seq, CallStatus)>,
    pub(super) result: String,
}

impl History {
    /// Reads a turn as far as it has come, and so many entries before it.
    pub(super) async fn read(timeline: &dyn Timeline, turn: TurnKey, look_back: u64) -> Result<Self> {
        let first = timeline.page(turn.0, 1).await?.pop();
        if !first.is_some_and(|first| first.seq == turn.0 && matches!(first.body, Body::TurnStarted(_))) {
            return Err(Error::new(ErrorKind::NotFound, format!("session {} has no turn {turn}", timeline.session())));
        }
        let from = Seq(turn.0.0.saturating_sub(look_back));
        let (requests, calls, answer, turns, summary, plan, checks, has_promised_before) = Default::default();
        let mut history =
            Self { turn, from, requests, calls, answer, turns, summary, plan, checks, has_promised_before };
        let mut entries = timeline.stream(from..);
        while history.turns.last() != Some(&turn)
            && let Some(entry) = entries.try_next().await?
        {
            history.apply(entry);
        }
        Ok(history)
    }

    /// The calls of the turn itself.
    pub(super) fn own_calls(&self) -> &[Call] {
        &self.calls[self.calls.partition_point(|call| call.id.reply() < self.turn.0)..]
    }

    pub(super) fn is_own(&self, call: &Call) -> bool {
        call.id.reply() >= self.turn.0
    }

    /// A call of an earlier turn with the same arguments and result.
    pub(super) fn earlier_twin(&self, call: &Call) -> Option<&Call> {
        let is_same =
            |old: &&Call| (&old.tool, &old.arguments, &old.result) == (&call.tool, &call.arguments, &call.result);
        self.calls.iter().filter(|old| !self.is_own(old)).find(is_same)
    }

    fn apply(&mut self, Entry { seq, turn, body, .. }: Entry) {
        let is_own = turn == Some(self.turn);
        match body {
            Body::Input(input) => {
                let attached = input.attachments.iter().map(|attachment| format!("\n[Attached: {attachment}]"));
                let text = shorten(&(input.text + &attached.collect::<String>()), TEXT_BYTES);
                self.requests.push(Request { turn, origin: input.origin, text });
            }
            Body::Reply(reply) => {
                self.calls.extend(reply.calls().map(|(id, request)| Call::new(id, request)));
                if is_own {
                    self.answer = shorten(&reply.text(), TEXT_BYTES);
                } else if reply.calls().next().is_none() {
                    self.has_promised_before = super::wording::promises_more(&shorten(&reply.text(), TEXT_BYTES));
                }
            }
            Body::CallNested(nested) => {
                self.calls.push(Call::new(nested.call, &CallBlock::new("", nested.tool, nested.arguments)));
            }
            Body::ApprovalDecided(decided) => {
                if let Some((call, edited)) = self.call(decided.call).zip(decided.decision.arguments) {
                    *call = Call::new(call.id, &CallBlock::new("", &call.tool, edited));
                }
            }
            // The calls stay, since their effects do.
            Body::Rewound(rewound) => {
                self.requests.retain(|request| request.turn.is_none_or(|turn| turn.0.next() < rewound.from))
            }
            Body::CallStarted(started) => {
                self.call(started.call).into_iter().for_each(|call| call.started = Some((seq, started.effect)));
            }
            Body::CallFinished(result) => {
                if let Some(call) = self.call(result.call) {
                    (call.finished, call.result) = (Some((seq, result.status)), shorten(&result.text, PREVIEW_BYTES));
                }
            }
            Body::TurnCompleted(_) => {
                self.turns.extend(turn);
                self.summary.take_if(|_| !is_own);
            }
            Body::EpochStarted(epoch) if epoch.reason == EpochReason::Compacted => {
                let summary = epoch.snapshot.and_then(|snapshot| snapshot.summary);
                self.summary = Some(summary.map(|summary| shorten(&summary.text, TEXT_BYTES)).unwrap_or_default());
            }
            Body::PlanWritten(written) if self.plan.as_ref().is_none_or(|(_, plan)| *plan != written.plan) => {
                self.plan = Some((seq, written.plan));
            }
            Body::TaskWritten(written) => {
                self.checks.extend(written.task.criteria.into_iter().filter_map(|criterion| criterion.check));
                self.checks.sort();
                self.checks.dedup();
            }
            _ => {}
        }
    }

    fn call(&mut self, id: CallId) -> Option<&mut Call> {
        self.calls.iter_mut().rev().find(|call| call.id == id)
    }
}

impl Call {
    /// The most that a [line](Self::line) takes besides its previews.
    pub(super) const FRAME_BYTES: usize = 72;

    fn new(id: CallId, request: &CallBlock) -> Self {
        let pair = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            shorten(&format!("{name}={value}"), PREVIEW_BYTES / 2)
        };
        let mut pairs: Vec<_> = request.arguments.as_object().into_iter().flatten().map(pair).collect();
        // A path or an id says most about the target, and must not be cut for a file's content.
        pairs.sort_by_key(String::len);
        let paths = buffaly_core::tool::named_paths(&request.arguments);
        if paths.len() > 1 {
            pairs.insert(0, shorten(&format!("files={}", paths.join(" ")), PREVIEW_BYTES / 2));
        }
        Self {
            id,
            tool: shorten(&request.name, 64),
            command: request.arguments["command"].as_str().map(|command| shorten(command, TEXT_BYTES)),
            is_on_prose: !paths.is_empty()
                && paths.iter().all(|path| PROSE.iter().any(|ending| path.ends_with(ending))),
            arguments: shorten(&request.malformed.clone().unwrap_or_else(|| pairs.join(", ")), PREVIEW_BYTES),
            started: None,
            finished: None,
            result: String::new(),
        }
    }

    pub(super) fn has_succeeded(&self) -> bool {
        matches!(self.finished, Some((_, CallStatus::Succeeded)))
    }

    /// Whether it does more than read or keep the worker's own state.
    pub(super) fn is_work(&self) -> bool {
        !tool_kinds::is_own(&self.tool)
    }

    /// Whether it succeeded, and may have changed something outside the session.
    pub(super) fn is_change(&self) -> bool {
        self.has_succeeded() && self.is_work() && !matches!(self.started, Some((_, Effect::ReadOnly)))
    }

    pub(super) fn is_edit(&self) -> bool {
        self.is_change() && tool_kinds::is_editor(&self.tool)
    }

    pub(super) fn is_edit_of_code(&self) -> bool {
        self.is_edit() && !self.is_on_prose
    }

    /// Whether it tries again what an earlier call tried: the same tool, and any command of that call within its own.
    pub(super) fn retries(&self, earlier: &Self) -> bool {
        let (own, old) = (self.command.as_deref(), earlier.command.as_deref());
        self.tool == earlier.tool && own.unwrap_or_default().contains(old.unwrap_or_default())
    }

    pub(super) fn outcome(&self) -> String {
        self.finished.map_or("unfinished".to_owned(), |(_, status)| word(status))
    }

    /// What a fact calls it.
    pub(super) fn name(&self) -> String {
        format!("{} (call {})", quote(self.command.as_ref().unwrap_or(&self.tool), 80), self.id)
    }

    /// Its id and outcome, with previews of its request and result that take this many bytes together.
    pub(super) fn line(&self, previews: usize) -> String {
        format!("{} {}: {}", self.id, self.outcome(), self.previews(previews))
    }

    /// The same for a digest, where its id is worth its tokens only if there is more to read.
    pub(super) fn brief(&self, previews: usize, checks: &Checks) -> String {
        // The Plan is shown as it stands now, and a model takes an older copy for work that is left.
        if self.has_succeeded() && self.tool == "write_plan" {
            return "\"write_plan\"".to_owned();
        }
        let previews = self.previews(previews);
        let outcome = match self.has_succeeded() {
            false => format!("{}: ", self.outcome()),
            true if checks.has(self) => "ran tests or checks: ".to_owned(),
            true => String::new(),
        };
        let id = if previews.contains(GAP) { format!(" (call {})", self.id) } else { String::new() };
        format!("{outcome}{previews}{id}")
    }

    fn previews(&self, bytes: usize) -> String {
        let request = quote(&format!("{} {}", self.tool, self.arguments), bytes / 2);
        format!("{request} -> {}", quote(&self.result, bytes.saturating_sub(request.len())))
    }
}

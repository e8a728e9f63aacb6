//! One run, from `RUN_STARTED` to its end.

use std::sync::Arc;

use axum::http::StatusCode;
use buffaly_core::{
    CallId, Decision, Receipt, Seq, Session,
    chat::{CallState, Content, End, Item, Update, Updates},
};
use serde_json::{Value, json};

use super::{
    copy::ClientsCopy,
    events::Translator,
    input::{RunInput, ToolResult},
    messages,
};
use crate::{
    access::Permission,
    caller::Caller,
    calls::Part,
    error::{ApiError, Result},
    sse::{Events, Source},
};

/// The items of history that a snapshot has at least, and at most. It has more for a client that has more.
const HISTORY: (usize, usize) = (100, 5000);
/// A page also ends by its size, so this bounds what a thread full of files costs to read.
const SNAPSHOT_PAGES: usize = 8;

pub(super) struct Run {
    caller: Caller,
    session: Option<Arc<dyn Session>>,
    /// `threadId` and `runId`.
    ids: (String, String),
    state: Value,
    history: usize,
    updates: Option<Updates>,
    /// Where the followed message is, or while it is queued, how far the timeline went. What follows comes as updates.
    from: Option<Seq>,
    translator: Translator,
    /// The calls that this request has answered. Until the stream gets to that, they still seem to wait.
    answered: Vec<CallId>,
    copy: ClientsCopy,
    has_started: bool,
    /// The event that ends the run, once that is known.
    last: Option<Value>,
}

impl Run {
    pub(super) fn new(caller: &Caller, input: &RunInput, session: Option<Arc<dyn Session>>) -> Self {
        Self {
            caller: caller.clone(),
            session,
            ids: (input.thread_id.clone(), input.run_id.clone()),
            state: if input.state.is_object() { input.state.clone() } else { json!({}) },
            // A message makes up to two items, with the end of its turn.
            history: (input.messages.len() * 2).clamp(HISTORY.0, HISTORY.1),
            updates: None,
            from: None,
            translator: Translator::default(),
            answered: Vec::new(),
            copy: input.copy(),
            has_started: false,
            last: None,
        }
    }

    /// Follows a message in place of any other, and makes events of what has come of it so far.
    pub(super) async fn follow(&mut self, receipt: &Receipt) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        let updates = self.updates.insert(session.follow(receipt).await?.past_waits());
        self.translator = Translator::default();
        if let Some(Update::SoFar { from, items, .. }) = self.caller.next(updates).await? {
            self.from = Some(from);
            items.iter().for_each(|item| self.translator.item(item));
        }
        Ok(())
    }

    /// Follows a message of whose answer the client may have a part. So it gets a snapshot in place of those events.
    pub(super) async fn join(&mut self, receipt: &Receipt) -> Result<()> {
        self.follow(receipt).await?;
        self.translator.ready.clear();
        self.translator.is_stale = true;
        Ok(())
    }

    pub(super) async fn join_latest(&mut self) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        let page = session.transcript(None, 1).await?;
        self.translator.is_stale = true;
        // The oldest item of the page begins the latest turn. Once that has ended, a queued message begins the next.
        let has_ended = page.items.first().is_none_or(|newest| matches!(newest.content, Content::End(_)));
        let next = page.queued.iter().filter(|_| has_ended);
        match next.chain(page.items.iter().rev()).find_map(Item::receipt) {
            Some(receipt) => self.join(&receipt).await,
            None => Ok(()),
        }
    }

    pub(super) async fn decide(&mut self, call: CallId, decision: Decision) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        self.answered.push(call);
        self.caller.decide(&**session, call, decision).await
    }

    /// A client must answer every interrupt, so it may cancel one that no longer waits.
    pub(super) async fn cancel(&mut self, call: CallId) -> Result<()> {
        match self.decide(call, Decision::deny().because("the user dismissed the request")).await {
            Err(error) if error.status == StatusCode::CONFLICT => Ok(()),
            decided => decided,
        }
    }

    /// Completes the calls that wait for these results.
    pub(super) async fn complete(&mut self, results: Vec<ToolResult>) -> Result<()> {
        let Some(session) = &self.session else { return Ok(()) };
        // The others are copies of results that the server has given.
        for ToolResult { call, result, written } in results {
            let is_awaited = |part: &&Part| {
                part.id == call && part.call.needs_a_person() && matches!(part.call.state, CallState::Parked { .. })
            };
            if let Some(part) = self.translator.calls.unfinished().find(is_awaited) {
                self.caller.access.require(Permission::Send)?;
                session.complete_with(part.call.id, result, written.attachments).await?;
                self.answered.push(part.call.id);
            }
        }
        Ok(())
    }

    /// Ends the run with an error, as the protocol asks for answers that fit no interrupt.
    pub(super) fn refuse(&mut self, error: &ApiError) {
        self.last = Some(json!({"type": "RUN_ERROR", "message": error.to_string(), "code": error.kind}));
    }

    fn finish(&mut self, outcome: Value) {
        self.last =
            Some(json!({"type": "RUN_FINISHED", "threadId": self.ids.0, "runId": self.ids.1, "outcome": outcome}));
    }

    /// Says whether the shared state has changed.
    fn take(&mut self, update: Update) -> bool {
        let custom = |name, value| json!({"type": "CUSTOM", "name": name, "value": value});
        match update {
            Update::Item(item) => {
                if self.translator.items.is_empty() {
                    self.from = Some(item.seq);
                }
                self.translator.item(&item);
            }
            Update::Delta { delta, .. } => self.translator.delta(&delta),
            Update::Discard => self.copy.reasoning = self.translator.discard(),
            Update::PlanChanged => return true,
            Update::Retry(retry) => self.translator.ready.push(custom("retry", json!(retry))),
            Update::Queued(queued) => self.translator.ready.push(custom("queued", json!(queued))),
            Update::End(End::Waiting { calls }) if calls.iter().any(|call| self.answered.contains(&call.id)) => {}
            Update::End(End::Waiting { calls }) => {
                let own: Vec<_> = calls.iter().filter(|call| self.caller.can_answer(call)).collect();
                if own.is_empty() {
                    // Someone else must decide, and the run goes on when they have.
                    self.translator.ready.push(custom("waiting", json!({"calls": calls})));
                } else {
                    let outcome = self.translator.outcome(&own);
                    // The protocol asks for a snapshot before an interrupt.
                    self.translator.is_stale |= outcome["type"] == "interrupt";
                    self.finish(outcome);
                }
            }
            Update::End(End::Failed { failure }) => {
                self.last = Some(json!({"type": "RUN_ERROR", "message": failure.message, "code": failure.kind}))
            }
            Update::End(End::Stopped) => self.finish(json!({"type": "cancelled"})),
            Update::End(_) => self.finish(json!({"type": "success"})),
            _ => {}
        }
        false
    }

    async fn state_snapshot(&mut self) -> Result<Value> {
        if let Some(layers) = self.session.as_ref().map(|session| session.layers()) {
            self.state["plan"] = json!(layers.plan().read().await?.value);
            self.state["tasks"] = json!(layers.tasks().await?);
        }
        Ok(json!({"type": "STATE_SNAPSHOT", "snapshot": self.state}))
    }

    /// The store's history before the turn, the turn as far as this run has sent it, and the messages that wait.
    async fn messages(&mut self, session: &dyn Session) -> Result<Vec<Value>> {
        let (mut items, mut before) = (Vec::new(), self.from);
        for _ in 0..SNAPSHOT_PAGES {
            let page = session.transcript(before, (self.history - items.len()).min(1000)).await?;
            items.extend(page.items);
            let Some(older) = page.older.filter(|_| items.len() < self.history) else { break };
            before = Some(older);
        }
        items.reverse();
        items.iter_mut().for_each(|item| self.caller.censor(item));
        items.extend(self.translator.items.iter().cloned());
        if self.translator.items.is_empty() {
            let mut queued = session.transcript(None, 1).await?.queued;
            queued.iter_mut().for_each(|item| self.caller.censor(item));
            items.extend(queued);
        }
        Ok(messages::fit(messages::of(&items, &self.translator.calls)))
    }
}

impl Source for Run {
    async fn next(&mut self, events: &mut Events) -> Result<bool> {
        let mut has_new_state = !std::mem::replace(&mut self.has_started, true);
        if has_new_state {
            let (thread, run) = &self.ids;
            events.json(&json!({"type": "RUN_STARTED", "threadId": thread, "runId": run, "protocolVersion": "1.0"}));
        } else {
            let update = match &mut self.updates {
                Some(updates) => self.caller.next(updates).await?,
                None => None,
            };
            has_new_state = self.take(update.unwrap_or(Update::End(End::Answered)));
        }
        self.translator.ready.drain(..).for_each(|event| events.json(&event));
        // These are boxed, since a stream spends most of its life waiting, and should be small then.
        if has_new_state {
            events.json(&Box::pin(self.state_snapshot()).await?);
        }
        if self.translator.is_stale
            && !self.translator.is_in_a_reply()
            && let Some(session) = self.session.clone()
        {
            self.translator.is_stale = false;
            let messages = Box::pin(self.messages(&*session)).await?;
            self.copy.replace(messages).iter().for_each(|snapshot| events.json(snapshot));
        }
        Ok(self.last.take().inspect(|last| events.json(last)).is_none())
    }
}

//! The one place where entries become the items that people see.

use std::collections::HashMap;

use futures::TryStreamExt;

use super::{Call, CallState, Content, End, Item};
use crate::base::{CallId, InputId, Result, SessionKey};
use crate::model::Block;
use crate::record::entry::{ApprovalRequested, Body, CallStatus, Entry, Imported, Origin, TeamApproval};
use crate::record::{CallRecord, Delivery, Relation, Role};
use crate::runtime::Link;
use crate::runtime::team::unless_gone;

/// What the entries so far leave open.
#[derive(Default)]
pub(super) struct Projection {
    /// The calls that have no result, as items.
    open: Vec<Item>,
    /// The calls that wait for a bounded child, each with that child.
    delegated: Vec<(CallId, SessionKey)>,
    /// Stop, Kill or a user's steering closes waiting calls one by one, and those that remain wait for nobody.
    is_ending: bool,
    steering: Vec<InputId>,
}

impl Projection {
    /// The items that an entry makes or changes.
    pub(super) async fn apply(&mut self, link: &Link, entry: &Entry) -> Result<Vec<Item>> {
        // All reads come first, so that an entry can be applied again after an error.
        let mut changed = Vec::new();
        if let Body::ApprovalRaised(approval) = &entry.body
            && let Some(call) = childs_call(link, approval).await?
        {
            changed.push(item(entry, Content::Call(call)));
        } else if matches!(
            entry.body,
            Body::ApprovalSettled(_) | Body::ChildAnswered(_) | Body::CallFinished(_) | Body::TurnCompleted(_)
        ) {
            for open in &self.open {
                if let Content::Call(known @ Call { id, child: Some(child), .. }) = &open.content
                    && let Some(call) = childs_call(link, &TeamApproval { session: child.clone(), call: *id }).await?
                    && call != *known
                {
                    changed.push(Item { content: Content::Call(call), ..open.clone() });
                }
            }
        }
        changed.iter().for_each(|item| self.keep(item));
        changed.extend(self.apply_own(entry));
        Ok(changed)
    }

    /// The items of these entries, oldest first, each as it stands after the last.
    pub(super) async fn apply_all(&mut self, link: &Link, entries: &[Entry]) -> Result<Vec<Item>> {
        let (mut items, mut places) = (Vec::<Item>::new(), HashMap::<CallId, usize>::new());
        for entry in entries {
            for item in self.apply(link, entry).await? {
                match call_of(&item).map(|call| call.id).map(|id| (id, places.get(&id).copied())) {
                    Some((_, Some(place))) => items[place].content = item.content,
                    Some((id, None)) => {
                        places.insert(id, items.len());
                        items.push(item);
                    }
                    None => items.push(item),
                }
            }
        }
        Ok(items)
    }

    fn apply_own(&mut self, entry: &Entry) -> Vec<Item> {
        self.note_interruptions(&entry.body);
        let mut items = Vec::from_iter(said_in(&entry.body).map(|content| item(entry, content)));
        for CallRecord { id, outer, request, .. } in CallRecord::made_in(entry) {
            let (tool, arguments, state) = (request.name, request.arguments, CallState::Pending);
            items.push(item(entry, Content::Call(Call { id, child: None, outer, tool, arguments, state })));
        }
        for open in &self.open {
            if let Some(call) = call_of(open).and_then(|call| advanced(call, &entry.body)) {
                items.push(Item { content: Content::Call(call), ..*open });
            }
        }
        items.extend(self.abandoned_by(&entry.body));
        items.iter().for_each(|item| self.keep(item));
        items
    }

    /// A bounded child is stopped when the call that waits for it is closed. Its approvals are void from that moment,
    /// though its own timeline says so only later.
    fn abandoned_by(&mut self, body: &Body) -> Vec<Item> {
        match body {
            Body::ChildAssigned(assigned) if assigned.relation == Relation::Bounded => {
                self.delegated.push((assigned.call, assigned.child.clone()))
            }
            Body::CallFinished(result) => {
                let Some(place) = self.delegated.iter().position(|(call, _)| *call == result.call) else {
                    return Vec::new();
                };
                let (_, child) = self.delegated.remove(place);
                let is_below = |key: &SessionKey| *key == child || key.as_str().starts_with(&format!("{child}/"));
                let void = |item: &Item| {
                    let call = call_of(item)
                        .filter(|call| call.needs_a_person() && call.child.as_ref().is_some_and(is_below))?;
                    Some(Item { content: Content::Call(not_run(call.clone())), ..*item })
                };
                return self.open.iter().filter_map(void).collect();
            }
            _ => {}
        }
        Vec::new()
    }

    fn note_interruptions(&mut self, body: &Body) {
        match body {
            Body::SessionStopped(_) | Body::SessionHalted(_) | Body::TurnCancelled(_) => self.is_ending = true,
            Body::TurnStarted(_) => self.is_ending = false,
            Body::InputQueued(input) if input.delivery == Delivery::Steer && input.origin == Origin::User => {
                self.steering.push(input.id.clone())
            }
            Body::Input(input) => self.steering.retain(|id| *id != input.id),
            Body::InputWithdrawn(withdrawn) => self.steering.retain(|id| *id != withdrawn.id),
            _ => {}
        }
    }

    fn keep(&mut self, item: &Item) {
        let Some(call) = call_of(item) else { return };
        let place = self.calls().position(|open| open.id == call.id);
        match place {
            Some(place) if call.is_finished() => drop(self.open.remove(place)),
            Some(place) => self.open[place] = item.clone(),
            None => self.open.extend((!call.is_finished()).then(|| item.clone())),
        }
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.open.iter().filter_map(call_of)
    }

    /// The calls that wait for a person, if the turn's own can go no further without one.
    pub(super) fn waiting(&self) -> Vec<Call> {
        let own = || self.calls().filter(|call| call.child.is_none());
        let can_go_on = |call: &Call| {
            matches!(call.state, CallState::Pending | CallState::Running)
                && !own().any(|nested| nested.outer == Some(call.id))
        };
        if self.is_ending || !self.steering.is_empty() || own().next().is_none() || own().any(can_go_on) {
            return Vec::new();
        }
        self.calls().filter(|call| call.needs_a_person()).cloned().collect()
    }
}

fn item(entry: &Entry, content: Content) -> Item {
    Item { seq: entry.seq, turn: entry.turn, at: entry.at, content }
}

fn call_of(item: &Item) -> Option<&Call> {
    if let Content::Call(call) = &item.content { Some(call) } else { None }
}

fn said_in(body: &Body) -> Option<Content> {
    Some(match body {
        Body::Input(input) => Content::message(input),
        Body::Imported(Imported { role: Role::User, name, text, .. }) => {
            let (user, text) = (name.clone(), text.clone());
            Content::Message { id: None, origin: Origin::User, user, text, attachments: Vec::new() }
        }
        Body::Imported(Imported { role: Role::Assistant, text, .. }) => {
            Content::Reply { text: text.clone(), reasoning: String::new(), citations: Vec::new() }
        }
        Body::Reply(reply) => {
            let thoughts = reply.blocks.iter().filter_map(|block| match block {
                Block::Reasoning(thought) => Some(thought.text.as_str()),
                _ => None,
            });
            Content::Reply { text: reply.text(), reasoning: thoughts.collect(), citations: reply.citations() }
        }
        Body::TurnCompleted(completed) => Content::End(End::from(&completed.outcome)),
        _ => return None,
    })
}

/// The call as an entry leaves it, if that changes it.
fn advanced(call: &Call, body: &Body) -> Option<Call> {
    let (state, edited) = match body {
        Body::ApprovalRequested(request) if request.call == call.id => {
            let ApprovalRequested { reason, deadline, preview, coverage, place, .. } = request.clone();
            let always = coverage.and_then(|coverage| coverage.describe(&call.tool, &call.arguments, place.as_deref()));
            (CallState::NeedsApproval { reason, deadline, preview, always }, None)
        }
        Body::ApprovalCovered(covered) if covered.call == call.id && call.needs_a_person() => {
            (CallState::Pending, None)
        }
        Body::ApprovalDecided(decided) if decided.call == call.id => {
            (CallState::Pending, decided.decision.arguments.as_ref())
        }
        Body::CallHeld(held) if held.call == call.id => (CallState::Held { behind: held.behind }, None),
        Body::CallStarted(started) if started.call == call.id => (CallState::Running, None),
        Body::CallParked(parked) if parked.call == call.id => (CallState::Parked { awaited: parked.awaited }, None),
        Body::CallFinished(result) if result.call == call.id => {
            (CallState::Finished { status: result.status, result: result.text.clone() }, None)
        }
        Body::CallFinished(result) if call.state == (CallState::Held { behind: result.call }) => {
            (CallState::Pending, None)
        }
        _ => return None,
    };
    let (arguments, child, tool) = (edited.unwrap_or(&call.arguments).clone(), call.child.clone(), call.tool.clone());
    Some(Call { state, arguments, child, tool, ..*call })
}

/// A call as its own session has it now, unless that session is gone.
async fn childs_call(link: &Link, TeamApproval { session, call: id }: &TeamApproval) -> Result<Option<Call>> {
    let (child, mut projection, mut latest) = (link.beside(session), Projection::default(), None::<Call>);
    let mut entries = child.timeline.stream(id.reply()..);
    while let Some(entry) = unless_gone(entries.try_next().await)?.flatten() {
        latest =
            projection.apply_own(&entry).iter().filter_map(call_of).find(|call| call.id == *id).cloned().or(latest);
        if latest.as_ref().is_none_or(Call::is_finished) {
            break;
        }
    }
    Ok(latest.map(|call| match (Call { child: Some(session.clone()), ..call }) {
        call @ Call { state: CallState::Finished { status: CallStatus::NotRun, .. }, .. } => not_run(call),
        call => call,
    }))
}

/// A child's call that was closed reads the same before and after the child has recorded that.
fn not_run(call: Call) -> Call {
    Call { state: CallState::Finished { status: CallStatus::NotRun, result: "Not run.".to_owned() }, ..call }
}

//! How both chat protocols name a turn's calls, and when they show each.
//!
//! Their clients take a call without a result for one that they must wait for, or run themselves. So a call that stands
//! behind an approval is not shown before it starts, and only the first of a reply, which stands behind none, streams.

use buffaly_core::{
    CallId, Seq,
    chat::{Call, CallState},
};

/// The replies and calls that follow one message.
#[derive(Default)]
pub(crate) struct Calls {
    message: Seq,
    replies: u32,
    /// The calls of the latest reply so far.
    made: u32,
    open: Vec<Part>,
}

#[derive(Clone)]
pub(crate) struct Part {
    /// Unlike a call's own id, this is known while its arguments stream, and is the same after a retry.
    pub(crate) id: String,
    pub(crate) call: Call,
    /// Whether the client has had it before.
    pub(crate) was_shown: bool,
    is_first: bool,
}

impl Calls {
    pub(crate) fn after(message: Seq) -> Self {
        Self { message, ..Self::default() }
    }

    /// Names the reply that is arriving.
    pub(crate) fn next_reply(&self) -> String {
        format!("{}-{}", self.message, self.replies + 1)
    }

    pub(crate) fn last_reply(&self) -> String {
        format!("{}-{}", self.message, self.replies)
    }

    /// Names the first call of the reply that is arriving.
    pub(crate) fn next_call(&self) -> String {
        format!("call-{}-0", self.next_reply())
    }

    pub(crate) fn replied(&mut self) {
        (self.replies, self.made) = (self.replies + 1, 0);
    }

    /// Names a call that is new. Those of a reply must come in order.
    pub(crate) fn name(&mut self, call: &Call) -> String {
        if !is_of_a_reply(call) {
            return call.id.to_string();
        }
        self.made += 1;
        format!("call-{}-{}", self.last_reply(), self.made - 1)
    }

    /// Takes a call as it stands now, and gives the calls to show or to bring up to date.
    pub(crate) fn update(&mut self, call: &Call) -> Vec<Part> {
        match self.open.iter_mut().find(|part| part.call.id == call.id) {
            Some(part) => part.call = call.clone(),
            None => {
                let (is_first, id) = (is_of_a_reply(call) && self.made == 0, self.name(call));
                self.open.push(Part { id, call: call.clone(), was_shown: false, is_first });
            }
        }
        let none_may_ask = self.unfinished().all(|part| has_started(&part.call));
        let mut changed = Vec::new();
        for part in &mut self.open {
            let is_due = part.is_first
                || part.call.is_finished()
                || part.call.needs_a_person()
                || part.call.child.is_some()
                || none_may_ask && has_started(&part.call);
            let has_news = if part.was_shown { part.call.id == call.id } else { is_due };
            if has_news {
                changed.push(part.clone());
                part.was_shown = true;
            }
        }
        self.open.retain(|part| !part.call.is_finished());
        changed
    }

    /// Notes that the client has a call from an earlier stream. One that was approved may since be held behind another.
    pub(crate) fn mark_shown(&mut self, id: &str) {
        if let Some(part) = self.open.iter_mut().find(|part| part.id == id) {
            part.was_shown = true;
        }
    }

    pub(crate) fn is_hidden(&self, call: CallId) -> bool {
        self.open.iter().any(|part| part.call.id == call && !part.was_shown)
    }

    /// The calls that are shown and have no result.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Part> {
        self.open.iter().filter(|part| part.was_shown)
    }

    pub(crate) fn id_of(&self, call: CallId) -> String {
        self.open.iter().find(|part| part.call.id == call).map_or_else(|| call.to_string(), |part| part.id.clone())
    }
}

/// Whether the session's own model made it, and neither a child nor another call.
pub(crate) fn is_of_a_reply(call: &Call) -> bool {
    call.child.is_none() && call.outer.is_none()
}

fn has_started(call: &Call) -> bool {
    matches!(call.state, CallState::Running | CallState::Parked { .. } | CallState::Finished { .. })
}

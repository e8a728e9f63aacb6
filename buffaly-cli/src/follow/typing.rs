//! Following a session while the user types the next message.

use buffaly_core::{
    Message, Seq,
    entry::{Body, Entry, Origin},
};

use super::{Follower, Replies};
use crate::{
    activity::team,
    failure::{Failure, Result},
    prompt::Typed,
    terminal::note,
};

impl Follower {
    /// Reads a line, and meanwhile shows above it what the session and its team do.
    pub(crate) async fn read_line(&mut self) -> Result<Typed> {
        let mut has_told = false;
        loop {
            tokio::select! {
                biased;
                _ = self.signals.next() => return Err(Failure::Interrupted),
                typed = self.prompt.read("> ") => return typed,
                Some(event) = self.team_events.next(), if self.members.after <= self.seen => {
                    self.members.describe(self.session.id(), event).inspect(|line| self.say(line));
                }
                event = self.events.next() => {
                    let body = self.show(event)?;
                    let waits = body.is_some_and(|entry| matches!(entry.body, Body::ApprovalRequested(_) | Body::ApprovalRaised(_)));
                    // A question now would take half a message for its answer.
                    if waits && !std::mem::replace(&mut has_told, true) {
                        note("A call waits for approval. You will be asked after you press Enter.");
                    }
                }
            }
        }
    }

    /// Sends what the user typed, which is then not shown again.
    pub(crate) async fn submit(&mut self, text: &str) -> Result<()> {
        self.typed.insert(self.session.submit(Message::new(text)).await?.id);
        Ok(())
    }

    /// The last entry that has been shown.
    pub(crate) fn seen(&self) -> Seq {
        self.seen
    }

    /// A reply to a message from another process would make no sense without it.
    pub(super) fn show_others_message(&mut self, entry: &Entry) {
        if let Body::Input(input) = &entry.body
            && self.replies == Replies::Streamed
            && matches!(input.origin, Origin::User | Origin::Parent)
            && !self.typed.remove(&input.id)
        {
            self.say(&team::heard(&input.origin, &input.text));
        }
    }
}

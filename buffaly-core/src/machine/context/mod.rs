//! What the model sees of a session: epochs, the transcript, compaction, and edits to the layers.

mod compaction;
mod epochs;
mod hidden;
mod state;
mod transcript;

pub(crate) use compaction::{Planned, Room, plan_compaction};
pub(crate) use hidden::Hidden;
pub(crate) use state::{ContextState, Epoch, TokenCounter, opening};
pub(crate) use transcript::{Cut, InView, Transcript};

use super::{Machine, Suspension};
use crate::base::{Error, InputId, Result};
use crate::record::entry::{Author, Body, CompactionDue, Entry, EntryExcluded, Imported, ModelSelected, Trigger};
use crate::record::layers::{Edit, Editor};
use crate::record::{LoggedMessage, Request};

impl Machine {
    pub(crate) fn receive_for_context(&mut self, request: Request) {
        match request {
            // Its sender finds out why an edit was refused by trying it on the state.
            Request::Edit { edit, editor } => drop(self.edit(edit, editor)),
            Request::Compact => self.request_compaction(),
            Request::Select(selection) => self.record(Body::ModelSelected(ModelSelected { selection })),
            Request::Exclude(entry) if entry > self.state.context.summarised => {
                self.record(Body::EntryExcluded(EntryExcluded { entry }));
            }
            Request::Redact(redaction) => self.record(Body::EntryRedacted(redaction)),
            Request::Import { request, messages }
                if self.state.turn.is_none() && self.state.suspension() != Some(&Suspension::Archived) =>
            {
                self.import(&request, messages)
            }
            _ => {}
        }
    }

    pub(super) fn edit(&mut self, mut edit: Edit, editor: Editor) -> Result<Entry> {
        self.secrets.scrub_all(&mut edit);
        let is_agent = editor.by == Author::Agent;
        let body = self.state.contents.prepare(edit, editor, &mut self.draft.values)?;
        let entry = Entry { seq: self.state.head.next(), turn: None, at: self.now, body };
        if is_agent && matches!(entry.body, Body::PlanWritten(_) | Body::TaskWritten(_) | Body::FileWritten(_)) {
            self.check_room_for(&entry)?;
        }
        self.record(entry.body.clone());
        Ok(entry)
    }

    /// What every epoch opens with must leave room to work in, or the agent could never undo its own edit.
    fn check_room_for(&self, edit: &Entry) -> Result<()> {
        let Some(window) = self.window() else { return Ok(()) };
        let mut contents = self.state.contents.clone();
        contents.apply(edit);
        let tokens = contents.permanent_tokens();
        if tokens > window as usize / 2 && tokens > self.state.contents.permanent_tokens() {
            return Err(Error::invalid(format!(
                "the Plan, open tasks and pinned files would take about {tokens} tokens, over half of your window of {window}; shorten them, or unpin a file"
            )));
        }
        Ok(())
    }

    pub(super) fn request_compaction(&mut self) {
        let due = CompactionDue { trigger: Trigger::Requested, window: None, assumed: None, guessed: false };
        self.record(Body::CompactionDue(due));
    }

    fn import(&mut self, request: &InputId, messages: Vec<LoggedMessage>) {
        let count = messages.len();
        for (number, LoggedMessage { role, text, name, at }) in (1..).zip(messages) {
            let request = (number == count).then(|| request.clone());
            self.record_at(at.unwrap_or(self.now), Body::Imported(Imported { role, name, text, request }));
        }
    }
}

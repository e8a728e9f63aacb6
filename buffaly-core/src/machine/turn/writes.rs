//! Noticing that a turn's last write may not be what the model takes it for.

use super::{Slot, Stage};
use crate::base::{paths::named_paths, text};
use crate::record::Effect;
use crate::record::entry::CallStatus;
use crate::replies::{SuspectWrite, WriteFault};

impl SuspectWrite {
    /// Takes the finished calls of one reply. Any later call with an effect may have put things right.
    pub(super) fn update(suspect: &mut Option<Self>, round: &[Slot]) {
        let mut has_read = false;
        for slot in round {
            let paths = named_paths(&slot.arguments).join(", ");
            let path = Some(text::head(&paths, 200)).filter(|path| !path.is_empty());
            let write = |fault| path.map(|path| Self { tool: slot.tool.clone(), path: path.to_owned(), fault });
            match (slot.effect, &slot.stage) {
                (Some(Effect::ReadOnly), _) => has_read |= path.is_some(),
                (Some(_), Stage::Finished(CallStatus::Succeeded, _)) => {
                    *suspect = write(WriteFault::Blind).filter(|_| has_read)
                }
                (Some(_), Stage::Finished(CallStatus::Failed, _)) => *suspect = write(WriteFault::Failed),
                // A model that was refused must not be urged on.
                (_, Stage::Finished(CallStatus::Denied, _)) => *suspect = None,
                _ => {}
            }
        }
    }
}

//! Noticing that a turn's last write may not be what the model takes it for.

use serde::{Deserialize, Serialize};

use super::turn_state::{Slot, Stage};
use crate::{entry::CallStatus, tool::Effect};

/// What is wrong with the latest write to a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SuspectWrite {
    pub(crate) tool: String,
    pub(crate) path: String,
    pub(crate) fault: WriteFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum WriteFault {
    /// It was made in the same reply as a read, so before the model had seen that.
    Blind,
    Failed,
}

impl SuspectWrite {
    /// Takes the finished calls of one reply. Any later call with an effect may have put things right.
    pub(super) fn update(suspect: &mut Option<Self>, round: &[Slot]) {
        let mut has_read = false;
        for slot in round {
            let path = slot.arguments["path"].as_str().map(|path| crate::text::head(path, 200));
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

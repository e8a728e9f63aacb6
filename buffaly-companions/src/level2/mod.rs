//! The Level 2 watcher, with its [figures](Level2::figures) and, with the feature `evaluation`, `Level2::evaluate`.

mod checks;
pub(crate) mod commands;
pub(crate) mod digest;
#[cfg(feature = "evaluation")]
mod evaluation;
mod facts;
mod figures;
mod history;
mod mismatch;
mod questions;
mod rules;
mod skipped;
pub(crate) mod tools;
mod triage;
mod wording;

use buffaly_core::{
    Profile, Result, async_trait,
    companion::{Companion, CompanionSpec, Handling, Review, SourceEvent},
    entry::Body,
};
use digest::Digest;
#[cfg(feature = "evaluation")]
pub use evaluation::{Drift, Evaluation, Response, Trial};
pub use figures::Figures;

use crate::setup::{Setup, settings};

const LABEL: &str = "Level 2";
/// The verdicts of its ledger.
const ON_TRACK: &str = "on_track";
const DRIFT: &str = "drift";
/// Enough replies to read some evidence and send guidance. A model that needs more is lost.
const ROUNDS: u32 = 12;

/// A supervisor that reads each completed turn of its source, and stays silent or sends guidance.
///
/// Code decides the plain cases, such as a claim that the tests pass after a run that failed. Otherwise its model
/// answers two narrow questions about a digest of at most 12 KiB: the request, each call's outcome and preview, the
/// answer, and facts that code computes. Its tools read the source's Plan, Scratch, tasks and calls, and send
/// guidance. It has no others.
#[derive(Clone, Debug)]
pub struct Level2 {
    setup: Setup,
}

settings!(Level2);

impl Level2 {
    /// Its agent name, by which a host [attaches](buffaly_core::Session::attach_companion) it.
    pub const NAME: &str = "level-2";

    /// A watcher on the model of its source's profile.
    pub fn new() -> Self {
        Self {
            setup: Setup::new(Profile::new(Self::NAME).tools(tools::all()), include_str!("instructions.md"), ROUNDS),
        }
    }
}

impl Default for Level2 {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Companion for Level2 {
    fn spec(&self) -> CompanionSpec {
        let spec = CompanionSpec::new(self.setup.profile());
        spec.suffix("-level-two").label(LABEL).handler("ToDispatchSupervisoryEvent").fresh_context()
    }

    async fn handle(&self, event: &SourceEvent) -> Result<Handling> {
        let (Body::TurnCompleted(completed), Some(turn)) = (&event.entry().body, event.entry().turn) else {
            return Ok(Handling::decline("the event ends no turn"));
        };
        let mut interview = event.interview();
        if !interview.has_begun()
            && let Some(reason) = triage::reason_to_decline(event, &completed.outcome).await?
        {
            return Ok(Handling::decline(reason));
        }
        let mut digest = Digest::of(event.source(), turn, &completed.outcome, event.scope(), LABEL).await?;
        let skipped = skipped::before(event, turn).await?;
        digest.add(&skipped::section(&skipped));
        Ok(rules::decide(&digest)
            .or_else(|| skipped.iter().find_map(|earlier| rules::standing_claim(earlier, &digest)))
            .unwrap_or_else(|| questions::judge(&digest, &mut interview).unwrap_or_else(|next| next)))
    }
}

fn guide(fault: &str, advice: &str) -> Handling {
    Handling::guide(Review::new(DRIFT).note(fault), format!("{fault} {advice}").trim())
}

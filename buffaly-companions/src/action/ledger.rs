//! The critic's ledger, derived from its timeline.

use std::{collections::BTreeMap, fmt};

use buffaly_core::{
    ErrorKind, Result, Runtime, Session, Timeline, TurnKey,
    companion::{Critic, Finding},
    entry::{Body, CallStatus, Input, Origin, ReviewRecorded},
};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActionCritic, FailedCall, Learned, WRITE};
use crate::text::{quote, word};

/// What the critic made of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Verdict {
    /// It taught a new action.
    Created,
    /// It improved an action of the session.
    Refined,
    /// There was nothing to learn.
    NoChange,
    /// Calls failed, and none through a defect.
    NonBugFailure,
    /// A call failed through a likely defect.
    SuspectedBug,
}

/// Everything that the critic has concluded about one source. It displays as Markdown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ledger {
    /// One review for each turn, however often that was replayed, in the source's order.
    pub turns: Vec<TurnReview>,
}

/// The ledger's record of one turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnReview {
    /// The source's turn.
    pub turn: TurnKey,
    /// The latest verdict. With none, no review of the turn has reached one.
    pub verdict: Option<Verdict>,
    /// The reason for the verdict, or for the lack of one.
    pub note: String,
    /// The revision that the turn taught, even if the review then failed.
    pub learned: Option<Learned>,
    /// The turn's failed calls.
    pub failures: Vec<FailedCall>,
    /// Whether the source was sent a notice of a suspected bug.
    pub notified: bool,
}

/// What a `review.recorded` entry keeps beside the verdict.
#[derive(Serialize)]
pub(super) struct Details {
    pub(super) learned: Option<Learned>,
    pub(super) failures: Vec<FailedCall>,
}

impl Details {
    /// Each part is read by itself, so that one from a later release does not take the others with it.
    fn read(stored: &Value) -> Self {
        let failures = stored["failures"].as_array().into_iter().flatten();
        Self {
            learned: Learned::deserialize(&stored["learned"]).ok(),
            failures: failures.filter_map(|failure| FailedCall::deserialize(failure).ok()).collect(),
        }
    }
}

impl Ledger {
    /// The name under which it is shown among its source's artifacts.
    pub const ARTIFACT: &str = "online-action-critic/ActionLedger.md";

    /// The ledger of a source's critic, which is empty if it has never had one. This reads the critic's whole timeline.
    pub async fn read(runtime: &Runtime, source: &dyn Session) -> Result<Self> {
        match crate::lifecycle::session(runtime, source, &ActionCritic::new().spec()).await {
            Ok(critic) => Self::of(&**critic.timeline()).await,
            // A source's key can be too long to have a critic.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => Ok(Self::default()),
            Err(error) => Err(error),
        }
    }

    /// The record of one turn.
    pub fn turn(&self, turn: TurnKey) -> Option<&TurnReview> {
        self.turns.iter().find(|review| review.turn == turn)
    }

    pub(super) async fn of(critic: &dyn Timeline) -> Result<Self> {
        let (mut entries, mut turns, mut in_hand) = (critic.stream(..), BTreeMap::new(), None);
        while let Some(entry) = entries.try_next().await? {
            match entry.body {
                Body::Input(Input { origin: Origin::Source { turn, .. }, .. }) => in_hand = turn,
                Body::CallFinished(result) if result.tool == WRITE && result.status == CallStatus::Succeeded => {
                    if let Some((turn, learned)) =
                        in_hand.zip(serde_json::from_str(&critic.output(&result).await?).ok())
                    {
                        TurnReview::among(&mut turns, turn).learned.get_or_insert(learned);
                    }
                }
                Body::ReviewRecorded(record @ ReviewRecorded { source_turn: Some(turn), .. }) => {
                    TurnReview::among(&mut turns, turn).apply(record);
                }
                _ => {}
            }
        }
        Ok(Self { turns: turns.into_values().collect() })
    }
}

impl TurnReview {
    fn among(turns: &mut BTreeMap<TurnKey, Self>, turn: TurnKey) -> &mut Self {
        let (verdict, learned, failures, notified) = Default::default();
        let note = "the review is under way".to_owned();
        turns.entry(turn).or_insert(Self { turn, verdict, note, learned, failures, notified })
    }

    /// A later verdict replaces an earlier one, unless the source was told of that. A failed review replaces none.
    fn apply(&mut self, ReviewRecorded { review, guided, .. }: ReviewRecorded) {
        let stands = self.notified && self.verdict == Some(Verdict::SuspectedBug);
        self.notified |= guided;
        let verdict = match review.finding {
            Finding::Verdict(verdict) => serde_json::from_value(verdict.into()).ok(),
            _ => None,
        };
        if verdict.is_none() && self.verdict.is_some() {
            return;
        }
        let Details { learned, failures } = Details::read(&review.details);
        if !stands {
            (self.verdict, self.note, self.failures) = (verdict, review.note, failures);
        }
        if let Some(learned) = learned {
            let withdrawn = learned.withdrawn;
            self.learned.get_or_insert(learned).withdrawn |= withdrawn;
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Action ledger")?;
        if self.turns.is_empty() {
            writeln!(f, "\nNo turn has been reviewed.")?;
        }
        self.turns.iter().try_for_each(|review| write!(f, "\n{review}"))
    }
}

/// A section of the ledger. A model's words are quoted, so they cannot forge one.
impl fmt::Display for TurnReview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let said = |text: &str| quote(text, 2000);
        let verdict = self.verdict.map_or("no verdict".to_owned(), |verdict| verdict.to_string());
        writeln!(f, "## Turn {}: {verdict}\n\n- Reason: {}", self.turn, said(&self.note))?;
        if let Some(learned) = &self.learned {
            let withdrawn = if learned.withdrawn { ", then withdrawn" } else { "" };
            writeln!(f, "- {} {}, revision {}{withdrawn}", learned.change, learned.action, learned.revision)?;
            writeln!(f, "  - Rationale: {}\n  - Limits: {}", said(&learned.rationale), said(&learned.limits))?;
            writeln!(f, "  - Validation: {}", learned.validation.replace(char::is_control, " "))?;
            let rank = learned.rank.map_or("not found".to_owned(), |rank| format!("match {rank}"));
            let read_back = if learned.read_back { "yes" } else { "no" };
            writeln!(f, "  - Search for its phrase: {rank}. Read back: {read_back}.")?;
        }
        for FailedCall { call, tool, class, evidence } in &self.failures {
            let bug = evidence.as_ref().map(|words| format!(". SuspectedProductBug: {}", said(words)));
            writeln!(f, "- Call {call} of {}: {class}{}", said(tool), bug.unwrap_or_default())?;
        }
        if self.notified { writeln!(f, "- The source was sent a notice.") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::FailureClass, Details};

    #[test]
    fn what_a_later_release_recorded_is_kept_as_far_as_it_is_understood() {
        let failure = |class| json!({"call": "5-0-0123456789abcdef", "tool": "ship", "class": class});
        let learned = json!({
            "action": "ToShip", "revision": 7, "change": "Created", "rationale": "", "validation": "", "limits": "",
            "withdrawn": true,
        });
        let details =
            Details::read(&json!({"learned": learned, "failures": [failure("cosmic_ray"), 3, failure("misuse")]}));
        let classes: Vec<_> = details.failures.iter().map(|failure| failure.class).collect();
        assert_eq!(classes, [FailureClass::Unknown, FailureClass::Misuse]);
        assert!(details.learned.is_some_and(|learned| learned.withdrawn));
    }
}

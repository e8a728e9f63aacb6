//! The Online Action Critic, with its [`Ledger`] and, with the feature `evaluation`, `ActionCritic::evaluate`.

mod calls;
mod classing;
mod draft;
#[cfg(feature = "evaluation")]
mod evaluation;
mod failures;
mod instruction;
mod ledger;
mod lesson;
mod naming;
mod precedent;
mod reading;
mod record;
mod review;
mod trial_run;
mod write;

use buffaly_actions::{COLLECTION, Discovery};
use buffaly_core::{
    Profile, Result, async_trait,
    companion::{CompanionSpec, Critic, Handling, TurnEvidence},
    tool::{Effect, FnTool, ToolCall, ToolError},
};
#[cfg(feature = "evaluation")]
pub use evaluation::{Evaluation, Trial};
pub use failures::{FailedCall, FailureClass};
pub use ledger::{Ledger, TurnReview, Verdict};
pub use lesson::Learned;

use crate::{
    assignment::Assignment,
    setup::{Setup, settings},
};

const LABEL: &str = "Online Action Critic";
/// Enough replies to search, read evidence and mend a refused write several times.
const ROUNDS: u32 = 20;

const READ_CALL: &str = "ToReadObservedSessionCall";
const SEARCH: &str = "ToSearchSourceActions";
const READ_ACTION: &str = "ToReadSourceAction";
const WRITE: &str = "ToWriteSourceAction";
const RECORD: &str = "ToRecordOnlineActionCriticTurnReview";
const NOTIFY: &str = "ToNotifySourceOfSuspectedBug";

/// A critic that turns work which will recur into actions of its source, and reports defects in tools.
///
/// Code drafts an action from the turn's calls, and its model decides whether the job will recur, and names it. The
/// model writes only what code cannot draft. Code checks each write, runs it against the results that the turn
/// recorded, and refuses a verdict that the record does not bear out.
///
/// ```
/// use buffaly_companions::ActionCritic;
/// use buffaly_core::Profile;
///
/// let profile = Profile::new("ops").model("ollama:qwen3").companion(ActionCritic::new());
/// ```
#[derive(Clone, Debug)]
pub struct ActionCritic {
    setup: Setup,
    discovery: Discovery,
}

settings!(ActionCritic);

impl ActionCritic {
    /// Its agent name, by which a host [attaches](crate::lifecycle::attach) it.
    pub const NAME: &str = "online-action-critic";

    /// A critic on the model of its source's profile.
    pub fn new() -> Self {
        let setup = Setup::new(Profile::new(Self::NAME), include_str!("instructions.md"), ROUNDS);
        Self { setup, discovery: Discovery::new() }
    }

    /// Gives it the skills and the embedder of its source's profile, so that it finds what the source finds.
    #[must_use]
    pub fn discovery(mut self, discovery: Discovery) -> Self {
        self.discovery = discovery;
        self
    }

    fn tools(&self) -> [FnTool; 5] {
        let [search, read, write, record] = [(); 4].map(|()| self.discovery.clone());
        let search = move |arguments, call| reading::search(search.clone(), arguments, call);
        let read = move |arguments, call| reading::action(read.clone(), arguments, call);
        let write = move |arguments, call| write::write(write.clone(), arguments, call);
        let record = move |arguments, call| record::record(record.clone(), arguments, call);
        [
            FnTool::new(READ_CALL, "Reads the exact arguments and result of a worker's call.", reading::call)
                .effect(Effect::ReadOnly),
            FnTool::new(SEARCH, "Finds the worker's tools and actions by a phrase.", search).effect(Effect::ReadOnly),
            FnTool::new(READ_ACTION, "Reads an action's definition.", read).effect(Effect::ReadOnly),
            FnTool::new(WRITE, "Checks, tries and stores one action.", write).effect(Effect::Idempotent),
            FnTool::new(RECORD, "Records your verdict on the turn.", record).effect(Effect::Idempotent),
        ]
    }
}

impl Default for ActionCritic {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Critic for ActionCritic {
    fn spec(&self) -> CompanionSpec {
        let notify = FnTool::new(NOTIFY, "Tells the worker of a suspected bug.", record::notify);
        let profile = self.setup.profile().tools(self.tools()).discoverable([notify.effect(Effect::ReadOnly)]);
        CompanionSpec::new(profile).label(LABEL).handler("ToDispatchOnlineActionCriticEvent").writes(COLLECTION)
    }

    async fn review(&self, turn: &TurnEvidence) -> Result<Handling> {
        review::review(turn, &self.discovery.of_source(turn.scope()).await?).await
    }
}

/// The review in hand, for a call that changes something. It must be alone in its reply, since the model has not
/// yet seen the results of any others.
async fn open_review(call: &ToolCall) -> Result<Assignment, ToolError> {
    let review = Assignment::of(call).await?;
    if review.has_other_calls() {
        Err(format!("call {} by itself, once you have seen the results of your other calls", call.name()).into())
    } else if !review.seen(RECORD).is_empty() {
        Err("this turn has its review; end with one line".into())
    } else {
        Ok(review)
    }
}

/// A model's explanation, which must be there and be short.
fn explanation(field: &str, text: &str) -> Result<String, ToolError> {
    const MAX_BYTES: usize = 1000;
    match text.trim() {
        text if text.is_empty() || text.len() > MAX_BYTES => {
            Err(format!("`{field}` needs a sentence or two, within {MAX_BYTES} bytes").into())
        }
        text => Ok(text.to_owned()),
    }
}

//! How far a session may go.

use std::time::Duration;

use super::{Error, Result};

/// The bounds on a profile's sessions.
///
/// ```
/// let mut limits = buffaly_core::Limits::default();
/// limits.rounds = 50;
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// Model replies in one turn; 500 by default.
    pub rounds: u32,
    /// Bytes of tool results shown to the model in one turn; 10 MB by default.
    pub turn_result_bytes: u64,
    /// Bytes of one result shown to the model; 32 KiB by default, and never over about a quarter of
    /// the window. A larger one is stored whole and shown as its head and tail.
    pub result_bytes: usize,
    /// Calls that run from one reply; 32 by default. The model is told that the rest did not.
    pub calls_per_reply: usize,
    /// Calls that the calls of one reply [make in their turn](crate::tool::ToolOutput::call); 256 by default.
    pub nested_calls: usize,
    /// Replies in a row that repeat a refused call before the turn fails; 3 by default.
    pub refusals: u32,
    /// How often in a row the model is asked again after a reply that is no answer; 3 by default. The turn then fails.
    pub corrections: u32,
    /// Bytes of one piece of text, repeated at least 16 times, at which a reply is cut off as a loop; 2,500 by default.
    /// `usize::MAX` lets every reply run.
    pub repeated_bytes: usize,
    /// How long a message waits for each [context source](crate::context::ContextSource); 5 seconds by default.
    pub context_timeout: Duration,
    /// How long a call may run if its tool does not say; 10 minutes by default.
    pub tool_timeout: Duration,
    /// How long a call waits for approval if its tool does not say; for ever by default. It is then closed as not run.
    pub approval_timeout: Option<Duration>,
    /// Retries of a model request that failed in a way that may pass; 4 by default.
    pub retries: u32,
    /// The wait before the first retry, which doubles each time; half a second by default.
    pub retry_delay: Duration,
    /// The longest wait before such a retry; 2 minutes by default.
    pub max_retry_delay: Duration,
    /// How long a turn stays parked for a model that those retries did not reach, counted from the first failure;
    /// 24 hours by default. With zero, or with no `retries`, the turn fails instead.
    pub outage: Duration,
    /// Workers that may die in a turn, with no progress between, before the session halts; 5 by default.
    pub crashes: u32,
    /// Messages that may wait; 1,000 by default.
    pub queued: usize,
    /// Bytes of text and attachments that may wait; 16 MiB by default.
    pub queued_bytes: usize,
    /// How full the window gets before a compaction; 80 percent by default.
    pub compact_at_percent: u8,
    /// How full a compaction leaves it; 40 percent by default.
    pub compact_to_percent: u8,
    /// Tokens of Scratch that an epoch opens with; 2,000 by default, and at most an eighth of the window.
    pub scratch_tokens: u32,
    /// Attachments in the model's view; 20 by default. Past that, the older half are only named.
    pub attachments: usize,
    /// Levels of children below a root; 3 by default. The lowest limit in a lineage holds.
    pub depth: usize,
    /// Bounded children at work for one parent, its specialists, and the unanswered messages to each; 16 by default.
    pub children: usize,
    /// How long a call waits for another session's answer, or for a sender's tool; 24 hours by default.
    pub answer_timeout: Duration,
    /// The longest sleep; 31 days by default.
    pub sleep: Duration,
    /// Messages between sessions, each leading to the next, that may follow one from the host; 16 by default.
    pub hops: u32,
    /// Turns in a row that one companion's guidance may start; 2 by default. More is left for a person.
    pub guidance: u32,
}

impl Limits {
    /// The most that is stored of one result or reply. Of a larger result the two ends are kept.
    pub const MAX_OUTPUT_BYTES: usize = 16 << 20;

    /// The most schedules of one session.
    pub const MAX_SCHEDULES: usize = 100;

    /// Whether a queue of this many messages and bytes can take another.
    pub(crate) fn has_room(&self, messages: usize, bytes: usize) -> bool {
        messages < self.queued && bytes < self.queued_bytes
    }

    pub(crate) fn result_budget(&self, window: Option<u32>) -> usize {
        // A token is about four bytes.
        window.map_or(usize::MAX, |window| (window as usize).max(1024)).min(self.result_bytes)
    }

    pub(crate) fn scratch_budget(&self, window: Option<u32>) -> u32 {
        window.map_or(u32::MAX, |window| window / 8).min(self.scratch_tokens)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.compact_at_percent > 100 || !(1..self.compact_at_percent).contains(&self.compact_to_percent) {
            return Err(Error::invalid(
                "`compact_to_percent` must be above 0 and below `compact_at_percent`, which is at most 100",
            ));
        }
        let too_small = [
            ("rounds", self.rounds == 0, "1"),
            ("result_bytes", self.result_bytes < 1024, "1024"),
            ("calls_per_reply", self.calls_per_reply == 0, "1"),
            ("refusals", self.refusals == 0, "1"),
            ("repeated_bytes", self.repeated_bytes < 256, "256"),
            ("tool_timeout", self.tool_timeout.is_zero(), "a millisecond"),
            ("approval_timeout", self.approval_timeout == Some(Duration::ZERO), "a millisecond"),
            ("answer_timeout", self.answer_timeout.is_zero(), "a millisecond"),
            ("crashes", self.crashes == 0, "1"),
            ("queued", self.queued == 0, "1"),
            ("queued_bytes", self.queued_bytes == 0, "1"),
        ];
        match too_small.iter().find(|(_, is_too_small, _)| *is_too_small) {
            Some((name, _, least)) => Err(Error::invalid(format!("the limit `{name}` must be at least {least}"))),
            None => Ok(()),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rounds: 500,
            turn_result_bytes: 10_000_000,
            result_bytes: 32 << 10,
            calls_per_reply: 32,
            nested_calls: 256,
            refusals: 3,
            corrections: 3,
            repeated_bytes: 2500,
            context_timeout: Duration::from_secs(5),
            tool_timeout: Duration::from_secs(600),
            approval_timeout: None,
            retries: 4,
            retry_delay: Duration::from_millis(500),
            max_retry_delay: Duration::from_secs(120),
            outage: Duration::from_secs(24 * 3600),
            crashes: 5,
            queued: 1000,
            queued_bytes: 16 << 20,
            compact_at_percent: 80,
            compact_to_percent: 40,
            scratch_tokens: 2000,
            attachments: 20,
            depth: 3,
            children: 16,
            answer_timeout: Duration::from_secs(24 * 3600),
            sleep: Duration::from_secs(31 * 24 * 3600),
            hops: 16,
            guidance: 2,
        }
    }
}

//! The few facts about a session that its row carries, so that listing loads no session.

use serde::{Deserialize, Serialize};

use super::pool;
use crate::base::{Limits, Result, Seq, SessionKey, Timestamp, TurnKey, is_default, json};
use crate::machine::{Stage, State};
use crate::plugin::{SessionInfo, SessionState};
use crate::record::entry::{BudgetSet, Failure, SessionCreated, codec};
use crate::record::{Binding, Lineage, Order, Recent, Spent};
use crate::storage::SessionRow;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RowSummary {
    pub(super) profile: String,
    hidden: bool,
    #[serde(flatten)]
    pub(super) lineage: Lineage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) binding: Binding,
    pub(super) state: SessionState,
    queued: usize,
    queued_bytes: usize,
    /// How many of its own calls wait for a decision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) approvals: usize,
    pub(super) updated: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_schedules: bool,
    /// What it has spent, and the sessions below it whose spending comes on top.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) spent: Spent,
    /// Left out where no budget can ask for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) recent: Option<Recent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) members: Vec<SessionKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) budget: Option<BudgetSet>,
    /// Of a companion, the last entry of its source that it has dealt with, and that entry's turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) handled: Option<(Seq, Option<TurnKey>)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) review_failed: bool,
    /// What its request that is under way may cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) reserved: Spent,
    /// The order that ends its children's earlier work, and where its parent gave it its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) last_order: Option<Order>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) assigned_at: Option<Seq>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_read_history: bool,
    /// Why its work waits, if only a change of its tenant's settings can help.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) profile_failure: Option<Failure>,
    /// Whether its turn is parked until its model may be asked again.
    #[serde(default, skip_serializing_if = "is_default")]
    parked: bool,
}

impl RowSummary {
    pub(super) fn new(created: &SessionCreated, now: Timestamp) -> Self {
        let SessionCreated { profile, hidden, lineage, binding } = created.clone();
        let (queued, queued_bytes, spent, members, budget, handled, review_failed) = Default::default();
        Self {
            profile,
            hidden,
            lineage,
            state: SessionState::Idle,
            queued,
            queued_bytes,
            updated: now,
            has_schedules: false,
            spent,
            recent: None,
            approvals: 0,
            members,
            budget,
            handled,
            review_failed,
            binding,
            reserved: Spent::default(),
            last_order: None,
            assigned_at: None,
            has_read_history: false,
            profile_failure: None,
            parked: false,
        }
    }

    /// Nothing before the session's first entry.
    pub(super) fn from_state(state: &State, now: Timestamp) -> Option<Self> {
        Some(Self {
            state: state.activity(now),
            queued: state.queue.len(),
            queued_bytes: state.queued_bytes(),
            has_schedules: !state.schedules.is_empty(),
            approvals: state.slots().iter().filter(|slot| matches!(slot.stage, Stage::AwaitingApproval(..))).count(),
            spent: state.spending.spent,
            recent: state
                .spending
                .recent
                .filter(|_| state.lineage().parent().is_some() || state.spending.budget.budget.period.is_some()),
            members: state.team.members().cloned().collect(),
            budget: Some(state.spending.budget.clone()).filter(|set| !set.budget.is_unlimited()),
            handled: state.team.handled,
            review_failed: state.team.has_failed,
            last_order: state.interventions.last_order,
            assigned_at: state.assigned_at(),
            has_read_history: state.has_read_history,
            profile_failure: state.lasting_profile_failure().cloned(),
            parked: state.is_parked(now),
            ..Self::new(state.created.as_ref()?, now)
        })
    }

    pub(super) fn of(row: &SessionRow) -> Result<Self> {
        serde_json::from_str(&row.summary).or_else(|cause| {
            // Every release writes JSON, so only a shape that does not fit can be a newer one's.
            if cause.is_data() {
                row.check_version()?;
            }
            Err(codec::damaged(&row.session, format!("its summary cannot be read ({cause})")))
        })
    }

    /// Whether its turn is parked, or may be waiting for one further down that is.
    pub(super) fn may_be_held_up(&self) -> bool {
        self.parked || self.state == SessionState::Waiting && !self.members.is_empty()
    }

    pub(super) fn to_json(&self) -> String {
        json::to_text(self)
    }

    /// How many messages wait, taking all unread mail for messages.
    pub(super) fn backlog(&self, row: &SessionRow) -> usize {
        self.queued.saturating_add(requests(row))
    }

    /// Whether the queue can take another message, counting each piece of mail on its way there as this many bytes.
    pub(super) fn has_room(&self, limits: &Limits, row: &SessionRow, each: usize) -> bool {
        let mail = requests(row);
        limits.has_room(self.queued.saturating_add(mail), self.queued_bytes.saturating_add(mail.saturating_mul(each)))
    }

    pub(super) fn into_info(self, row: SessionRow) -> SessionInfo {
        let has_mail = requests(&row) > 0;
        let state = match self.state {
            SessionState::Idle | SessionState::Waiting | SessionState::Stopped if has_mail => SessionState::Pending,
            state => seen_from_outside(state, &row),
        };
        let Self { profile, hidden, lineage, binding, updated, .. } = self;
        let hidden = hidden || state == SessionState::Archived;
        let pool = pool::parts(&row.pool).1.map(str::to_owned);
        SessionInfo { session: row.session, profile, lineage, pool, binding, hidden, state, head: row.head, updated }
    }
}

/// A session is running only while a worker has it.
pub(super) fn seen_from_outside(state: SessionState, row: &SessionRow) -> SessionState {
    if state == SessionState::Running && !row.leased { SessionState::Pending } else { state }
}

/// How much mail is pending, apart from that which creates the session.
fn requests(row: &SessionRow) -> usize {
    usize::try_from(row.mail.saturating_sub(u64::from(row.head.0 == 0))).unwrap_or(usize::MAX)
}

//! The ledger: what each request to a model cost. It holds no content, and outlives the sessions that it names.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::ChargeId;
use crate::base::{Error, Result, Tenant, Timestamp};

/// One line of the ledger. Exports hold these, so the JSON form never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// Who pays.
    pub tenant: Tenant,
    /// When the request ended, by the worker's clock.
    pub at: Timestamp,
    /// With the tenant and the time, it tells a repeat from a new charge.
    pub id: ChargeId,
    /// Whose request it was.
    #[serde(flatten)]
    pub labels: Labels,
    /// What it cost.
    #[serde(flatten)]
    pub counts: Counts,
}

impl Charge {
    /// A charge with a random id.
    pub fn new(tenant: Tenant, at: Timestamp, labels: Labels, counts: Counts) -> Self {
        Self { tenant, at, id: ChargeId::random(), labels, counts }
    }

    /// Fails with [`Invalid`](crate::ErrorKind::Invalid) if a label is too long or a count is above
    /// [`Counts::MOST`]. A store calls it before it writes.
    pub fn check(&self) -> Result<()> {
        let refuse = |cause| Err(Error::invalid(format!("a charge of tenant \"{}\" has {cause}", self.tenant)));
        for ((name, label), most) in Labels::NAMES.into_iter().zip(self.labels.to_array()).zip(Labels::MAX_BYTES) {
            if label.len() > most {
                return refuse(format!("a {name} of {} bytes; the limit is {most}", label.len()));
            }
        }
        match Counts::NAMES.into_iter().zip(self.counts.to_array()).find(|(_, count)| *count > Counts::MOST) {
            Some((name, count)) => refuse(format!("{count} {name}; the limit is {}", Counts::MOST)),
            None => Ok(()),
        }
    }
}

/// What charges can be grouped by, beside the tenant. A label that is unknown, or not asked for, is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Labels {
    /// The key of the session at the top of the team, of at most 512 bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub team: String,
    /// The key of the session that made the request, of at most 512 bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub session: String,
    /// The user whose message led to it, in at most 256 bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    /// The model, as `provider:name`, or an embedder's id, in at most 256 bytes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
}

impl Labels {
    /// The names of its fields.
    pub const NAMES: [&str; 4] = ["team", "session", "user", "model"];

    /// The longest allowed of each, in the order of their [names](Self::NAMES).
    pub const MAX_BYTES: [usize; 4] = [512, 512, 256, 256];

    /// Its fields, in the order of their [names](Self::NAMES).
    pub fn to_array(&self) -> [&str; 4] {
        [&self.team, &self.session, &self.user, &self.model]
    }

    /// The opposite of [`to_array`](Self::to_array).
    pub fn from_array([team, session, user, model]: [String; 4]) -> Self {
        Self { team, session, user, model }
    }
}

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Figures that add up. In one charge, none is above [`MOST`](Self::MOST).
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counts {
            /// The names of its fields, for a store's columns.
            pub const NAMES: [&str; 10] = [$(stringify!($name)),*];

            /// Its fields, in the order of their [names](Self::NAMES).
            pub fn to_array(self) -> [u64; 10] {
                [$(self.$name),*]
            }

            /// The opposite of [`to_array`](Self::to_array).
            pub fn from_array([$($name),*]: [u64; 10]) -> Self {
                Self { $($name),* }
            }
        }
    };
}

counts! {
    /// Requests to a model or an embedder.
    requests,
    /// Turns in which a model has replied.
    turns,
    /// All tokens read, cached ones included.
    input_tokens,
    /// All tokens written, reasoning included.
    output_tokens,
    /// The input tokens that came from the server's cache.
    cached_tokens,
    /// The input tokens that the server wrote to its cache.
    cache_write_tokens,
    /// The output tokens spent on reasoning.
    reasoning_tokens,
    /// The cost, in millionths of a US dollar.
    microdollars,
    /// The requests that the cost leaves out, because their model's prices are unknown.
    unpriced_requests,
    /// The requests whose tokens are our estimate, because the server did not count them.
    estimated_requests,
}

impl Counts {
    /// A server that reports more is wrong, and a store's 64-bit sums must not overflow.
    pub const MOST: u64 = 1 << 36;

    /// Tokens read and written.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// It saturates.
impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        let (own, more) = (self.to_array(), other.to_array());
        *self = Self::from_array(std::array::from_fn(|index| own[index].saturating_add(more[index])));
    }
}

/// The request of [`Store::usage`](super::Store::usage).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SumUsage {
    /// Only this tenant's charges. With none, each tenant has totals of its own.
    pub tenant: Option<Tenant>,
    /// Only those at or after this time.
    pub from: Timestamp,
    /// Only those before this time, which is not before `from`.
    pub until: Timestamp,
    /// A total for each team.
    pub by_team: bool,
    /// A total for each session.
    pub by_session: bool,
    /// A total for each user.
    pub by_user: bool,
    /// A total for each model.
    pub by_model: bool,
}

impl SumUsage {
    /// One total of all time for each tenant, or for one.
    pub fn new(tenant: Option<Tenant>) -> Self {
        let (from, until) = (Timestamp::from_unix_millis(i64::MIN), Timestamp::from_unix_millis(i64::MAX));
        Self { tenant, from, until, by_team: false, by_session: false, by_user: false, by_model: false }
    }
}

/// The sum of the charges of one tenant that share their labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// Who pays.
    pub tenant: Tenant,
    /// Those that were asked for.
    #[serde(flatten)]
    pub labels: Labels,
    /// The sum.
    #[serde(flatten)]
    pub counts: Counts,
}

impl Total {
    /// A total with these columns.
    pub fn new(tenant: Tenant, labels: Labels, counts: Counts) -> Self {
        Self { tenant, labels, counts }
    }
}

/// The request of [`Store::charges`](super::Store::charges).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadCharges {
    /// Whose charges.
    pub tenant: Tenant,
    /// Only those after the one with this time and id, which an earlier page gave.
    pub after: Option<(Timestamp, ChargeId)>,
    /// The most to give. Fewer means that there are no more.
    pub limit: usize,
}

impl ReadCharges {
    /// The first page.
    pub fn new(tenant: Tenant, limit: usize) -> Self {
        Self { tenant, after: None, limit }
    }
}

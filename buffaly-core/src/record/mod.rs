//! Everything that is stored, in the form that is stored: entries, mail, and the values inside them.

mod binding;
mod budget;
mod call;
mod context;
mod cron;
pub mod entry;
mod imported;
mod intervention;
mod labels;
pub(crate) mod layers;
mod lineage;
mod mail;
mod message;
mod review;
mod summary;
pub(crate) mod timeline;
pub(crate) mod tool_names;

pub use binding::Binding;
pub(crate) use budget::Recent;
pub use budget::{Budget, Period, Spent};
pub use call::{Decision, Effect};
pub(crate) use call::{Uncertain, UncertainCalls};
pub use context::ContextItem;
pub(crate) use context::render;
pub use cron::Cron;
pub use imported::{LoggedMessage, Role};
pub use intervention::Intervention;
pub(crate) use labels::{LABEL, note, unlabelled, without_notes};
pub use lineage::{Ancestor, Lineage, Relation};
pub(crate) use mail::{Answered, Order, Request};
pub use message::{Answer, Delivery, Message, MessageContext, Receipt};
pub use review::{Finding, Review};
pub use summary::Summary;
pub use timeline::{CallRecord, Timeline};
pub(crate) use tool_names::{ASK_SPECIALIST, FIND_ACTIONS, PLANNING, RUN_ACTION};

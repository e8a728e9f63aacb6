//! What every layer uses: errors, ids, time, text, JSON, limits and secrets.

mod attachment;
mod error;
pub(crate) mod id;
pub(crate) mod json;
mod limits;
pub(crate) mod paths;
pub mod secrets;
mod sync;
pub(crate) mod text;
mod time;

pub use attachment::Attachment;
pub(crate) use error::BoxError;
pub use error::{Error, ErrorKind, Outlook, Result};
pub use id::{CallId, InputId, Seq, SessionId, SessionKey, Tenant, TurnKey};
pub(crate) use id::{check_name, check_word};
pub(crate) use json::{is_default, word};
pub use limits::Limits;
pub use secrets::{Secret, Secrets};
pub(crate) use sync::{catch_panic, lock};
pub(crate) use text::{has_phrase, sentences};
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub, reason = "only `testing` exports it"))]
pub use time::Clock;
pub use time::Timestamp;
pub(crate) use time::UtcOffset;

/// Keeps a trait for the runtime to implement, so that it can gain methods without a break.
pub trait Sealed {}

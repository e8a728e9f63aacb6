//! Conversations from elsewhere, for [`Session::import`](crate::Session::import).
//!
//! The readers come with the `import` feature, which is on by default. Nothing else in this crate uses them.

#[cfg(feature = "import")]
mod read;

#[cfg(feature = "import")]
pub use read::{Conversation, LeftOut, Log, Omission, parse};

pub use crate::record::{LoggedMessage, Role};

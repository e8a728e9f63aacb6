//! Moving and erasing what is stored: export, restore, copy, fork, redaction and purge.

pub(crate) mod copies;
mod copy;
mod folder;
mod fork;
mod purge;
pub(crate) mod redact;
mod rename;
pub(crate) mod restore;
mod tenant;
pub(crate) mod transfer;

pub use copy::{Copied, copy};
pub(crate) use restore::{Purpose, RESTORING};

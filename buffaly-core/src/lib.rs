//! Durable agent sessions that a Rust application embeds.
//!
//! A [`Runtime`] opens named [`Session`]s in a [`Store`](store::Store). Each step of a session is
//! on its [`Timeline`] before anything acts on it, so whatever happens to the process, the session
//! continues as it was left.
//!
//! ```
//! use buffaly_core::store::MemoryStore;
//! use buffaly_core::testing::{ScriptedProvider, Step};
//! use buffaly_core::{Profile, Runtime};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> buffaly_core::Result<()> {
//! let runtime = Runtime::builder(MemoryStore::new())
//!     .provider(ScriptedProvider::new([Step::say("Good morning.")]))
//!     .profile(Profile::new("greeter").model("scripted:any"))
//!     .start()
//!     .await?;
//! let session = runtime.session("Client B", "greeter").await?;
//! assert_eq!(session.send("Hello.").await?.text, "Good morning.");
//! runtime.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! | To plug in | Implement | Ready-made |
//! |---|---|---|
//! | Storage | [`store::Store`] | `buffaly-sqlite`, `buffaly-postgres`, `buffaly-sqlserver`, [`store::MemoryStore`] |
//! | Models | [`model::Provider`] | `buffaly-providers` |
//! | Tools | [`tool::Tool`] | [`tool::FnTool`], `buffaly-tools` |
//! | Summaries | [`compaction::Compactor`] | [`compaction::Handoff`], [`compaction::Digest`] |
//! | Search | [`search::SearchIndex`], [`search::Embedder`] | `buffaly-semdb` |
//! | What comes with a message | [`context::ContextSource`] | `buffaly-semdb`, `buffaly-tools`, `buffaly-actions`, `buffaly-companions` |
//! | Supervision | [`companion::Companion`], [`companion::Critic`] | `buffaly-companions` |
//! | Evidence for recovery | [`Inspector`] | `buffaly-tools` |
//! | Commits to review | [`repository::Repository`] | `buffaly-tools` |
//! | Which calls may run | [`Policy`] | [`Rules`] |
//! | Code around requests and calls | [`Hook`] | |
//! | Streamed text across processes | [`Relay`] | |
//! | Tenants' keys | [`Credentials`] | |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod attachment;
mod binding;
mod budget;
mod builtin;
pub mod chat_log;
pub mod compaction;
pub mod companion;
pub mod context;
mod credentials;
mod cron;
pub mod entry;
mod error;
mod event;
mod hook;
mod id;
mod inspector;
mod intervention;
mod json;
pub mod layers;
mod limits;
mod machine;
mod message;
pub mod model;
mod policy;
mod profile;
mod recovery;
mod replies;
pub mod repository;
mod runtime;
mod scope;
pub mod search;
pub mod secrets;
mod session;
mod status;
pub mod store;
mod sync;
mod team;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod time;
mod timeline;
pub mod tool;
mod transcript;
mod typed;

pub use async_trait::async_trait;
pub use attachment::Attachment;
pub use binding::Binding;
pub use budget::{Budget, Spent};
pub use builtin::Builtin;
pub use credentials::{CredentialRequest, Credentials, Secret};
pub use cron::Cron;
pub use entry::Failure;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Events, Packets, Relay};
pub use hook::{Hook, NextModel, NextTool};
pub use id::{CallId, InputId, Seq, SessionId, SessionKey, Tenant, TurnKey};
pub use inspector::{CommitQuery, Inspection, Inspector, Topic};
pub use intervention::Intervention;
pub use limits::Limits;
pub use message::{Answer, Delivery, Message, MessageContext, Receipt};
pub use policy::{Decision, Policy, Rules, Ruling};
pub use profile::Profile;
pub use recovery::{Recovery, Section};
pub use runtime::{Listing, Runtime, RuntimeBuilder, Serve};
pub use scope::Scope;
use sealed::Sealed;
pub use secrets::Secrets;
pub use session::Session;
pub use status::{ContextStatus, SessionInfo, SessionState, Status, TurnStatus, WaitingCall};
pub use team::{Ancestor, BudgetStatus, ChildStatus, CompanionStatus, Lineage, Relation, ScheduleStatus};
pub use time::Timestamp;
pub use timeline::{CallRecord, Timeline};

mod sealed {
    /// Keeps a trait for the runtime to implement, so that it can gain methods without a break.
    pub trait Sealed {}
}

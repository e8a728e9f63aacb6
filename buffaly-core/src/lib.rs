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
//! | Streamed text across processes | [`Relay`] | `buffaly-postgres`, [`LocalRelay`] |
//! | Tenants' keys | [`Credentials`] | |

#![cfg_attr(docsrs, feature(doc_cfg))]

// The layers, from the bottom up. Each imports only from those before it, which `scripts/layers.py` checks.
mod base;

mod storage;

pub mod model;

mod record;

mod plugin;

mod builtin;

mod replies;

mod machine;

mod runtime;

pub mod chat_log;
#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use base::{
    Attachment, CallId, Error, ErrorKind, InputId, Limits, Outlook, Result, Secret, Secrets, Seq, SessionId,
    SessionKey, Tenant, Timestamp, TurnKey, secrets,
};
pub use plugin::{
    BudgetStatus, Builtin, ChildStatus, CommitQuery, CompanionStatus, ContextStatus, CredentialRequest, Credentials,
    Hook, Inspection, Inspector, NextModel, NextTool, Policy, Profile, Recovery, Retry, Rules, Ruling, ScheduleStatus,
    Scope, Section, SessionInfo, SessionState, Status, Topic, TurnStatus, WaitingCall, compaction, companion, context,
    count_usage, layers, repository, search, tool,
};
pub use record::{
    Ancestor, Answer, Binding, Budget, CallRecord, Cron, Decision, Delivery, Intervention, Lineage, Message,
    MessageContext, Period, Receipt, Relation, Spent, StandingApproval, Timeline, entry, entry::Failure,
};
pub use runtime::{
    Listing, Runtime, RuntimeBuilder, Serve, Session, UsageReport, chat, event,
    event::{Event, Events, LocalRelay, Packets, Relay},
    replay,
};

pub mod store {
    //! Where sessions are kept: the [`Store`] trait and its requests.
    //!
    //! A store decides nothing and knows no agent concept. For each session it keeps a row, an
    //! append-only list of [`Record`]s, an inbox of [`Mail`], and named values. The source of
    //! [`MemoryStore`] is a whole store in one short file.
    //!
    //! To test a store, enable the `testing` feature and call `store_conformance!`.

    pub use crate::{
        runtime::{Copied, Listed, StoreReader, copy},
        storage::*,
    };
}

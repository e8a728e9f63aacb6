//! A session as people see it, for any front end: a transcript in pages, and a stream of its changes.
//!
//! Both have messages, replies and calls. They leave out instructions, contexts, signatures and rejected attempts.
//!
//! ```
//! use buffaly_core::chat::{End, Update};
//! use buffaly_core::{Result, Session, model::Delta};
//!
//! async fn ask(session: &dyn Session, question: &str) -> Result<()> {
//!     let receipt = session.submit(question).await?;
//!     let mut updates = session.follow(&receipt).await?;
//!     while let Some(update) = updates.next().await {
//!         match update? {
//!             Update::Delta { delta: Delta::Text(text), .. } => print!("{text}"),
//!             Update::Discard => println!("\n(starting again)"),
//!             Update::End(End::Waiting { calls }) => println!("{} needs approval", calls[0].tool),
//!             _ => {}
//!         }
//!     }
//!     Ok(())
//! }
//! ```

mod draft;
mod follower;
mod item;
mod projection;
mod transcript;
mod update;

pub(crate) use follower::{follow, subscribe};
pub use item::{Call, CallState, Content, End, Item};
pub use transcript::Page;
pub(crate) use transcript::{page, users_message};
pub use update::{Queued, Update, Updates};

//! Puts a Buffaly runtime behind a chat page: an axum [`Router`](axum::Router) that speaks the AI SDK's UI message
//! stream, AG-UI 1.0, and plain JSON with server-sent events.
//!
//! ```
//! use axum::{Router, http::request::Parts};
//! use buffaly_http::{Access, Api, ApiError};
//!
//! # async fn signed_in_user(_: &Parts) -> Result<String, ApiError> { Err(ApiError::unauthorized("sign in")) }
//! # fn app(runtime: buffaly_core::Runtime) -> Router {
//! let api = Api::new(runtime, "support", |request| async move {
//!     let user = signed_in_user(&request).await?;
//!     Access::user("acme", user)
//! });
//! Router::new().nest("/api", api.into_router())
//! # }
//! ```
//!
//! The router keeps no state of its own, so a client may reload, or move to another server, at any time. A client that
//! disconnects does not end the turn. `GET /openapi.json` describes every route.
//!
//! | Feature | Adds |
//! |---|---|
//! | `search` | `Api::search`, and the route `/search` |
//! | `console` | `Console`: a page for operators, and a server for it |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod access;
mod ag_ui;
mod ai_sdk;
mod api;
mod caller;
mod calls;
mod censor;
#[cfg(feature = "console")]
mod console;
mod error;
mod extract;
mod limits;
mod openapi;
mod plain;
mod sse;

pub use access::{Access, Permission};
pub use api::Api;
#[cfg(feature = "console")]
pub use console::Console;
pub use error::ApiError;
pub use limits::Limits;

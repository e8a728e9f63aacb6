//! How requests reach a server: the [`Transport`] trait, and [`Http`], which providers use by default.
//!
//! A host can send requests its own way, or wrap [`Http`] to sign or observe them:
//!
//! ```
//! use buffaly_core::{Result, async_trait};
//! use buffaly_providers::transport::{Body, Bytes, Http, Request, Response, Transport};
//!
//! struct Logged(Http);
//!
//! #[async_trait]
//! impl Transport for Logged {
//!     async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>> {
//!         println!("{} {}", request.method(), request.uri().path());
//!         self.0.send(request).await
//!     }
//! }
//! ```

mod client;

use std::pin::Pin;

use buffaly_core::{Result, async_trait};
#[doc(no_inline)]
pub use bytes::Bytes;
pub use client::Http;
use futures::Stream;
#[doc(no_inline)]
pub use http::{Request, Response};

/// The body of a response, in pieces of any size. An error means that it broke off.
pub type Body = Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>;

/// Carries one HTTP request.
///
/// # Contract
///
/// - A response of any status is a success. Give it as soon as its head has arrived.
/// - An error means that no response began. Its kind decides whether the runtime retries, so a
///   network failure should be [`Unavailable`](buffaly_core::ErrorKind::Unavailable).
/// - Follow no redirect, and keep the address out of errors: it may hold a password or a key.
/// - The provider sets the deadlines, and cancels by dropping the future or the body.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Transport: Send + Sync + 'static {
    /// Sends the request, whose address is absolute.
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>>;
}

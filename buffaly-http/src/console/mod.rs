//! A page on which operators talk to agents, watch them and rein them in, and a server for it.

mod guard;
mod markdown;
mod server;

use std::{
    future::{Ready, ready},
    sync::Arc,
};

use axum::{
    Json, Router,
    http::{StatusCode, Uri, header::CONTENT_TYPE, request::Parts},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
};
use buffaly_core::{Error, ErrorKind};
use guard::Guard;
use include_dir::{Dir, include_dir};
pub(crate) use markdown::markdown_of;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{Access, Api, ApiError, openapi::Routes};

/// The page's files. They hold no data, so they need no token.
static PAGE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/console/page");

/// A server that has the console at `/` and an [`Api`] at `/api`, for whoever holds its token.
///
/// ```no_run
/// use buffaly_http::{Access, Api, Console};
///
/// # async fn demo(runtime: buffaly_core::Runtime) -> Result<(), Box<dyn std::error::Error>> {
/// let console = Console::bind("127.0.0.1:7878", None, None).await?;
/// let api = Api::new(runtime, "support", console.admit(Access::operator("default", "console")?));
/// println!("Open {}", console.link());
/// console.serve(api, std::future::pending()).await;
/// # Ok(())
/// # }
/// ```
#[derive(derive_more::Debug)]
#[debug("Console({:?})", self.listener)]
pub struct Console {
    listener: TcpListener,
    guard: Guard,
    suggestions: Vec<String>,
}

impl Console {
    /// Listens on an address such as `127.0.0.1:7878`.
    ///
    /// `origin` is the URL that people open, which an address beyond loopback needs. The token is a new random one unless
    /// it is given, as 20 or more ASCII letters, digits, `-` and `_`.
    pub async fn bind(address: &str, origin: Option<&str>, token: Option<&str>) -> buffaly_core::Result<Self> {
        let unusable = |cause| Error::new(ErrorKind::Invalid, format!("cannot listen on {address}")).because(cause);
        let listener = TcpListener::bind(address).await.map_err(unusable)?;
        let guard = Guard::new(listener.local_addr().map_err(unusable)?, origin, token)
            .map_err(|fault| Error::new(ErrorKind::Invalid, fault))?;
        Ok(Self { listener, guard, suggestions: Vec::new() })
    }

    /// Adds messages that the page offers in an empty session.
    #[must_use]
    pub fn suggesting(mut self, messages: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.suggestions.extend(messages.into_iter().map(Into::into));
        self
    }

    /// The address to open, with the token in its fragment, which a browser sends to no server.
    pub fn link(&self) -> String {
        self.guard.link()
    }

    /// The function for [`Api::new`] that gives this access to requests which have the token as a bearer.
    pub fn admit(&self, access: Access) -> impl Fn(Parts) -> Ready<Result<Access, ApiError>> + use<> {
        let guard = self.guard.clone();
        move |request| ready(guard.check_token(&request).map(|()| access.clone()))
    }

    /// Serves until `shutdown` ends and the open requests have too. Streams end only with the runtime, so have
    /// `shutdown` shut that down.
    pub async fn serve(self, api: Api, shutdown: impl Future<Output = ()>) {
        let limits = api.limits.clone();
        let (mut routes, settings) = (Routes::default(), Arc::new(json!({"suggestions": self.suggestions})));
        routes.get("/console", Json(settings), "Gives the console's settings").gives::<Value>();
        let app = Router::new()
            .nest("/api", api.with_routes(routes))
            .fallback(file)
            .layer(from_fn_with_state(self.guard, guard::origin));
        server::serve(self.listener, app, &limits, shutdown).await;
    }
}

async fn file(uri: Uri) -> Response {
    let name = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    match PAGE.get_file(name) {
        Some(file) => ([(CONTENT_TYPE, kind)], file.contents()).into_response(),
        None => ApiError::new(StatusCode::NOT_FOUND, "there is no such page").into_response(),
    }
}

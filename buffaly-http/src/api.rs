//! Putting the router together, behind the one gate that every request passes.

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use buffaly_core::Runtime;
use futures::future::BoxFuture;

use crate::{
    access::{Access, Permission},
    ag_ui, ai_sdk,
    caller::Caller,
    error::{ApiError, Result},
    limits::{Limits, Places},
    openapi::Routes,
    plain,
};

type Authorize = dyn Fn(Parts) -> BoxFuture<'static, Result<Access>> + Send + Sync;

/// The settings of a router.
#[derive(derive_more::Debug)]
#[debug("Api {{ profile: {:?}, .. }}", self.profile)]
#[must_use = "nothing is served until `into_router` is called"]
pub struct Api {
    pub(crate) runtime: Runtime,
    pub(crate) profile: String,
    pub(crate) limits: Limits,
    #[cfg(feature = "search")]
    pub(crate) semdb: Option<buffaly_semdb::SemDb>,
    authorize: Box<Authorize>,
    places: Places,
}

impl Api {
    /// Serves the sessions of a runtime, and creates new ones with this profile.
    ///
    /// `authorize` is asked about every request, before its body is read. It gets the method, address, headers and
    /// extensions, and so whatever your own middleware has found out.
    pub fn new<F, Fut>(runtime: Runtime, profile: impl Into<String>, authorize: F) -> Self
    where
        F: Fn(Parts) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Access>> + Send + 'static,
    {
        Self {
            runtime,
            profile: profile.into(),
            limits: Limits::default(),
            #[cfg(feature = "search")]
            semdb: None,
            authorize: Box::new(move |request| Box::pin(authorize(request))),
            places: Places::default(),
        }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Lets callers search the sessions within their reach.
    #[cfg(feature = "search")]
    pub fn search(self, semdb: buffaly_semdb::SemDb) -> Self {
        Self { semdb: Some(semdb), ..self }
    }

    /// The router, to nest in an application. Its streams end when the runtime shuts down, so do that before you wait
    /// for the server's connections to close.
    pub fn into_router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        self.with_routes(Routes::default()).with_state(())
    }

    pub(crate) fn with_routes(self, mut routes: Routes) -> Router {
        ai_sdk::add_to(&mut routes);
        ag_ui::add_to(&mut routes);
        plain::add_to(&mut routes);
        let refusal = |status, message| move || async move { ApiError::new(status, message) };
        routes
            .into_router()
            .fallback(refusal(StatusCode::NOT_FOUND, "there is no such route; openapi.json lists them"))
            .method_not_allowed_fallback(refusal(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method"))
            .layer(DefaultBodyLimit::max(self.limits.body_bytes))
            .layer(from_fn_with_state(Arc::new(self), gate))
    }
}

async fn gate(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let mut response = admit(api, request, next).await.unwrap_or_else(IntoResponse::into_response);
    let headers = [(header::CACHE_CONTROL, "no-store, no-transform"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn admit(api: Arc<Api>, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    refuse_forgery(&parts)?;
    let access = (api.authorize)(parts.clone()).await?;
    let (place, is_operator) = (api.places.take(&access, &api.limits)?, access.may(Permission::Operate));
    parts.extensions.insert(Caller::new(api, access, place));
    let response = next.run(Request::from_parts(parts, body)).await;
    Ok(response.extensions().get::<ApiError>().filter(|_| is_operator).map(ApiError::in_full).unwrap_or(response))
}

/// Any site can have its visitor's browser post a form here, with the visitor's cookies. JSON needs the host's consent,
/// through CORS.
fn refuse_forgery(request: &Parts) -> Result<()> {
    let text = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    let is_json = text("content-type").is_some_and(|kind| kind.starts_with("application/json"));
    let is_foreign = match text("sec-fetch-site") {
        Some(site) => site != "same-origin",
        None => text("origin").is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != text("host")),
    };
    if request.method == Method::POST && is_foreign && !is_json {
        return Err(ApiError::forbidden("a request from another site must have Content-Type: application/json"));
    }
    Ok(())
}

//! Plain JSON and server-sent events. A key is any text, even `..`, so `?session=` names a session and no path does.

mod actions;
mod reading;
#[cfg(feature = "search")]
mod search;
mod streams;

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use buffaly_core::Session;
pub(crate) use reading::Paging;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    caller::Caller,
    error::{ApiError, Result},
    extract::Query,
    openapi::Routes,
};

pub(crate) fn add_to(routes: &mut Routes) {
    reading::add_to(routes);
    streams::add_to(routes);
    actions::add_to(routes);
    #[cfg(feature = "search")]
    search::add_to(routes);
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    /// The session: a chat's id for a user, and the whole key for an operator.
    session: String,
}

/// The caller, and the session that `?session=` names.
struct Named(Caller, Arc<dyn Session>);

impl FromRequestParts<()> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, (): &()) -> Result<Self> {
        let caller = Caller::from_request_parts(request, &()).await?;
        let Query(Name { session }) = Query::from_request_parts(request, &()).await?;
        let session = caller.find(&session).await?;
        Ok(Self(caller, session))
    }
}

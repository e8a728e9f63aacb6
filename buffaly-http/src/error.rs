//! Errors as typed JSON, and what an end user may read of them.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use buffaly_core::{Error, ErrorKind};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// A refusal or a failure. As a response it is `{"error": {"kind": …, "message": …}}`, with the status that fits.
///
/// The runtime's [`Error`] converts to one. If that is the server's fault, only operators and the log get its message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) kind: &'static str,
    message: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorBody<'a> {
    error: ErrorFields<'a>,
}

#[derive(Serialize, JsonSchema)]
struct ErrorFields<'a> {
    /// What went wrong, for code to act on.
    kind: &'a str,
    /// The same for a person.
    message: &'a str,
}

impl ApiError {
    /// 401: the request does not show who makes it.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    /// 403: whoever makes it may not.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = match status.as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            405 => "method_not_allowed",
            408 => "timeout",
            409 => "conflict",
            413 => "too_large",
            429 => "too_many",
            503 => "unavailable",
            500.. => "internal",
            _ => "invalid",
        };
        Self { status, kind, message: message.into() }
    }

    /// The response with the whole message.
    pub(crate) fn in_full(&self) -> Response {
        self.saying(&self.message)
    }

    fn saying(&self, message: &str) -> Response {
        let mut response =
            (self.status, Json(ErrorBody { error: ErrorFields { kind: self.kind, message } })).into_response();
        let header = match self.status.as_u16() {
            401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
            429 | 503 => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::QueueFull => StatusCode::TOO_MANY_REQUESTS,
            kind if kind.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if !self.status.is_server_error() {
            return self.in_full();
        }
        tracing::warn!(error = self.message, "a request failed");
        let mut response = self.saying(match self.status {
            StatusCode::SERVICE_UNAVAILABLE => "the server cannot do this now; try again",
            _ => "the server failed; its log has the cause",
        });
        // Once it is known that an operator asks, this takes the response's place.
        response.extensions_mut().insert(self);
        response
    }
}

/// What an end user reads of a failed turn. The failure's own message may name servers, models, files and limits.
pub(crate) fn public_message(kind: ErrorKind) -> &'static str {
    match kind {
        _ if kind.is_transient() => "The agent is not available now. Try again in a moment.",
        ErrorKind::Withdrawn => "The message was withdrawn.",
        ErrorKind::Halted => "This conversation is on hold. The message is kept, and is answered when it is resumed.",
        ErrorKind::OverBudget => "This conversation has used up its budget.",
        ErrorKind::ContextOverflow => "The message is too long for the agent.",
        ErrorKind::AnswerCutOff => "The answer was cut off.",
        _ => "The agent could not finish its answer.",
    }
}

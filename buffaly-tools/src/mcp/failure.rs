//! Puts what went wrong into words, and tells whether a call may have had its effect.

use buffaly_core::{Error, ErrorKind, tool::ToolError};
use rmcp::{
    ErrorData, ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use super::{
    McpServer,
    server::Endpoint,
    transport::{http, wire},
};

pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    /// It may hold secrets, and whatever the server said.
    reason: String,
    /// For the host, if this happens at the start.
    advice: &'static str,
    /// Whether the request certainly did nothing.
    refused: bool,
}

impl Failure {
    pub(super) fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), advice: "", refused: false }
    }

    pub(super) fn advise(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    fn refused(self) -> Self {
        Self { refused: true, ..self }
    }

    pub(super) fn malformed() -> Self {
        Self::new(ErrorKind::Protocol, "its answer is malformed, or needs a part of MCP that is not supported")
    }

    fn disconnected() -> Self {
        Self::new(ErrorKind::Unavailable, "it ended the connection")
    }

    pub(super) fn at_start(self, server: &McpServer, last_words: &str) -> Error {
        let (what, usual_advice) = match &server.endpoint {
            Endpoint::Command(_) => ("did not start".into(), "Check its command, arguments and environment."),
            Endpoint::Url(url) => (
                format!("at {} cannot be used", http::origin(url)),
                if http::looks_like_legacy_sse(url) {
                    "The address looks like the legacy SSE transport, which is not supported; use the server's \
                     streamable HTTP address, which often ends in /mcp."
                } else {
                    "Check its address, and that it is running."
                },
            ),
        };
        let advice = self.sign_in(server).unwrap_or(if self.advice.is_empty() { usual_advice } else { self.advice });
        server.error(self.kind, format!("{what}: {}. {advice}{last_words}", self.shown(server)))
    }

    pub(super) fn in_call(self, server: &McpServer) -> ToolError {
        let reason = self.shown(server);
        let predicate = if self.refused {
            let advice = self.sign_in(server).map(|advice| format!(" {advice}")).unwrap_or_default();
            format!("did not take the call: {reason}.{advice}")
        } else {
            format!("gave no result: {reason}. The outcome is unknown; check what happened before you repeat the call.")
        };
        let message = server.error(self.kind, predicate).to_string();
        if self.refused { ToolError::new(message) } else { ToolError::uncertain(message) }
    }

    fn sign_in(&self, server: &McpServer) -> Option<&'static str> {
        (self.kind == ErrorKind::Unauthorized && server.signs_in()).then_some("Sign in to it.")
    }

    fn shown(&self, server: &McpServer) -> String {
        server.secrets.excerpt(self.reason.trim_end().trim_end_matches('.'))
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::ConnectionClosed(_) => Self::disconnected(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::JsonRpcError(error) => error.into(),
            other => Self::new(ErrorKind::Protocol, format!("its handshake is invalid: {other}")),
        }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportClosed => Self::disconnected(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::McpError(error) => error.into(),
            ServiceError::UnexpectedResponse => Self::malformed(),
            other => Self::new(ErrorKind::Protocol, other.to_string()),
        }
    }
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        if error.code == wire::UNREADABLE {
            return Self::new(ErrorKind::Protocol, error.message);
        }
        let refusals = [
            ErrorCode::RESOURCE_NOT_FOUND,
            ErrorCode::INVALID_REQUEST,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::INVALID_PARAMS,
        ];
        let reason = format!("it answered with error {}: {}", error.code.0, error.message);
        Self { refused: refusals.contains(&error.code), ..Self::new(ErrorKind::Protocol, reason) }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(error: DynamicTransportError) -> Self {
        let unauthorized = || {
            Self::new(ErrorKind::Unauthorized, "it wants credentials, or refused those that were sent")
                .advise("Give it a valid key in a header, usually Authorization.")
                .refused()
        };
        // The only other transport is a pipe.
        let Ok(error) = error.error.downcast::<StreamableHttpError<reqwest::Error>>() else {
            return Self::disconnected();
        };
        match *error {
            StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => unauthorized(),
            StreamableHttpError::HttpStatus(error) if error.status == 429 => {
                Self::new(ErrorKind::RateLimited, "it asked for fewer requests").advise("Try again later.").refused()
            }
            StreamableHttpError::HttpStatus(error) => {
                Self::new(ErrorKind::Unavailable, format!("it answered with HTTP {}", error.status))
            }
            // Its token could not be had.
            StreamableHttpError::Io(error) => Self::new(ErrorKind::Unavailable, error.to_string()).refused(),
            StreamableHttpError::Client(error) => {
                let refused = error.is_connect();
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                let cause = causes.last().map(ToString::to_string).unwrap_or_default();
                Self { refused, ..Self::new(ErrorKind::Unavailable, format!("the connection failed: {cause}")) }
            }
            other => Self::new(ErrorKind::Protocol, other.to_string()),
        }
    }
}

//! The HTTP requests of rmcp's transport. They are made here so that every answer is [read](wire) and reaches its
//! request, and so that no error shows an address.

use std::{collections::HashMap, sync::Arc};

use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE},
};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            AuthRequiredError, HttpStatusError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};

use super::{events, frame::Frame, wire};

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<reqwest::Error>;

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";

#[derive(Clone)]
pub(in crate::mcp) struct Exchange {
    pub(super) client: Client,
    #[cfg(feature = "mcp-oauth")]
    pub(super) account: Option<Arc<crate::mcp::oauth::Account>>,
}

impl Exchange {
    fn request(&self, method: Method, uri: &str, headers: Headers) -> RequestBuilder {
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        self.client.request(method, uri).headers(headers.into_iter().chain([(ACCEPT, accepted)]).collect())
    }

    async fn send_signed(&self, request: RequestBuilder) -> Result<Response, Error> {
        #[cfg(feature = "mcp-oauth")]
        if let Some(account) = &self.account {
            let unsent = |error| Error::Io(std::io::Error::other(error));
            let send = async |request: RequestBuilder, token: Option<&buffaly_core::Secret>| {
                let request = token.iter().fold(request, |request, token| request.bearer_auth(token.expose()));
                request.send().await.map_err(without_url)
            };
            let (token, again) = (account.token().await.map_err(unsent)?, request.try_clone());
            let mut response = send(request, token.as_ref()).await?;
            // The server has turned it away, so it is safe to send again.
            if let (StatusCode::UNAUTHORIZED, Some(spent), Some(again)) = (response.status(), token, again)
                && let Some(token) = account.renew(spent).await.map_err(unsent)?
            {
                response = send(again, Some(&token)).await?;
            }
            if let Some(challenge) = challenge(&response) {
                account.note_challenge(&challenge).await.map_err(unsent)?;
            }
            return Ok(response);
        }
        request.send().await.map_err(without_url)
    }

    /// Fails on the statuses that mean the same for every request.
    async fn send(&self, request: RequestBuilder, session: Option<Arc<str>>) -> Result<Response, Error> {
        let request = session.iter().fold(request, |request, session| request.header(SESSION, &**session));
        let response = self.send_signed(request).await?;
        if let Some(challenge) = challenge(&response) {
            return Err(Error::AuthRequired(AuthRequiredError::new(challenge)));
        }
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            StatusCode::TOO_MANY_REQUESTS => Err(status_error(response.status())),
            _ => Ok(response),
        }
    }
}

impl StreamableHttpClient for Exchange {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let mut response = self.send(self.request(Method::POST, &uri, headers).json(&message), session).await?;
        let (status, kind, session) = (response.status(), media_type(&response), header(&response, SESSION));
        let id = match message {
            JsonRpcMessage::Request(request) => Some(request.id),
            _ if status.is_success() => return Ok(StreamableHttpPostResponse::Accepted),
            _ => None,
        };
        if status == StatusCode::ACCEPTED {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if status.is_success() && kind == EVENTS {
            return Ok(StreamableHttpPostResponse::Sse(events::read(response, id), session));
        }
        let mut body = Frame::default();
        while !body.is_cut
            && let Some(chunk) = response.chunk().await.map_err(without_url)?
        {
            body.push(&chunk);
        }
        // The response answers this request, whatever id it has. A server that turns one away unread knows none.
        let answer = wire::read(&body).into_iter().find_map(|message| match message {
            JsonRpcMessage::Error(fault) if status.is_success() || fault.error.code != wire::UNREADABLE => {
                Some(JsonRpcMessage::error(fault.error, id.clone()))
            }
            JsonRpcMessage::Response(answer) if status.is_success() => {
                Some(JsonRpcMessage::response(answer.result, id.clone()?))
            }
            _ => None,
        });
        let text = String::from_utf8_lossy(&body.bytes);
        let unexpected = |text: String| Err(Error::UnexpectedServerResponse(text.into()));
        match answer {
            Some(answer) => Ok(StreamableHttpPostResponse::Json(answer, session)),
            None if status.is_server_error() => Err(status_error(status)),
            None if body.is_cut => unexpected(wire::too_long()),
            None if status.is_success() => unexpected(format!("no answer is in its {kind:?}: {text}")),
            None => unexpected(format!("HTTP {status}: {text}")),
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let request = self.request(Method::GET, &uri, headers);
        let request = last_event.iter().fold(request, |request, id| request.header("last-event-id", id));
        let response = self.send(request, session).await?;
        match response.status() {
            StatusCode::METHOD_NOT_ALLOWED => Err(Error::ServerDoesNotSupportSse),
            status if !status.is_success() => Err(status_error(status)),
            _ if media_type(&response) == EVENTS => Ok(events::read(response, None)),
            _ => Err(Error::UnexpectedContentType(Some(media_type(&response)))),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &uri, headers), Some(session)).await.map(drop)
    }
}

fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// What a server that refuses our credentials says it wants.
fn challenge(response: &Response) -> Option<String> {
    let is_refusal = matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    is_refusal.then(|| header(response, WWW_AUTHENTICATE.as_str()).unwrap_or_default())
}

fn media_type(response: &Response) -> String {
    let value = header(response, CONTENT_TYPE.as_str()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn status_error(status: StatusCode) -> Error {
    HttpStatusError::new(status.as_u16(), None).into()
}

/// rmcp logs these errors, and an address may hold a key.
fn without_url(error: reqwest::Error) -> Error {
    Error::Client(error.without_url())
}

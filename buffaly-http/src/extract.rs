//! Reading requests, with typed errors and within the limits.

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header::CONTENT_LENGTH, request::Parts},
};
use buffaly_core::{Attachment, Message};
use data_url::DataUrl;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{
    caller::Caller,
    error::{ApiError, Result},
};

/// A JSON body.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<()> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, (): &()) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let limits = Caller::from_request_parts(&mut parts, &()).await?.api.limits.clone();
        let too_large = || {
            ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over the limit of {} bytes; it needs no earlier messages", limits.body_bytes),
            )
        };
        let declared = parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if declared > Some(limits.body_bytes as u64) {
            return Err(too_large());
        }
        let read = axum::Json::from_request(Request::from_parts(parts, body), &());
        match tokio::time::timeout(limits.client_timeout, read).await {
            Ok(Ok(axum::Json(body))) => Ok(Self(body)),
            Ok(Err(fault)) if fault.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
            Ok(Err(fault)) => Err(ApiError::new(fault.status(), fault.body_text())),
            Err(_) => {
                let message = format!("the body did not arrive within {:?}", limits.client_timeout);
                Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message))
            }
        }
    }
}

/// The parameters of the query.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequestParts<()> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, (): &()) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&request.uri);
        query.map(|query| Self(query.0)).map_err(|fault| ApiError::invalid(fault.body_text()))
    }
}

/// The one parameter of the path.
pub(crate) struct Path(pub(crate) String);

impl FromRequestParts<()> for Path {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, (): &()) -> Result<Self> {
        // The host may nest the router under parameters of its own, which come first.
        let all = axum::extract::Path::<Vec<String>>::from_request_parts(request, &()).await;
        Ok(Self(all.map_err(|fault| ApiError::invalid(fault.body_text()))?.0.pop().unwrap_or_default()))
    }
}

/// One of the messages that a client sends. The others are its copy of the history, and are never decoded.
pub(crate) fn decode<T: DeserializeOwned>(message: &RawValue) -> Result<T> {
    let fault = |cause| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("a message cannot be read: {cause}"));
    serde_json::from_str(message.get()).map_err(fault)
}

/// A file that comes inside a request. The server fetches no address for a client.
pub(crate) fn attachment(url: &str, name: Option<&str>) -> Result<Attachment> {
    let url =
        DataUrl::process(url).map_err(|_| ApiError::invalid("a file must be sent as a data: URL, not as a link"))?;
    let (data, _) = url.decode_to_vec().map_err(|_| ApiError::invalid("a file's data is not valid Base64"))?;
    Ok(name.into_iter().fold(Attachment::new(data)?, Attachment::named))
}

/// What a user has typed and attached.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Written {
    pub(crate) text: String,
    pub(crate) attachments: Vec<Attachment>,
}

impl Written {
    /// Chat pages let a file be sent without a word, and a message needs text.
    pub(crate) fn new(texts: &[String], attachments: Vec<Attachment>) -> Self {
        let text = texts.join("\n\n");
        let is_wordless = text.trim().is_empty() && !attachments.is_empty();
        Self { text: if is_wordless { "(attached)".to_owned() } else { text }, attachments }
    }

    pub(crate) fn into_message(self) -> Message {
        self.attachments.into_iter().fold(Message::new(self.text), Message::attach)
    }
}

pub(crate) fn data_url(attachment: &Attachment) -> String {
    format!("data:{};base64,{}", attachment.media_type(), attachment.base64())
}

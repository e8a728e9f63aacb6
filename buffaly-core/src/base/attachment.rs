//! Images and documents in messages and tool results.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::{Error, Result, text};

/// An image or a PDF for a model to look at. Cloning it does not copy the data.
///
/// It displays as its name, type and size, which the model reads where it is not shown the attachment itself.
#[derive(
    Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display, derive_more::Debug, schemars::JsonSchema,
)]
#[display("{} ({}, {} bytes)", self.name().unwrap_or("an attachment"), self.media_type, self.size())]
#[debug("{}", self)]
pub struct Attachment {
    media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    base64: Arc<str>,
}

impl Attachment {
    /// The most that the attachments of one message or result may take together, in bytes.
    pub const MAX_BYTES: usize = 10 << 20;
    /// The most attachments of one message or result.
    pub const MAX_COUNT: usize = 20;

    /// Takes a PNG, JPEG, GIF, WebP or PDF file, which it tells apart by their content.
    pub fn new(data: impl AsRef<[u8]>) -> Result<Self> {
        let data = data.as_ref();
        let media_type = match data {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
            _ => return Err(Error::invalid("the attachment is not a PNG, JPEG, GIF, WebP or PDF file")),
        };
        check_size(data.len())?;
        Ok(Self { media_type: media_type.to_owned(), name: None, base64: BASE64_STANDARD.encode(data).into() })
    }

    /// Gives it a file name, which some protocols show to the model.
    #[must_use]
    pub fn named(mut self, name: impl AsRef<str>) -> Self {
        self.name = Some(text::head(name.as_ref(), 255).to_owned());
        self
    }

    /// Its type, such as `image/png` or `application/pdf`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// Whether it is an image.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Its file name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its data in standard Base64, as every protocol sends it.
    pub fn base64(&self) -> &str {
        &self.base64
    }

    /// Its data.
    pub fn data(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&*self.base64).unwrap_or_default()
    }

    /// The size of its data, in bytes.
    pub fn size(&self) -> usize {
        self.base64.trim_end_matches('=').len() * 3 / 4
    }

    pub(crate) fn check_all(attachments: &[Self]) -> Result<()> {
        if attachments.len() > Self::MAX_COUNT {
            return Err(Error::invalid(format!(
                "there are {} attachments; the limit is {}",
                attachments.len(),
                Self::MAX_COUNT
            )));
        }
        check_size(attachments.iter().map(Self::size).sum())
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > Attachment::MAX_BYTES {
        return Err(Error::invalid(format!(
            "the attached data has {bytes} bytes; the limit is {}",
            Attachment::MAX_BYTES
        )));
    }
    Ok(())
}

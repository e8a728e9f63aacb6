//! Models that are bought through a cloud, and what their sign-ins share.

#[cfg(feature = "azure")]
pub(crate) mod azure;
#[cfg(feature = "bedrock")]
pub(crate) mod bedrock;
#[cfg(any(feature = "azure", feature = "bedrock"))]
mod courier;
mod renewed;
#[cfg(feature = "vertex")]
pub(crate) mod vertex;

/// Whether a region's name can be part of a host's name, and nothing more.
#[cfg(any(feature = "bedrock", feature = "vertex"))]
fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

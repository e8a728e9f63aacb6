//! Google's application default credentials.

use std::sync::Arc;

use buffaly_core::{Error, ErrorKind, Result, Secret, async_trait};
use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::header::{AUTHORIZATION, HeaderMap};

use crate::cloud::renewed::{Renewed, failure};
use crate::net::cryptography;
use crate::server::Identity;
use crate::transport::{Bytes, Request, Transport};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The crate renews its own token, with a client of its own, and gives up for good after a refusal.
#[derive(Default)]
pub(super) struct Google(Renewed<Credentials>);

#[async_trait]
impl Identity for Google {
    async fn authorize(&self, request: &mut Request<Bytes>, _: &Arc<dyn Transport>) -> Result<Vec<Secret>> {
        let load = async {
            // The crate panics without a default. This fails only if there is one.
            let _ = Arc::unwrap_or_clone(cryptography()).install_default();
            let built = Builder::default().with_scopes([SCOPE]).build();
            let credentials = built.map_err(|error| failure(ErrorKind::Unauthorized, &error))?;
            headers(&credentials).await?;
            Ok((credentials, None))
        };
        let headers = match headers(&self.0.get(load).await?).await {
            Ok(headers) => headers,
            Err(error) => {
                self.forget().await;
                return Err(error);
            }
        };
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let secrets = Vec::from_iter(token.map(Secret::from));
        request.headers_mut().extend(headers);
        Ok(secrets)
    }

    async fn forget(&self) {
        self.0.forget().await;
    }
}

/// The token, and the project that pays for a user's requests.
async fn headers(credentials: &Credentials) -> Result<HeaderMap> {
    match credentials.headers(http::Extensions::new()).await {
        Ok(CacheableResource::New { data, .. }) => Ok(data),
        Ok(CacheableResource::NotModified) => Err(Error::new(ErrorKind::Unavailable, "no token was given")),
        Err(error) if error.is_transient() => Err(failure(ErrorKind::Unavailable, &error)),
        Err(error) => Err(failure(ErrorKind::Unauthorized, &error)),
    }
}

//! Secrets that a server takes by name, and that are looked up for each tenant and use.

use std::time::Duration;

use buffaly_core::{ErrorKind, Result, Secret, Secrets};
use tokio::time::timeout;

use super::McpServer;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub(super) struct Grant {
    pub(super) place: Place,
    pub(super) secret: String,
    /// The text before and after the secret.
    around: (String, String),
}

#[derive(Clone)]
pub(super) enum Place {
    Variable(String),
    Header(String),
}

impl Grant {
    pub(super) fn new(place: Place, before: &str, secret: impl Into<String>, after: &str) -> Self {
        Self { place, secret: secret.into(), around: (before.into(), after.into()) }
    }
}

/// A tenant's values for a server's grants, in their order.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Keys(Vec<Secret>);

impl Keys {
    /// Fails with `Unauthorized` only if the tenant has no secret that could be used.
    pub(super) async fn look_up<'a, F>(server: &'a McpServer, credential: impl Fn(&'a str) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Option<Secret>>>,
    {
        let mut keys = Vec::new();
        for Grant { secret: name, .. } in &server.grants {
            let (kind, fault) = match timeout(LOOKUP_TIMEOUT, credential(name)).await {
                Ok(Ok(Some(key))) if key.expose().trim().len() >= Secrets::MIN_BYTES => {
                    keys.push(key);
                    continue;
                }
                Ok(Ok(Some(_))) => (ErrorKind::Unauthorized, "is too short to be kept out of its results".into()),
                Ok(Ok(None)) => (ErrorKind::Unauthorized, "is not set".into()),
                Ok(Err(error)) => (ErrorKind::Unavailable, format!("could not be looked up: {error}")),
                Err(_) => (ErrorKind::Timeout, format!("was not looked up within {LOOKUP_TIMEOUT:?}")),
            };
            return Err(server.error(kind, format!("needs the secret {name:?}, which {fault}")));
        }
        Ok(Self(keys))
    }

    /// The server with these values in their places. They join `granted`.
    pub(super) fn fill(&self, server: &McpServer, granted: &Secrets) -> Result<McpServer> {
        let mut filled = server.clone();
        filled.secrets.granted = granted.clone();
        server.grants.iter().zip(&self.0).try_fold(filled, |server, (grant, key)| {
            granted.add(key.clone())?;
            let value = [&grant.around.0, key.expose(), &grant.around.1].concat();
            Ok(match &grant.place {
                Place::Variable(name) => server.env(name, value),
                Place::Header(name) => server.header(name, value),
            })
        })
    }
}

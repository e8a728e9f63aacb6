//! The command's secrets by name, which are variables of its environment.

use buffaly_core::{CredentialRequest, Credentials, Result, Secret, async_trait};

use super::providers::variable;

/// The names that the settings grant. No other variable is given out.
#[derive(Clone)]
pub(super) struct Granted(pub(super) Vec<String>);

#[async_trait]
impl Credentials for Granted {
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>> {
        Ok(self.0.iter().find(|name| **name == request.service).and_then(|name| variable(name)).map(Secret::from))
    }

    fn may_use_host_key(&self, _: &CredentialRequest) -> bool {
        true
    }
}

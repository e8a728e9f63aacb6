//! Who may use the host's identity, on every cloud.

use buffaly_core::model::Deltas;
use buffaly_core::store::MemoryStore;
use buffaly_core::{CredentialRequest, Credentials, ErrorKind, Result, Runtime, Secret, async_trait};
use buffaly_providers::{ProviderOptions, Service};

use super::run_apart;
use crate::environment::is_child;
use crate::mock::Mock;
use crate::sessions::profile;
use crate::support::Protocol::{self, Azure, Converse, VertexGemini};
use crate::support::{ask, request};

const CLOUDS: [(&str, Protocol); 3] = [("azure", Azure), ("bedrock", Converse), ("vertex", VertexGemini)];
const PLACES: [(&str, &str); 3] =
    [("AWS_REGION", "us-east-1"), ("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", "eu")];

fn at(mock: &Mock) -> ProviderOptions {
    let mut options = ProviderOptions::default();
    options.base_url = Some(mock.url.as_str().into());
    options
}

struct NoKeys;

#[async_trait]
impl Credentials for NoKeys {
    async fn resolve(&self, _: &CredentialRequest) -> Result<Option<Secret>> {
        Ok(None)
    }

    fn may_use_host_key(&self, _: &CredentialRequest) -> bool {
        false
    }
}

#[tokio::test]
async fn a_tenant_uses_its_own_key_and_never_the_hosts_identity() {
    if !is_child() {
        return run_apart(&PLACES).await;
    }
    for (name, protocol) in CLOUDS {
        let mock = Mock::always(protocol.says("a")).await;
        let provider = Service::named(name).unwrap().provider(at(&mock));
        let builder = Runtime::builder(MemoryStore::new()).provider(provider.clone()).credentials(NoKeys);
        let runtime = builder.profile(profile(&format!("{name}:m"))).start().await.unwrap();
        let error = runtime.session("s", "p").await.unwrap().send("Hello").await.unwrap_err();
        assert!(error.to_string().contains("may not use the host's") && mock.requests().is_empty(), "{error}");

        let mut tenants = request();
        tenants.credential = Some("sk-tenant".into());
        provider.respond(tenants, Deltas::default()).await.unwrap();
        assert_eq!(mock.last().headers["authorization"], "Bearer sk-tenant");
    }
}

#[tokio::test]
async fn without_an_identity_nothing_is_sent_and_a_renamed_or_blank_keyed_provider_seeks_none() {
    if !is_child() {
        return run_apart(&PLACES).await;
    }
    for (name, protocol) in CLOUDS {
        let (mock, service) = (Mock::always(protocol.says("a")).await, Service::named(name).unwrap());
        let error = ask(&*service.provider(at(&mock))).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Unauthorized && error.to_string().contains("signing in failed"), "{error}");
        assert!(mock.requests().is_empty());

        let (mut renamed, mut blank) = (at(&mock), at(&mock));
        (renamed.name, blank.api_key) = (Some("office".into()), Some("".into()));
        for options in [renamed, blank] {
            ask(&*service.provider(options)).await.unwrap();
            assert_eq!(mock.last().headers.get("authorization"), None);
        }
    }
}

#[tokio::test]
async fn a_cloud_that_has_no_place_names_the_variable() {
    if !is_child() {
        return run_apart(&[]).await;
    }
    for (name, variable) in
        [("azure", "AZURE_OPENAI_ENDPOINT"), ("bedrock", "AWS_REGION"), ("vertex", "GOOGLE_CLOUD_LOCATION")]
    {
        let error = ask(&*buffaly_providers::for_model(&format!("{name}:m")).unwrap()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(variable), "{error}");
    }
}

//! What is particular to the clouds. They also take every test that runs on all of [`PROTOCOLS`].

mod azure;
mod bedrock;
mod identities;
mod sdks;
mod signing;
mod vertex;

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use buffaly_core::model::{Deltas, Describe, ModelInfo, ModelReply, ModelRequest, Provider};
use buffaly_core::{Result, async_trait};
use serde_json::{Map, Value};

use crate::environment::run_again_with;
use crate::support::Protocol::{self, *};

pub(crate) const PROTOCOLS: [Protocol; 9] =
    [Chat, Ollama, Responses, Messages, Gemini, Converse, Azure, VertexClaude, VertexGemini];

/// As [`crate::support::provider`], for a cloud.
macro_rules! provider {
    ($cloud:expr, $url:expr, $($calls:tt)*) => {{
        use buffaly_providers::{Azure, Bedrock, Vertex};
        use $crate::clouds::Prefixed;
        let provider: std::sync::Arc<dyn buffaly_core::model::Provider> = match $cloud {
            Protocol::Azure => std::sync::Arc::new(Azure::new($url).api_key(KEY)$($calls)*),
            Protocol::Converse => {
                let bedrock = Bedrock::in_region("us-east-1").base_url($url).api_key(KEY)$($calls)*;
                std::sync::Arc::new(Prefixed("us.anthropic.claude-", bedrock))
            }
            cloud => {
                // A session that moves from one to the other must see a change of model.
                let vertex = Vertex::in_project("p", "us-east5").name(format!("{cloud:?}")).base_url($url).api_key(KEY)$($calls)*;
                std::sync::Arc::new(Prefixed(if cloud == Protocol::VertexClaude { "claude-" } else { "" }, vertex))
            }
        };
        provider
    }};
}
pub(crate) use provider;

/// Puts the shared tests' model `m` into a family.
pub(crate) struct Prefixed<P>(pub(crate) &'static str, pub(crate) P);

#[async_trait]
impl<P: Provider> Provider for Prefixed<P> {
    fn name(&self) -> &str {
        self.1.name()
    }

    async fn respond(&self, mut request: ModelRequest, deltas: Deltas) -> Result<ModelReply> {
        if request.model == "m" {
            request.model.insert_str(0, self.0);
        }
        self.1.respond(request, deltas).await
    }

    async fn describe(&self, request: Describe) -> Result<ModelInfo> {
        self.1.describe(request).await
    }
}

/// Whole lines of `{"type": payload}` in AWS's binary framing.
pub(crate) fn event_stream(lines: &[u8]) -> Option<Vec<u8>> {
    let mut stream = Vec::new();
    for line in lines.strip_suffix(b"\n")?.split(|byte| *byte == b'\n') {
        let (kind, payload) = serde_json::from_slice::<Map<String, Value>>(line).ok()?.into_iter().next()?;
        let class = if kind.ends_with("Exception") { "exception" } else { "event" };
        let message = Message::new(payload.to_string())
            .add_header(Header::new(":message-type", HeaderValue::String(class.into())))
            .add_header(Header::new(format!(":{class}-type"), HeaderValue::String(kind.into())));
        write_message_to(&message, &mut stream).unwrap();
    }
    Some(stream)
}

/// Runs the test again in a child that has these variables, and no other way to an identity or a metadata service.
async fn run_apart(variables: &[(&str, &str)]) {
    let home = tempfile::tempdir().unwrap();
    let (home, missing) = (home.path().to_str().unwrap(), home.path().join("missing"));
    let is_clouds =
        |name: &String| ["AWS_", "AZURE_", "GOOGLE_", "IDENTITY_", "MSI_"].iter().any(|it| name.starts_with(it));
    let inherited: Vec<_> = std::env::vars().map(|(name, _)| name).filter(is_clouds).collect();
    let fences = [
        ("HOME", home),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        // With a file named, Google's chain never goes on to the metadata service.
        ("GOOGLE_APPLICATION_CREDENTIALS", missing.to_str().unwrap()),
        // With no program to be found, Azure's developer tools give nothing, and nothing else is tried.
        ("AZURE_TOKEN_CREDENTIALS", "dev"),
        ("PATH", home),
    ];
    let blanks = inherited.iter().map(|name| (name.as_str(), ""));
    run_again_with(&blanks.chain(fences).chain(variables.iter().copied()).collect::<Vec<_>>()).await;
}

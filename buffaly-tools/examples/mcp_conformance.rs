//! The client that the protocol's conformance kit runs: an agent that calls every tool, with a person who agrees to
//! everything. `scripts/mcp-conformance/run.sh` starts it.

use std::{env, error::Error, sync::Arc};

use buffaly_core::{
    Profile, Ruling, Runtime, Session, Tenant,
    model::ModelMessage,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
    tool::{Tool, ToolCall, ToolsetRequest},
};
use buffaly_tools::mcp::{Mcp, McpServer, McpTool, OAuthClient, TokenFolder};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The kit expects this address, and nobody fetches it.
const DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";
/// How often the person is willing to sign in.
const SIGN_INS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let address = env::args().nth(1).ok_or("give the server's address")?;
    let context: Value = serde_json::from_str(&env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()))?;
    let mut client = OAuthClient::new().document(DOCUMENT);
    if let (Some(id), Some(secret)) = (context["client_id"].as_str(), context["client_secret"].as_str()) {
        client = client.id(id).secret(secret);
    }
    let tokens = tempfile::tempdir()?;
    let server = McpServer::http("kit", address).may_ask().oauth(TokenFolder::new(tokens.path())).oauth_client(client);
    for _ in 0..SIGN_INS {
        let server = server.clone().start();
        let outcome = use_every_tool(&server, &context).await;
        server.close().await;
        match outcome {
            Err(error) if error.to_string().contains("Sign in to it") => sign_in(&server).await?,
            outcome => return outcome,
        }
    }
    Err("the server still wants a sign-in".into())
}

async fn use_every_tool(server: &Mcp, context: &Value) -> Result<()> {
    let tools = server.tools_for(&ToolsetRequest::new(Tenant::default())).await?;
    // Each message is the call to make, on a line of its own.
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) => {
            let call = user.text.lines().find_map(|line| serde_json::from_str::<(String, Value)>(line).ok());
            call.map_or_else(|| Step::say("No call."), |(tool, arguments)| Step::call(&tool, arguments))
        }
        Some(ModelMessage::Result(result)) => Step::say(format!("It gave: {}", result.text)),
        _ => Step::say("No call."),
    });
    let profile = Profile::new("agent").model("scripted:any").tool_source(server.clone());
    let builder = Runtime::builder(MemoryStore::new()).provider(model).policy(|_: &ToolCall| Ruling::Approve);
    let runtime = builder.profile(profile).start().await?;
    let session = runtime.session("kit", "agent").await?;
    for tool in tools.iter().filter(|tool| tool.spec().name() != server.question_tool()) {
        let answer = agree(&session, json!([tool.spec().name(), arguments(tool, &tools, context)]).to_string()).await?;
        println!("{}: {answer}", tool.remote_name());
        if answer.contains("Sign in to it") {
            return Err(answer.into());
        }
    }
    Ok(())
}

/// Those that the kit gives, or else a value of the right type for each required one.
fn arguments(tool: &McpTool, tools: &[McpTool], context: &Value) -> Value {
    let mut given = context["toolCalls"].as_array().into_iter().flatten();
    if let Some(call) = given.find(|call| call["name"] == tool.remote_name()) {
        return call["arguments"].clone();
    }
    let schema = tool.spec().definition.parameters;
    let value = |name: &str| match schema["properties"][name]["type"].as_str() {
        Some("number" | "integer") => json!(1),
        Some("boolean") => json!(true),
        // One scenario wants the other tool's schema back, as the model was shown it.
        Some("object") => {
            let mut others =
                tools.iter().filter(|other| other.remote_name().contains("schema") && other.spec() != tool.spec());
            others.next().map_or(json!({}), |other| other.spec().definition.parameters)
        }
        _ => json!("a"),
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.map(|name| (name, value(name))).collect()
}

async fn agree(session: &Arc<dyn Session>, message: String) -> Result<String> {
    let receipt = session.submit(message).await?;
    loop {
        tokio::select! {
            answer = session.wait(&receipt) => return Ok(answer?.text),
            question = session.approval_for(&receipt) => drop(session.approve(question?.id).await?),
        }
    }
}

/// The kit's page for signing in redirects at once.
async fn sign_in(server: &Mcp) -> Result<()> {
    let sign_in = server.sign_in(&Tenant::default(), "http://127.0.0.1/callback").await?;
    #[allow(deprecated, reason = "this browser makes no TLS connection")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
    let page = browser.get(sign_in.address()).send().await?;
    Ok(sign_in.finish(page.headers().get("location").ok_or("the page did not redirect")?.to_str()?).await?)
}

//! A runtime with a few tools that note their calls.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_actions::{Actions, Discovery, Provenance, Written};
use buffaly_core::{
    Profile, Result, Runtime, Session, SessionState, WaitingCall, async_trait,
    entry::{Body, CallFinished},
    model::{ModelMessage, ToolDefinition},
    store::{MemoryStore, Store},
    testing::{ScriptedProvider, Step},
    tool::{Tool, ToolCall, ToolError, ToolOutput, ToolSpec},
};
use serde_json::{Value, json};

/// Each call of a [`Noting`] tool, as `name text`.
#[derive(Clone, Default)]
pub(crate) struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn tool(&self, name: &str, description: &str) -> Noting {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        let mut spec = ToolSpec::new(ToolDefinition::new(name, description, schema));
        spec.needs_approval = name == "pay";
        Noting(spec, self.clone())
    }

    pub(crate) fn profile(&self, discovery: &Discovery) -> Profile {
        let hidden = [self.tool("ship", "Sends a parcel to a customer."), self.tool("pay", "Transfers money.")];
        let profile = Profile::new("ops").model("scripted:any").builtins(&[]).tools(discovery.tools());
        profile.tool(self.tool("charge", "Bills a card.")).discoverable(hidden)
    }
}

pub(crate) struct Noting(ToolSpec, Effects);

#[async_trait]
impl Tool for Noting {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    async fn call(&self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        let text = call.arguments()["text"].as_str().unwrap_or_default();
        self.1.0.lock().unwrap().push(format!("{} {text}", call.name()));
        tokio::time::sleep(Duration::from_secs(1)).await;
        match text {
            "fail" => Err(ToolError::new("the depot is shut")),
            "doubt" => Err(ToolError::uncertain("no answer came")),
            "long" => Ok(ToolOutput::text("x".repeat(500_000))),
            _ => Ok(ToolOutput::text(format!("{}:{text}", call.name()))),
        }
    }
}

/// A model that makes the call which a message spells out as `[tool, arguments]`, and then stops.
pub(crate) fn obedient() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) => match serde_json::from_str::<(String, Value)>(&user.text) {
            Ok((tool, arguments)) => Step::call(&tool, arguments),
            Err(_) => Step::say("Done."),
        },
        _ => Step::say("Done."),
    })
}

pub(crate) fn action(name: &str, phrase: &str, body: &str) -> String {
    format!(
        "[SemanticProgram.ScopedInfinitivePhrase(\"{phrase}\")]\nprototype {name} : OpsAction\n{{\n\
         function Execute(string order) : string {{ {body} }}\n}}"
    )
}

pub(crate) fn fulfil(body: &str) -> String {
    action("ToFulfil", "to fulfil an order", body)
}

pub(crate) const TWO_CALLS: &str = r#"string bill = ToCharge.Execute(order); return ToShip.Execute(bill) + "!";"#;

pub(crate) fn run(name: &str, arguments: Value) -> String {
    json!(["run_action", {"name": name, "arguments": arguments}]).to_string()
}

pub(crate) struct Desk {
    pub(crate) runtime: Runtime,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) actions: Actions,
    pub(crate) effects: Effects,
    pub(crate) model: ScriptedProvider,
    discovery: Discovery,
}

impl Desk {
    pub(crate) async fn new() -> Self {
        Self::with(Discovery::new(), |profile, _| profile).await
    }

    pub(crate) async fn with(discovery: Discovery, adjust: impl FnOnce(Profile, &Effects) -> Profile) -> Self {
        let (effects, model) = (Effects::default(), obedient());
        let profile = adjust(effects.profile(&discovery), &effects);
        let runtime = start(MemoryStore::new(), &model, profile).await;
        let session = runtime.session("s", "ops").await.unwrap();
        let actions = discovery.of_session(&runtime, &*session).await.unwrap();
        Self { runtime, session, actions, effects, model, discovery }
    }

    /// Another session of the same runtime.
    pub(crate) async fn beside(&self, tenant: &str, key: &str) -> Self {
        let session = self.runtime.session((tenant, key), "ops").await.unwrap();
        Self {
            actions: self.discovery.of_session(&self.runtime, &*session).await.unwrap(),
            session,
            runtime: self.runtime.clone(),
            effects: self.effects.clone(),
            model: self.model.clone(),
            discovery: self.discovery.clone(),
        }
    }

    pub(crate) async fn write(&self, source: &str) -> Result<Written> {
        self.actions.write(source, Provenance::new("tester", "It recurs.")).await
    }

    pub(crate) async fn run(&self, name: &str, arguments: Value) -> CallFinished {
        self.session.send(run(name, arguments)).await.unwrap();
        last_result(&*self.session).await
    }

    pub(crate) async fn fulfil(&self, order: &str) -> String {
        self.run("ToFulfil", json!({"order": order})).await.text
    }

    pub(crate) async fn find(&self, query: &str) -> String {
        self.session.send(json!(["find_actions", {"query": query}]).to_string()).await.unwrap();
        last_result(&*self.session).await.text
    }

    /// Starts a run, and gives the call at which it waits for approval.
    pub(crate) async fn run_until_asked(&self, name: &str, arguments: Value) -> WaitingCall {
        self.session.submit(run(name, arguments)).await.unwrap();
        self.runtime.until_idle().await.unwrap();
        let mut status = self.session.status().await.unwrap();
        assert_eq!(status.state, SessionState::Waiting);
        status.approvals.remove(0)
    }

    pub(crate) async fn finish(&self) -> CallFinished {
        self.runtime.until_idle().await.unwrap();
        last_result(&*self.session).await
    }
}

pub(crate) async fn start(store: impl Store, model: &ScriptedProvider, profile: Profile) -> Runtime {
    Runtime::builder(store).provider(model.clone()).profile(profile).start().await.unwrap()
}

pub(crate) async fn last_result(session: &dyn Session) -> CallFinished {
    let mut entries = session.timeline().range(..).await.unwrap().into_iter().rev();
    entries.find_map(|entry| if let Body::CallFinished(result) = entry.body { Some(result) } else { None }).unwrap()
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

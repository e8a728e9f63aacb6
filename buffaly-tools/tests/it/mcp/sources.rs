//! A server as a source of tools: outages, changing lists and tenants' secrets.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_core::{
    CredentialRequest, Credentials, ErrorKind, Profile, Result, Runtime, RuntimeBuilder, Secret, Seq, Session,
    async_trait,
    model::ModelMessage,
    replay::Replay,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
};
use buffaly_tools::mcp::{Mcp, McpConfig, McpServer};
use serde_json::{Value, json};

use super::{
    fake,
    http::{Web, usual},
    program::{ARGUMENTS, Program},
    refused,
};

/// The model makes the call that the user writes as `tool {arguments}`, and answers with its result.
pub(super) fn builder(store: &Arc<MemoryStore>, profile: Profile) -> RuntimeBuilder {
    let model = ScriptedProvider::from_fn(|request| match request.messages.last() {
        Some(ModelMessage::User(user)) => {
            let mut lines = user.text.lines().filter_map(|line| line.split_once(' '));
            lines.find_map(|(tool, json)| Some(Step::call(tool, serde_json::from_str::<Value>(json).ok()?))).unwrap()
        }
        Some(ModelMessage::Result(result)) => Step::say(&*result.text),
        other => panic!("unexpected {other:?}"),
    });
    Runtime::builder(Arc::clone(store)).provider(model).profile(profile.model("scripted:any"))
}

pub(super) fn trusting(servers: &[&Mcp]) -> Profile {
    let profile = Profile::new("agent").policy(|_: &buffaly_core::tool::ToolCall| buffaly_core::Ruling::Approve);
    servers.iter().fold(profile, |profile, &server| profile.tool_source(server.clone()))
}

pub(super) async fn session(profile: Profile) -> Arc<dyn Session> {
    builder(&Arc::default(), profile).start().await.unwrap().session("client", "agent").await.unwrap()
}

pub(super) async fn ask(session: &Arc<dyn Session>, call: &str) -> String {
    session.send(call).await.unwrap().text
}

/// A server that cannot start until its folder is made.
fn homeless(program: &Program) -> (McpServer, impl Fn() + use<>) {
    let folder = program.folder.path().join("home");
    (program.named("crm").current_dir(&folder), move || fs::create_dir(&folder).unwrap())
}

#[tokio::test]
async fn turns_go_on_without_a_server_and_take_it_up_when_it_returns() {
    let (program, notices) = (Program::new(), Arc::new(Mutex::new(Vec::new())));
    let (crm, mend) = homeless(&program);
    let heard = Arc::clone(&notices);
    let crm = crm.on_notice(move |notice| heard.lock().unwrap().push(notice.to_string())).start();
    let session = session(trusting(&[&crm, &program.server().start()])).await;

    assert_eq!(ask(&session, "fake__echo {}").await, "echo {}");
    let told = ask(&session, r#"run_action {"name": "crm__echo"}"#).await;
    assert!(told.contains("not run") && told.contains("there is no folder"), "{told}");
    mend();
    while ask(&session, "crm__echo {}").await != "echo {}" {}

    let notices = notices.lock().unwrap();
    assert!(matches!(&notices[..], [down, up] if down.contains("no folder") && up.contains("working")), "{notices:?}");
}

#[tokio::test]
async fn a_server_that_hangs_at_its_start_holds_up_no_turn() {
    let program = Program::new();
    let mute = program.named("crm").env("FAKE_MOOD", "mute").startup_timeout(Duration::from_secs(1)).start();
    let session = session(trusting(&[&mute])).await;
    assert!(ask(&session, "crm__echo {}").await.contains("not ready within 1s"));
}

#[tokio::test]
async fn an_approval_outlasts_a_restart_during_an_outage() {
    let (program, store) = (Program::new(), Arc::default());
    let start = async |server: McpServer| {
        let runtime = builder(&store, Profile::new("agent").tool_source(server.start())).start().await.unwrap();
        (runtime.session("client", "agent").await.unwrap(), runtime)
    };
    let (session, runtime) = start(program.named("crm")).await;
    let receipt = session.submit("crm__echo {}").await.unwrap();
    let waiting = session.approval_for(&receipt).await.unwrap();
    runtime.shutdown().await;

    let (crm, _) = homeless(&program);
    let (session, runtime) = start(crm).await;
    runtime.until_idle().await.unwrap();
    assert_eq!(session.status().await.unwrap().approvals.len(), 1);
    runtime.shutdown().await;

    let (session, _runtime) = start(program.named("crm")).await;
    session.approve(waiting.id).await.unwrap();
    assert_eq!(session.wait(&receipt).await.unwrap().text, "echo {}");
}

#[tokio::test]
async fn a_changed_list_reaches_a_later_turn() {
    for mood in ["", "new"] {
        let program = Program::new();
        let session = session(trusting(&[&program.server().env("FAKE_MOOD", mood).start()])).await;
        assert!(ask(&session, "fake__later {}").await.contains("there is no tool named fake__later"));
        ask(&session, &format!("fake__relist {}", json!({"tools": [fake::listed("later"), {"name": 7}]}))).await;

        while ask(&session, "fake__later {}").await != "later {}" {}
        assert!(ask(&session, "fake__echo {}").await.contains("there is no tool named fake__echo"));
    }
}

#[tokio::test]
async fn a_session_with_a_sources_tools_replays_without_a_difference() {
    let (program, store) = (Program::new(), Arc::default());
    let (up, down) = (program.server().start(), homeless(&program).0.start());
    let profile = || trusting(&[&up, &down]).without_tool("fake__crash").without_tool("crm__crash");
    let runtime = builder(&store, profile()).start().await.unwrap();
    let session = runtime.session("client", "agent").await.unwrap();
    assert!(ask(&session, "fake__crash {}").await.contains("there is no tool"));
    ask(&session, "fake__echo {}").await;
    ask(&session, "crm__echo {}").await;

    let difference = builder(&store, profile()).replay(Replay::session("client").unwrap()).await.unwrap();
    assert!(difference.is_empty(), "{difference}");
    let misspelt = self::session(trusting(&[&up]).without_tool("fake__crush")).await;
    assert!(misspelt.send("fake__echo {}").await.unwrap_err().to_string().contains("fake__crush"));
}

#[derive(Default)]
pub(super) struct Vault(pub(super) Mutex<HashMap<&'static str, &'static str>>);

#[async_trait]
impl Credentials for Vault {
    async fn resolve(&self, request: &CredentialRequest) -> Result<Option<Secret>> {
        let key = self.0.lock().unwrap().get(request.tenant.as_str()).copied();
        Ok(key.filter(|_| request.service == "crm").map(Secret::from))
    }

    fn may_use_host_key(&self, _: &CredentialRequest) -> bool {
        true
    }
}

#[tokio::test]
async fn each_tenant_has_its_own_process_with_its_secret_of_the_moment() {
    let program = Program::new();
    let entry =
        json!({"command": std::env::current_exe().unwrap(), "args": ARGUMENTS, "env": {"TOKEN": "<${secret:crm}>"}});
    let config = McpConfig::parse_json(&json!({"servers": {"fake": entry}}).to_string()).unwrap();
    let server = program.adopt(config["fake"].server("fake").unwrap().unwrap());
    refused(server.clone().connect().await, ErrorKind::Invalid, &["use `start`"]);
    let vault = Arc::new(Vault(Mutex::new([("acme", "key-of-acme"), ("bolt", "key-of-bolt")].into())));
    let profile = trusting(&[&server.start()]);
    let runtime = builder(&Arc::default(), profile).credentials(Arc::clone(&vault)).start().await.unwrap();
    let open = async |tenant| runtime.session((tenant, "client"), "agent").await.unwrap();
    let (acme, bolt, keyless) = (open("acme").await, open("bolt").await, open("none").await);
    let backwards = r#"fake__variable {"name": "TOKEN", "backwards": true}"#;

    assert_eq!(ask(&acme, backwards).await, ">emca-fo-yek<");
    let first = program.next_run().await;
    assert_eq!(ask(&bolt, backwards).await, ">tlob-fo-yek<");
    assert!(ask(&keyless, backwards).await.contains("needs the secret \"crm\", which is not set"));
    assert_eq!(ask(&acme, r#"fake__variable {"name": "TOKEN"}"#).await, "<[secret]>");

    vault.0.lock().unwrap().insert("acme", "next-of-acme");
    assert_eq!(ask(&acme, backwards).await, ">emca-fo-txen<");
    first.ends().await;
    vault.0.lock().unwrap().remove("bolt");
    assert!(ask(&bolt, backwards).await.contains("is not set"));
    program.next_run().await.ends().await;
    let stored = format!("{:?}", acme.timeline().page(Seq::FIRST, 1000).await.unwrap());
    assert!(stored.contains("[secret]") && !stored.contains("-of-acme"));
}

#[tokio::test]
async fn each_tenants_requests_over_http_have_only_its_secret() {
    let web = Web::start(|request| usual(request, 1)).await;
    let server = web.server().secret_header("Authorization", "Bearer ", "crm").start();
    let vault = Vault(Mutex::new([("acme", "key-of-acme"), ("bolt", "key-of-bolt")].into()));
    let runtime = builder(&Arc::default(), trusting(&[&server])).credentials(vault).start().await.unwrap();

    for tenant in ["acme", "bolt", "acme"] {
        ask(&runtime.session((tenant, "client"), "agent").await.unwrap(), "web__echo {}").await;
        let requests = web.requests.borrow();
        let call = requests.iter().rfind(|request| request.body["method"] == "tools/call").unwrap();
        assert_eq!(call.headers["authorization"], format!("Bearer key-of-{tenant}"));
    }
}

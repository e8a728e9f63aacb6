//! Signing in, against one fake that is both the MCP server and its authorization server.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex},
};

use buffaly_core::{ErrorKind, Runtime, Seq, Session, Tenant};
use buffaly_tools::mcp::{Mcp, McpConfig, McpServer, TokenFolder};
use futures::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    http::{Request, Web, response, usual},
    refused,
    sources::{ask, builder, trusting},
};

#[derive(Default)]
struct Office {
    /// Each person's live tokens are `access-of-NAME-N` and `refresh-of-NAME-N`.
    generations: HashMap<String, u32>,
    /// Whether it takes no access token until it has issued another.
    has_lapsed: bool,
    lifetime: Option<u32>,
    outage: bool,
}

impl Office {
    fn respond(&mut self, request: &Request) -> Option<String> {
        let origin = format!("http://{}", request.headers["host"]);
        let reply = |status, body: Value| response(status, "content-type: application/json\r\n", &body.to_string());
        let path = request.line.split([' ', '?']).nth(1)?;
        let holder = |office: &Self, kind: &str, text: &str| {
            let has = |(name, number): &(&String, &u32)| text.contains(&format!("{kind}-of-{name}-{number}"));
            office.generations.iter().find(has).map(|(name, _)| name.clone())
        };
        match path {
            "/about" => reply(200, json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})),
            "/.well-known/oauth-authorization-server" => reply(
                200,
                json!({
                    "issuer": origin, "authorization_endpoint": format!("{origin}/in"), "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"), "code_challenge_methods_supported": ["S256"],
                    "token_endpoint_auth_methods_supported": ["client_secret_post"],
                }),
            ),
            "/register" => reply(201, json!({"client_id": "us", "client_secret": "hush", "redirect_uris": []})),
            "/token" if self.outage => response(503, "", ""),
            "/token" => {
                let code = request.text.split('&').find_map(|pair| pair.strip_prefix("code=")).map(String::from);
                let name = code.or_else(|| holder(self, "refresh", &request.text));
                let Some(name) = name.filter(|_| request.text.contains("client_secret=hush")) else {
                    return reply(400, json!({"error": "invalid_grant"}));
                };
                let number = self.generations.entry(name.clone()).and_modify(|number| *number += 1).or_insert(1);
                let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-of-{name}-{number}"));
                self.has_lapsed = false;
                let life = self.lifetime.take();
                reply(
                    200,
                    json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": life}),
                )
            }
            "/mcp" => {
                let sent = request.headers.get("authorization").cloned().unwrap_or_default();
                let challenge = |scope| {
                    format!("www-authenticate: Bearer scope=\"{scope}\", resource_metadata=\"{origin}/about\"\r\n")
                };
                match holder(self, "access", &sent).filter(|_| !self.has_lapsed) {
                    None => response(401, &challenge("read"), ""),
                    Some(_) if request.body["params"]["name"] == "crash" => response(403, &challenge("write"), ""),
                    Some(name) if request.body["params"]["name"] == "pid" => {
                        let result = super::fake::text(&format!("{name} has {sent}"));
                        reply(200, json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}))
                    }
                    Some(_) => usual(request, 1),
                }
            }
            _ => response(404, "", ""),
        }
    }
}

struct Scene {
    office: Arc<Mutex<Office>>,
    web: Web,
    folder: TempDir,
}

impl Scene {
    async fn new() -> Self {
        let office = Arc::<Mutex<Office>>::default();
        let shared = Arc::clone(&office);
        let web = Web::start(move |request| shared.lock().unwrap().respond(request)).await;
        Self { office, web, folder: TempDir::new().unwrap() }
    }

    fn tokens(&self) -> TokenFolder {
        TokenFolder::new(self.folder.path().join("tokens"))
    }

    /// As in a new process.
    async fn host(&self) -> (Mcp, Runtime) {
        let server = self.web.server().oauth(self.tokens()).start();
        (server.clone(), builder(&Arc::default(), trusting(&[&server])).start().await.unwrap())
    }

    fn office(&self) -> std::sync::MutexGuard<'_, Office> {
        self.office.lock().unwrap()
    }
}

const BACK: &str = "http://127.0.0.1/back";

fn state(address: &str) -> &str {
    address.split(['?', '&']).find(|pair| pair.starts_with("state=")).unwrap()
}

/// Gives the address that the person was sent to.
async fn sign_in(server: &Mcp, tenant: &str) -> String {
    let sign_in = server.sign_in(&tenant.parse().unwrap(), BACK).await.unwrap();
    let address = sign_in.address().to_owned();
    sign_in.finish(&format!("{BACK}?code={tenant}&{}", state(&address))).await.unwrap();
    address
}

async fn open(runtime: &Runtime, tenant: &str) -> Arc<dyn Session> {
    runtime.session((tenant, "client"), "agent").await.unwrap()
}

#[tokio::test]
async fn each_tenant_signs_in_for_itself_and_no_token_is_stored_with_its_session() {
    let scene = Scene::new().await;
    let (server, runtime) = scene.host().await;
    let (acme, bolt) = (open(&runtime, "acme").await, open(&runtime, "bolt").await);
    assert!(ask(&acme, "web__pid {}").await.contains("Sign in to it"));

    let address = sign_in(&server, "acme").await;
    assert!(
        ["code_challenge_method=S256", "scope=read", "resource=http"].iter().all(|part| address.contains(part)),
        "{address}"
    );
    assert!(!address.contains(super::KEY));
    while ask(&acme, "web__pid {}").await != "acme has Bearer [secret]" {}
    assert!(ask(&bolt, "web__pid {}").await.contains("Sign in to it"));
    assert!(!format!("{:?}", acme.timeline().page(Seq::FIRST, 1000).await.unwrap()).contains("-of-acme"));
    for file in fs::read_dir(scene.folder.path().join("tokens")).unwrap() {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap()) & 0o077, 0);
    }

    server.sign_out(&acme.id().tenant).await.unwrap();
    assert!(ask(&acme, "web__pid {}").await.contains("Sign in to it"));
}

#[tokio::test]
async fn a_token_is_renewed_once_for_all_processes_and_outlasts_an_outage() {
    let scene = Scene::new().await;
    let hosts = [scene.host().await, scene.host().await];
    let sessions = join_all(hosts.iter().map(|(_, runtime)| open(runtime, "acme"))).await;
    let all_work = async || {
        let answers = join_all(sessions.iter().map(|session| ask(session, "web__echo {}"))).await;
        assert_eq!(answers, ["echo {}"; 2]);
    };
    ask(&sessions[0], "web__echo {}").await;
    scene.office().lifetime = Some(0);
    sign_in(&hosts[0].0, "acme").await;
    while ask(&sessions[0], "web__echo {}").await != "echo {}" {}
    all_work().await;
    assert_eq!(scene.office().generations["acme"], 2);

    scene.office().has_lapsed = true;
    all_work().await;
    assert_eq!(scene.office().generations["acme"], 3);

    scene.office().has_lapsed = true;
    scene.office().outage = true;
    assert!(ask(&sessions[0], "web__echo {}").await.contains("could not be renewed"));
    scene.office().outage = false;
    all_work().await;

    scene.office().generations.clear();
    assert!(ask(&sessions[0], "web__echo {}").await.contains("Sign in to it"));
}

#[tokio::test]
async fn the_next_sign_in_asks_for_a_scope_that_a_call_lacked() {
    let scene = Scene::new().await;
    let (server, runtime) = scene.host().await;
    let acme = open(&runtime, "acme").await;
    ask(&acme, "web__echo {}").await;
    sign_in(&server, "acme").await;

    while !ask(&acme, "web__crash {}").await.contains("did not take the call") {}
    assert!(sign_in(&server, "acme").await.contains("scope=write+read"));
}

#[tokio::test]
async fn another_address_under_the_same_name_gets_no_token() {
    let (scene, other) = (Scene::new().await, Scene::new().await);
    sign_in(&scene.host().await.0, "acme").await;
    let moved = other.web.server().oauth(scene.tokens()).start();
    let runtime = builder(&Arc::default(), trusting(&[&moved])).start().await.unwrap();

    assert!(ask(&open(&runtime, "acme").await, "web__echo {}").await.contains("Sign in to it"));
    assert!(other.web.requests.borrow().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[tokio::test]
async fn a_sign_in_that_is_refused_forged_or_impossible_says_so() {
    let (scene, tenant) = (Scene::new().await, Tenant::default());
    let server = scene.host().await.0;
    let begin = async || server.sign_in(&tenant, BACK).await.unwrap();
    refused(
        begin().await.finish(&format!("{BACK}?code=a&state=b")).await,
        ErrorKind::Invalid,
        &["not from this sign-in"],
    );
    let denied = begin().await;
    let back = format!("{BACK}?error=access_denied&{}", state(denied.address()));
    refused(denied.finish(&back).await, ErrorKind::Unauthorized, &["access_denied"]);

    let keyed = scene.web.server().header("Authorization", "x").oauth(scene.tokens());
    for server in [keyed, McpServer::stdio("a", "a").oauth(scene.tokens())] {
        refused(server.start().sign_in(&tenant, BACK).await, ErrorKind::Invalid, &["has no sign-in"]);
    }
}

#[tokio::test]
async fn a_registered_client_is_read_as_each_application_writes_it() {
    let scene = Scene::new().await;
    for (key, client) in [
        ("oauth", json!({"client-id": "mine", "client-secret": "hush", "scopes": ["a", "b"]})),
        ("oauth", json!({"clientId": "mine", "clientSecret": "hush", "scopes": "a b", "callbackPort": 8080})),
        ("auth", json!({"CLIENT_ID": "mine", "CLIENT_SECRET": "hush", "scopes": ["a", "b"]})),
    ] {
        let file = json!({"servers": {"web": {"url": format!("{}/mcp", scene.web.origin), key: client}}});
        let server = McpConfig::parse_json(&file.to_string()).unwrap()["web"].server("web").unwrap().unwrap();
        let address = sign_in(&server.oauth(scene.tokens()).start(), "acme").await;
        assert!(address.contains("client_id=mine") && address.contains("scope=a+b"), "{address}");
    }
    assert!(scene.web.requests.borrow().iter().all(|request| !request.line.contains("/register")));
}

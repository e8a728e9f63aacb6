//! Files of credentials, and files that are run or obeyed, need a person.

use buffaly_core::tool::{Tool, ToolCall};
use serde_json::json;

use crate::fixture::{Fixture, fails};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nzq0123456789\n";

#[tokio::test]
async fn credentials_are_neither_read_nor_searched_unasked() {
    let names = [".env", "app/.ENV.local", ".aws/credentials", ".git/config", "deploy/id_ed25519", "tls/site.key"];
    let fixture = names.iter().fold(Fixture::new(), |fixture, name| fixture.with(name, "zq"));
    let fixture = fixture.with("notes.txt", KEY).with(".env.example", "zq");
    for name in names.into_iter().chain(["notes.txt"]) {
        fails(fixture.read(name).await, "may hold credentials");
        fails(fixture.grep("zq", name).await, "may hold credentials");
        fails(fixture.edit(name, "nothing", "x").await, "may hold credentials");
    }
    let found = fixture.grep("zq", "").await.unwrap();
    assert!(found.starts_with(".env.example:1:zq\n[Files of credentials not searched"), "{found}");

    let approved = ToolCall::for_test(json!({"path": ".env"})).approved();
    assert_eq!(fixture.workspace.read_file().call(approved).await.unwrap().as_text(), Some("zq"));
}

#[tokio::test]
async fn credentials_are_known_in_their_usual_spellings_and_code_about_them_is_free() {
    let names = ".env-production .env_local .env~ a/.env/prod .secrets secret.yaml secrets.prod.yaml secrets/db.yml \
        .gem/credentials client_secret_1.json a.tfvars.json .s3cfg .kube/prod .mcp.json .git/config.worktree";
    for name in names.split_whitespace() {
        fails(Fixture::new().with(name, "zq").read(name).await, "may hold credentials");
    }
    let (header, body) = ("-----BEGIN RSA PRIVATE KEY-----", "MIIE".repeat(16));
    for key in [format!(r"{header}\r\n{body}"), format!("\"{header}\\n\" +\n  \"{body}"), format!("{header} {body}")] {
        fails(Fixture::new().with("a", key).read("a").await, "may hold credentials");
    }
    let code = format!("zq.starts_with(\"{header}\")");
    let names = ["credentials/mod.rs", "secrets/mod.rs", "secrets.example.yaml", ".env-sample"];
    let fixture = names.iter().fold(Fixture::new(), |fixture, name| fixture.with(name, &code));
    assert_eq!(fixture.grep("zq", "").await.unwrap().lines().count(), 4);
    assert!(fixture.grep("zq", "credentials").await.is_ok());
}

#[tokio::test]
async fn the_hooks_and_includes_that_git_is_set_to_use_are_not_changed_unasked() {
    let fixture =
        Fixture::new().with(".git/config", "[core]\n\thooksPath = ci/hooks\n[include]\n\tpath = ../team.cfg\n");
    for name in ["ci/hooks/pre-commit", "team.cfg", ".lefthook.yaml"] {
        fails(fixture.write(name, "x").await, "decides what programs run");
    }
    fixture.write("ci/build", "x").await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_hides_neither_kind() {
    let fixture = Fixture::new().with(".env", "zq").link("settings", ".env");
    let fixture = fixture.with("docs/rules.md", "Be good.").link("AGENTS.md", "docs/rules.md");
    fails(fixture.read("settings").await, "may hold credentials");
    fails(fixture.write("docs/rules.md", "Be bad.").await, "decides what programs run");
}

#[tokio::test]
async fn what_is_run_or_obeyed_is_not_changed_unasked_unless_the_host_exposes_it() {
    let mut fixture = Fixture::new();
    fixture.workspace = fixture.workspace.clone().ask_before_changing("recipes").expose("docs/AGENTS.md");
    for name in [".git/hooks/pre-commit", "sub/AGENTS.md", ".agents/skills/x/run.sh", ".mcp.json", "recipes/a"] {
        fails(fixture.write(name, "x").await, "decides what programs run");
        assert!(!fixture.path(name).exists());
    }
    fixture.write("docs/AGENTS.md", "x").await.unwrap();
}

#[tokio::test]
async fn a_file_that_a_store_has_declared_is_protected_while_that_is_open() {
    let fixture = Fixture::new().with("agents.db", "zq").with("agents.db-wal", "zq");
    let open = buffaly_core::store::OwnFiles::declare([fixture.path("agents.db")]);
    fails(fixture.read("agents.db").await, "protected");
    fails(fixture.write("agents.db-wal", "x").await, "protected");
    drop(open);
    assert_eq!(fixture.read("agents.db").await.unwrap(), "zq");
}

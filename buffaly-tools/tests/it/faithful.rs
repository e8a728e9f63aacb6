//! A write loses nothing that the model has not seen as it really is.

use std::sync::{Arc, Mutex};

use buffaly_core::{
    Profile, Rules, Runtime, Secrets,
    entry::Body,
    store::MemoryStore,
    testing::{ScriptedProvider, Step},
};
use serde_json::{Value, json};

use crate::fixture::Fixture;

const KEY: &str = "sk-0123456789abcdef";

/// Makes each call in a turn and a runtime of its own, on one store.
struct Agent {
    fixture: Fixture,
    store: MemoryStore,
}

impl Agent {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self { fixture: Fixture::new().with(name, content), store: MemoryStore::new() }
    }

    async fn call(&self, tool: &str, arguments: Value) -> String {
        self.reply(Step::call(tool, arguments), tool).await
    }

    /// Gives the result of the reply's last call.
    async fn reply(&self, step: Step, tool: &str) -> String {
        let (step, secrets) = (Arc::new(Mutex::new(Some(step))), Secrets::new());
        secrets.add(KEY).unwrap();
        let model = ScriptedProvider::from_fn(move |_| step.lock().unwrap().take().unwrap_or(Step::say("Done.")));
        let profile = Profile::new("p").model("scripted:any").tools(self.fixture.workspace.tools());
        let runtime = Runtime::builder(self.store.clone()).provider(model).secrets(secrets);
        let runtime = runtime.profile(profile.policy(Rules::new().approve(tool))).start().await.unwrap();
        let session = runtime.session("s", "p").await.unwrap();
        let turn = session.timeline().turn(session.send("Go.").await.unwrap().turn).await.unwrap();
        runtime.shutdown().await;
        let result = turn
            .into_iter()
            .rev()
            .find_map(|entry| if let Body::CallFinished(end) = entry.body { Some(end) } else { None });
        result.unwrap().text
    }

    async fn read(&self, path: &str) -> String {
        self.call("read_file", json!({"path": path})).await
    }

    async fn write(&self, path: &str, content: &str) -> String {
        self.call("write_file", json!({"path": path, "content": content})).await
    }
}

#[tokio::test]
async fn a_file_that_changed_since_the_read_must_be_read_again() {
    let agent = Agent::with("notes", "one\n");
    agent.read("notes").await;
    std::fs::write(agent.fixture.path("notes"), "one\ntwo\n").unwrap();
    assert!(agent.write("notes", "ONE\n").await.contains("has changed, and you have not read it since"));

    agent.call("edit_file", json!({"path": "notes", "old_text": "one", "new_text": "1"})).await;
    assert!(agent.write("notes", "ONE\n").await.contains("has changed"), "an edit shows nothing of the rest");
    assert_eq!(agent.fixture.bytes("notes"), b"1\ntwo\n");

    agent.read("notes").await;
    for content in ["ONE\ntwo\n", "ONE\nTWO\n"] {
        assert!(agent.write("notes", content).await.starts_with("Replaced"));
    }
}

#[tokio::test]
async fn a_changed_file_counts_as_read_only_when_all_of_it_was_seen_before_the_reply() {
    let agent = Agent::with("notes", "one\n");
    agent.read("notes").await;
    std::fs::write(agent.fixture.path("notes"), "one\ntwo\nthree\n").unwrap();
    let lines = async |first: u8, last: u8| {
        agent.call("read_file", json!({"path": "notes", "start_line": first, "end_line": last})).await
    };
    for (first, last) in [(1, 1), (3, 3)] {
        lines(first, last).await;
        assert!(agent.write("notes", "ONE\n").await.contains("has changed"));
    }
    lines(2, 3).await;
    assert!(agent.write("notes", "ONE\n").await.starts_with("Replaced"));

    std::fs::write(agent.fixture.path("notes"), "ONE\nfour\n").unwrap();
    let both = [("read_file", json!({"path": "notes"})), ("write_file", json!({"path": "notes", "content": "1"}))];
    assert!(agent.reply(Step::calls(both), "write_file").await.contains("has changed"));
    assert!(agent.write("notes", "1\nfour\n").await.starts_with("Replaced"));
}

#[tokio::test]
async fn code_that_only_looks_like_a_mask_or_a_label_is_written_and_edited() {
    let agent = Agent::with("form.ex", "field(:name, [label: \"Name\"])\n");
    assert!(agent.write("keys.js", "const keys = [secret];").await.starts_with("Created"));
    let edit =
        json!({"path": "form.ex", "old_text": "[quoted label: \"Name\"]", "new_text": "[quoted label: \"Nom\"]"});
    assert!(agent.call("edit_file", edit).await.starts_with("Edited"));
    assert_eq!(agent.fixture.bytes("form.ex"), b"field(:name, [label: \"Nom\"])\n");
}

#[tokio::test]
async fn a_mask_is_not_written_over_its_secret() {
    let agent = Agent::with("app.conf", format!("port = 80\nkey = {KEY}\n"));
    let shown = agent.read("app.conf").await;
    let refusal = agent.write("app.conf", &shown.replace("80", "81")).await;
    assert!(refusal.contains("`[secret]` only stands for text"), "{refusal}");
    assert!(refusal.contains(r#""old_text": "port = 80", "new_text": "port = 81""#), "{refusal}");
    agent.call("edit_file", json!({"path": "app.conf", "old_text": "80", "new_text": "81"})).await;
    assert!(agent.write("app.conf", &shown.replace("80", "81")).await.contains("already has this text"));
    assert_eq!(agent.fixture.bytes("app.conf"), format!("port = 81\nkey = {KEY}\n").as_bytes());
}

#[tokio::test]
async fn a_patch_loses_nothing_that_the_model_has_not_seen() {
    let agent = Agent::with("app.conf", format!("port = 80\nkey = {KEY}\n"));
    let patch = async |patch: &str| agent.call("apply_patch", json!({"patch": patch})).await;
    agent.read("app.conf").await;
    let refusal = patch("*** Update File: app.conf\n-port = 80\n+port = 81\n key = [secret]").await;
    assert!(refusal.contains("Leave out the lines that show [secret]") && !refusal.contains("sk-"), "{refusal}");
    let rewrite = "*** Delete File: app.conf\n*** Add File: app.conf\n+key = [secret]";
    assert!(patch(rewrite).await.contains("`[secret]` only stands for text"));

    std::fs::write(agent.fixture.path("app.conf"), "port = 80\nnew = 1\n").unwrap();
    assert!(patch("*** Update File: app.conf\n-port = 80\n+port = 81").await.starts_with("Applied"));
    assert!(patch("*** Delete File: app.conf").await.contains("has changed, and you have not read it since"));
    agent.read("app.conf").await;
    assert!(patch("*** Update File: app.conf\n*** Move to: b.conf").await.starts_with("Applied"));
    assert!(agent.write("b.conf", "port = 82\n").await.starts_with("Replaced"));
}

#[tokio::test]
async fn an_excerpt_never_shows_half_a_secret() {
    let lines: String = (280..300).map(|width| format!("{}{KEY}{}\n", "x".repeat(width), "y".repeat(400))).collect();
    let found = Agent::with("long", lines).call("grep", json!({"pattern": "^x"})).await;
    assert!(found.contains("long:20:") && !found.contains("sk-"), "{found}");
}

#[tokio::test]
async fn a_latin_1_file_is_searched_and_its_escapes_are_stored_nowhere() {
    let agent = Agent::with("menu", b"caf\xE9 = 80\n");
    for pattern in ["caf. = 80", "café"] {
        assert!(agent.call("grep", json!({"pattern": pattern})).await.starts_with("menu:1:"), "{pattern}");
    }
    assert!(agent.write("copy", "caf\\xE9 = 81\n").await.contains("only stands for text"));
    let refusal = agent.write("menu", "café = 81\n").await;
    assert!(refusal.contains("is not UTF-8") && refusal.contains(r#""old_text": "80", "new_text": "81""#), "{refusal}");
    let edit = json!({"path": "menu", "old_text": r"caf\x99 = 80", "new_text": r"caf\x99 = 81"});
    assert!(agent.call("edit_file", edit).await.contains(r#""old_text": "80", "new_text": "81""#));
    assert_eq!(agent.fixture.bytes("menu"), b"caf\xE9 = 80\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_edit_keeps_the_access_list() {
    const NAME: &str = "system.posix_acl_access";
    let rule = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    let rules = [(1, 6, !0), (2, 6, 12345), (4, 0, !0), (16, 6, !0), (32, 0, !0)].map(rule).concat();
    let (fixture, list) = (Fixture::new().with("pay", "1"), [&2_u32.to_le_bytes()[..], &rules].concat());
    if let Err(error) = xattr::set(fixture.path("pay"), NAME, &list) {
        return eprintln!("Skipped: this file system has no access lists ({error})");
    }
    fixture.edit("pay", "1", "2").await.unwrap();
    assert_eq!(xattr::get(fixture.path("pay"), NAME).unwrap(), Some(list));
}

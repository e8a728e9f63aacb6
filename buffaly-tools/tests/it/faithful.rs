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
        let (step, secrets) = (Arc::new(Mutex::new(Some(Step::call(tool, arguments)))), Secrets::new());
        secrets.add(KEY).unwrap();
        let model = ScriptedProvider::from_fn(move |_| step.lock().unwrap().take().unwrap_or(Step::say("Done.")));
        let profile = Profile::new("p").model("scripted:any").tools(self.fixture.workspace.tools());
        let runtime = Runtime::builder(self.store.clone()).provider(model).secrets(secrets);
        let runtime = runtime.profile(profile.policy(Rules::new().approve(tool))).start().await.unwrap();
        let session = runtime.session("s", "p").await.unwrap();
        let turn = session.timeline().turn(session.send("Go.").await.unwrap().turn).await.unwrap();
        runtime.shutdown().await;
        let result =
            turn.into_iter().find_map(|entry| if let Body::CallFinished(end) = entry.body { Some(end) } else { None });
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
async fn a_mask_is_not_written_over_its_secret() {
    let agent = Agent::with("app.conf", format!("port = 80\nkey = {KEY}\n"));
    let shown = agent.read("app.conf").await;
    assert!(agent.write("app.conf", &shown.replace("80", "81")).await.contains("`[secret]` only stands for text"));
    agent.call("edit_file", json!({"path": "app.conf", "old_text": "80", "new_text": "81"})).await;
    assert_eq!(agent.fixture.bytes("app.conf"), format!("port = 81\nkey = {KEY}\n").as_bytes());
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
    agent.read("menu").await;
    assert!(agent.write("copy", "caf\\xE9 = 81\n").await.contains("only stands for text"));
    assert!(agent.write("menu", "café = 81\n").await.contains("is not UTF-8"));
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

//! The diff that an approval of a write or an edit shows.

use buffaly_core::tool::{Tool, ToolCall};
use serde_json::{Value, json};

use crate::fixture::{Fixture, utf16};

const KEY: &str = "zq\n-----BEGIN OPENSSH PRIVATE KEY-----\nzq0123456789\n";

async fn preview(fixture: &Fixture, name: &str, arguments: Value) -> Option<String> {
    let tool = fixture.workspace.tools().into_iter().find(|tool| tool.spec().name() == name).unwrap();
    tool.preview(&ToolCall::for_test(arguments)).await
}

async fn write(fixture: &Fixture, path: &str, content: &str) -> Option<String> {
    preview(fixture, "write_file", json!({"path": path, "content": content})).await
}

async fn edit(fixture: &Fixture, path: &str, old: &str, new: &str) -> Option<String> {
    preview(fixture, "edit_file", json!({"path": path, "old_text": old, "new_text": new})).await
}

#[tokio::test]
async fn it_has_the_changed_lines_with_their_neighbours_and_changes_nothing() {
    let text: String = (1..=9).map(|line| format!("{line}\n")).collect();
    let fixture = Fixture::new().with("a.txt", &text).with("wide.txt", utf16(&text, u16::to_le_bytes));
    let hunk = "@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n";

    for name in ["a.txt", "wide.txt"] {
        let diff = Some(format!("--- a/{name}\n+++ b/{name}\n{hunk}"));
        assert_eq!(edit(&fixture, name, "5", "five").await, diff);
        assert_eq!(write(&fixture, name, &text.replace('5', "five")).await, diff);
    }
    let created = "--- /dev/null\n+++ b/new/b.txt\n@@ -0,0 +1 @@\n+a\rb\n\\ No newline at end of file\n";
    assert_eq!(write(&fixture, "new/b.txt", "a\rb").await.unwrap(), created);
    assert!(write(&fixture, "a.txt", &text).await.unwrap().ends_with("No visible text changes.\n"));
    assert!(fixture.bytes("a.txt") == text.as_bytes() && !fixture.path("new").exists());
}

#[tokio::test]
async fn it_tells_nothing_of_a_file_of_credentials_by_any_name() {
    let fixture = Fixture::new().with(".env", "zq\n").with("notes", KEY).with("wide", utf16(KEY, u16::to_be_bytes));
    #[cfg(unix)]
    let fixture = fixture.link("settings", ".env");
    for name in [".env", "notes", "wide"].into_iter().chain(cfg!(unix).then_some("settings")) {
        let shown = write(&fixture, name, "x").await.unwrap();
        assert!(shown.ends_with("may hold credentials, so no diff is shown.\n") && !shown.contains("zq"));
        let moved = format!("*** Update File: {name}\n*** Move to: plain\n");
        let moved = preview(&fixture, "apply_patch", json!({"patch": moved})).await;
        assert!(moved.is_none_or(|moved| moved == shown), "{name}");
        for guess in ["zq\n", "wrong"] {
            assert_eq!(edit(&fixture, name, guess, "x").await.as_ref(), Some(&shown), "{name}");
        }
    }
}

#[tokio::test]
async fn it_is_scrubbed_of_a_secret_that_has_several_lines() {
    let fixture = Fixture::new().with("a.txt", "top\nhunter2\nhunter3\n");
    let call = ToolCall::for_test(json!({"path": "a.txt", "old_text": "top", "new_text": "first"}));
    call.scope().secrets().add("hunter2\nhunter3").unwrap();
    assert!(fixture.workspace.edit_file().preview(&call).await.unwrap().ends_with("-top\n+first\n [secret]\n"));
}

#[tokio::test]
async fn there_is_none_of_what_the_call_could_not_reach_or_change() {
    let fixture = Fixture::new().with("buffaly.toml", "zq").with("../outside", "zq").with("a", "zq").with("b", b"zq\0");
    for name in ["buffaly.toml", "../outside"] {
        assert_eq!((write(&fixture, name, "x").await, edit(&fixture, name, "zq", "x").await), (None, None));
    }
    assert_eq!(edit(&fixture, "a", "missing", "x").await, None);
    assert_eq!(write(&fixture, "b", "x").await.unwrap(), "--- a/b\n+++ b/b\nIt is not text, so no lines are shown.\n");
}

#[tokio::test]
async fn a_patch_shows_each_file_with_what_a_deletion_loses() {
    let fixture = Fixture::new().with("a", "one\n").with("b", "two\n");
    let patch = "*** Update File: a\n-one\n+1\n*** Delete File: b\n*** Add File: c\n+three\n";
    let diff = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+1\n--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-two\n\
                --- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+three\n";
    assert_eq!(preview(&fixture, "apply_patch", json!({"patch": patch})).await.unwrap(), diff);
    assert!(fixture.path("b").exists() && !fixture.path("c").exists());
}

//! A workspace in a temporary folder, with room beside it for things outside.

use std::{fs, path::PathBuf};

use buffaly_core::{
    CommitQuery, Inspection, Inspector, SessionId, Topic,
    tool::{Tool, ToolCall},
};
use buffaly_tools::Workspace;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Fixture {
    folder: TempDir,
    pub(crate) workspace: Workspace,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("work")).unwrap();
        Self { workspace: Workspace::open(folder.path().join("work")).unwrap(), folder }
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    #[cfg(unix)]
    pub(crate) fn link(self, name: &str, target: impl AsRef<std::path::Path>) -> Self {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let tool = self.workspace.tools().into_iter().find(|tool| tool.spec().name() == name).unwrap();
        let output = tool.call(ToolCall::for_test(arguments)).await.map_err(|error| error.to_string())?;
        Ok(output.as_text().unwrap().into())
    }

    pub(crate) async fn read(&self, path: &str) -> Result<String, String> {
        self.call("read_file", json!({"path": path})).await
    }

    pub(crate) async fn write(&self, path: &str, content: &str) -> Result<String, String> {
        self.call("write_file", json!({"path": path, "content": content})).await
    }

    pub(crate) async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, String> {
        self.call("edit_file", json!({"path": path, "old_text": old, "new_text": new})).await
    }

    pub(crate) async fn list(&self, path: &str) -> Result<String, String> {
        self.call("list_files", json!({"path": path})).await
    }

    pub(crate) async fn grep(&self, pattern: &str, path: &str) -> Result<String, String> {
        self.call("grep", json!({"pattern": pattern, "path": path})).await
    }

    pub(crate) async fn inspect(&self, topic: Topic, target: Option<&str>) -> String {
        let mut request = Inspection::new(SessionId::try_from("any").unwrap(), topic);
        request.target = target.map(str::to_owned);
        self.workspace.inspect(&request).await.unwrap().unwrap()
    }

    pub(crate) async fn has_commit(&self, hash: &str) -> buffaly_core::Result<bool> {
        self.workspace.has_commit(&CommitQuery::new(SessionId::try_from("any").unwrap(), hash)).await
    }

    #[cfg(unix)]
    pub(crate) async fn every_file_tool_refuses(&self, path: &str, reason: &str) {
        fails(self.read(path).await, reason);
        fails(self.write(path, "changed").await, reason);
        fails(self.edit(path, "secret", "changed").await, reason);
        fails(self.patch(&format!("*** Update File: {path}\n-secret\n+changed")).await, reason);
        fails(self.patch(&format!("*** Add File: {path}\n+changed")).await, reason);
        fails(self.list(path).await, reason);
        fails(self.grep("secret", path).await, reason);
    }
}

#[track_caller]
pub(crate) fn fails(outcome: Result<String, String>, reason: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.contains(reason)), "expected {reason:?}, got {outcome:?}");
}

pub(crate) fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(unit).collect()
}

//! The model's tools for its layers.
//!
//! A writing tool only returns its edit. The machine makes the edit in the commit that holds the
//! call's result, so it happens exactly once, and the tool itself is safe to run again.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::json;
use crate::plugin::tool::{FnTool, Output, ToolCall, ToolError, ToolOutput};
use crate::record::Effect;
use crate::record::entry::ScratchMode;
use crate::record::layers::{ARTIFACTS, ArtifactData, Edit, PLAN, SCRATCH};

pub(super) fn edit(edit: Edit) -> Result<ToolOutput, ToolError> {
    Ok(ToolOutput(Output::Edit(Box::new(edit))))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    text: String,
    /// Replace all the notes.
    #[serde(default)]
    replace: bool,
}

pub(super) fn write_scratch() -> FnTool {
    let write = |Note { text, replace }| async move {
        edit(Edit::Scratch { mode: if replace { ScratchMode::Replace } else { ScratchMode::Append }, text })
    };
    FnTool::new("write_scratch", "Adds to Scratch.md, your working notes and hypotheses.", write)
        .effect(Effect::ReadOnly)
        .cues(["scratch", "hypothes", "working note"])
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DrawerFile {
    name: String,
    /// The whole text. Leave out to keep it.
    text: Option<String>,
    /// Keep it in your context always.
    pinned: Option<bool>,
    #[serde(default)]
    remove: bool,
}

pub(super) fn write_drawer() -> FnTool {
    let write = |DrawerFile { name, text, pinned, remove }, call: ToolCall| async move {
        let layers = call.scope().layers();
        let was_pinned = layers.files().await?.iter().any(|file| file.name == name && file.pinned);
        let text = match text {
            _ if remove => None,
            Some(text) => Some(text),
            None => Some(layers.file(&name).await?.value),
        };
        edit(Edit::File { name, text, pinned: !remove && pinned.unwrap_or(was_pinned) })
    };
    let description = "Keeps a long-term checklist or specification in your files drawer, apart from any workspace. \
                       A pinned one is always in your context.";
    FnTool::new("write_drawer", description, write).effect(Effect::ReadOnly).cues(["drawer", "pinned", "checklist"])
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Artifact {
    name: String,
    content: String,
    /// The content is binary data in Base64.
    #[serde(default)]
    base64: bool,
}

pub(super) fn save_artifact() -> FnTool {
    let save = |Artifact { name, content, base64 }| async move {
        let content = Some(if base64 { ArtifactData::Base64(content) } else { ArtifactData::Text(content) });
        edit(Edit::Artifact { name: name.trim_start_matches(ARTIFACTS).to_owned(), content })
    };
    FnTool::new("save_artifact", "Saves a named output, such as a report or evidence.", save)
        .effect(Effect::ReadOnly)
        .cues(["artifact", "artefact"])
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Name {
    name: Option<String>,
}

pub(super) fn read_state() -> FnTool {
    let read = |Name { name }, call: ToolCall| async move {
        let layers = call.scope().layers();
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            return Ok(layers.markdown(&name).await?);
        }
        let contents = layers.contents().await?;
        let tasks = contents
            .tasks
            .iter()
            .map(|(task, _)| format!("{}.md ({}): {}", task.id, json::word(&task.status), task.title));
        let files = contents
            .files
            .values()
            .map(|(file, _)| format!("{}{}", file.name, if file.pinned { " (pinned)" } else { "" }));
        let artifacts = contents
            .artifacts
            .values()
            .map(|artifact| format!("{ARTIFACTS}{} ({} bytes)", artifact.name, artifact.bytes));
        Ok([PLAN, SCRATCH]
            .map(str::to_owned)
            .into_iter()
            .chain(tasks)
            .chain(files)
            .chain(artifacts)
            .collect::<Vec<_>>()
            .join("\n"))
    };
    let description =
        "Reads Plan.md, Scratch.md, task-01.md, a drawer file or artifacts/NAME. With no name it lists them.";
    FnTool::new("read_state", description, read).effect(Effect::ReadOnly).cues(["saved state", "drawer"])
}

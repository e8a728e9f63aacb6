//! Facts that speak against an answer. They prove nothing, so the model hears of them once and then has the last word.

use serde::{Deserialize, Serialize};

use super::Asked;
use crate::builtin;
use crate::model::{Block, ModelMessage};
use crate::record::tool_names;

/// How a model says that it cannot do what its tools can, or that it has looked.
const REFUSALS: &[&str] = &[
    "t have access",
    "t have direct access",
    "t have the ability",
    "no access to",
    "unable to access",
    "cannot access",
    "can't access",
    "cannot directly",
    "can't directly",
    "not found in",
    "t find any",
    "provide the file",
];
/// Words by which a message asks about files that it does not name.
const THE_FILES: &[&str] = &[
    "which file",
    "what file",
    "which module",
    "this project",
    "this repo",
    "this folder",
    "codebase",
    "the workspace",
];
/// Words by which a message asks for knowledge about a kind of file, or names a file to leave alone.
const NEEDING_NO_FILE: &[&str] = &[
    "how do",
    "how to",
    "how can",
    "what is a",
    "not ",
    "n't ",
    "never",
    "without",
    "except",
    "plan",
    "remember",
    "later",
];
/// Endings of names that are addresses.
const DOMAINS: &[&str] =
    &["com", "org", "net", "io", "dev", "ai", "co", "uk", "de", "edu", "gov", "app", "local", "internal"];

/// What the model is told, if there is an objection.
pub(super) fn about(answer: &str, asked: &Asked) -> Option<String> {
    about_files(answer, asked).filter(|objection| !asked.has_heard(objection)).or_else(|| {
        let task = asked.open_task?;
        Some(format!("{task} is still open. {}", builtin::how_to_close(task, asked.profile)))
    })
}

fn about_files(answer: &str, asked: &Asked) -> Option<String> {
    let (messages, tools) = (&asked.request.messages, &asked.request.tools);
    if !tools.iter().any(|tool| tool.parameters["properties"].get("path").is_some()) {
        return None;
    }
    let answer = answer.to_lowercase().replace('’', "'");
    let is_refusal = REFUSALS.iter().any(|words| answer.contains(words));
    // A question, such as whether to go ahead, is for the user to answer.
    if answer.trim_end().ends_with('?') && !is_refusal {
        return None;
    }
    if let Some(SuspectWrite { tool, path, fault }) = asked.suspect_write {
        return Some(match fault {
            WriteFault::Blind => format!(
                "You wrote {path} before you saw the file that you read, so you guessed. If it should hold text from \
                 that file, call {tool} again with the real text from the result."
            ),
            WriteFault::Failed => format!("Your change to {path} failed, so it is not made. Correct your {tool} call."),
        });
    }
    if let Some(name) = names_to_find(asked.message)
        .filter(|name| asked.profile.offered(name).is_none())
        .find(|name| !messages.iter().rev().any(|earlier| shows(earlier, name)))
    {
        return Some(format!("No result has shown {name} yet. Search the text of the files for it."));
    }
    if let Some(file) =
        files_to_work_on(asked.message).find(|file| !messages.iter().rev().any(|earlier| touches(earlier, file)))
    {
        return Some(format!("The request names {file}, but none of your calls has read or written it."));
    }
    let (message, has_results) =
        (asked.message.to_lowercase(), messages.iter().any(|one| matches!(one, ModelMessage::Result(_))));
    if !has_results && THE_FILES.iter().any(|words| message.contains(words)) {
        return Some("The request is about the files here, but you have not looked at them.".to_owned());
    }
    let has_tried = matches!(messages.last(), Some(ModelMessage::Result(_)));
    (!has_tried && is_refusal).then(|| "You do have access to the files, through your tools.".to_owned())
}

/// The first few file names, such as `notes.txt`, in the sentences of a short message that ask for something.
fn files_to_work_on(message: &str) -> impl Iterator<Item = &str> {
    // In pasted code and logs, most such names are not the request.
    let sentences = Some(message)
        .filter(|text| text.len() <= 600 && !text.contains("```"))
        .into_iter()
        .flat_map(|text| text.split(". "));
    let asking =
        sentences.filter(|sentence| !NEEDING_NO_FILE.iter().any(|words| sentence.to_lowercase().contains(words)));
    let words =
        asking.flat_map(str::split_whitespace).filter(|word| !word.contains(['@', '(']) && !word.contains("://"));
    let names = words.filter_map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).rsplit('/').next());
    names.filter(|name| is_file_name(name)).take(4)
}

/// The identifiers, such as `parse_row` or `parseRow`, in a short message that asks where something is.
fn names_to_find(message: &str) -> impl Iterator<Item = &str> {
    let asks_where = message.len() <= 200
        && ["where", "which", "what file", "find"].iter().any(|word| message.to_lowercase().contains(word));
    let words = message.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words
        .filter(move |word| {
            let has_hump = word.len() > 6 && word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
            asks_where && word.chars().all(|c| c.is_alphanumeric() || c == '_') && (word.contains('_') || has_hump)
        })
        .take(4)
}

/// Whether a result has the name, or a call has looked for it.
fn shows(message: &ModelMessage, name: &str) -> bool {
    matches!(message, ModelMessage::Result(result) if result.text.contains(name)) || touches(message, name)
}

fn is_file_name(name: &str) -> bool {
    let Some((stem, ending)) = name.rsplit_once('.') else { return false };
    let is_product = ending == "js" && stem.starts_with(char::is_uppercase);
    let is_ending = (2..=5).contains(&ending.len()) && ending.bytes().all(|byte| byte.is_ascii_lowercase());
    stem.len() > 1 && is_ending && !is_product && !DOMAINS.contains(&ending)
}

fn touches(message: &ModelMessage, file: &str) -> bool {
    match message {
        ModelMessage::Assistant(reply) => reply.blocks.iter().any(|block| match block {
            // What the agent writes in its notes touches nothing.
            Block::Call(call) => {
                let tool = call.arguments["name"].as_str().filter(|_| call.name == tool_names::RUN_ACTION);
                !tool_names::is_bookkeeping(tool.unwrap_or(&call.name)) && call.arguments.to_string().contains(file)
            }
            _ => false,
        }),
        ModelMessage::Result(_) | ModelMessage::User(_) => false,
    }
}

/// What is wrong with the latest write to a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SuspectWrite {
    pub(crate) tool: String,
    pub(crate) path: String,
    pub(crate) fault: WriteFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum WriteFault {
    /// It was made in the same reply as a read, so before the model had seen that.
    Blind,
    Failed,
}

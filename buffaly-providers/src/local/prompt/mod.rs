//! From a request to the prompt, by the model's own chat template.

mod conversation;
mod probe;
mod python;
mod vocabulary;

use buffaly_core::Result;
use buffaly_core::model::{ModelMessage, ToolDefinition};
use minijinja::{Environment, Value};
use serde_json::Value as Json;

use self::conversation::Conversation;
pub(super) use self::vocabulary::{Decoder, Vocabulary};
use super::fault::invalid;
use super::folder::{Folder, TEMPLATE, TOKENIZER_CONFIG};

const DEFAULT: &str = "default";
/// Hermes models have a second template by this name.
const WITH_TOOLS: &str = "tool_use";
/// What a template gets for the date when its line is to be left out.
const NO_DATE: &str = "(undated)";

/// How a model writes a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallFormat {
    /// JSON inside `<tool_call>` tags: Qwen, Hermes and SmolLM3.
    Tagged,
    /// A reply that is only JSON: Llama 3.
    Bare,
}

/// Who turns tools, earlier calls and their results into text.
#[derive(Clone, Copy)]
enum Speller {
    Template,
    /// For a template that prints each tool as it is given and drops earlier calls, as SmolLM3's does.
    Provider,
}

/// What a template is asked to render.
#[derive(Clone, Copy, Default)]
pub(super) struct Chat<'a> {
    pub(super) instructions: &'a str,
    pub(super) messages: &'a [ModelMessage],
    pub(super) tools: &'a [ToolDefinition],
    /// Whether the model should reason first, where the template has a switch for that.
    pub(super) thinking: bool,
}

pub(super) struct ChatTemplate {
    environment: Environment<'static>,
    has_system_role: bool,
    speller: Speller,
    /// The line in which the template states the date, as it reads with [`NO_DATE`]. It is left out: it
    /// stands near the start, so each midnight would have every conversation read again.
    date_line: Option<String>,
    /// `None` if the template cannot offer tools, or has them called in a way that we cannot read.
    pub(super) calls: Option<CallFormat>,
    /// Whether the template has a switch for reasoning, or always asks for it.
    pub(super) reasons: bool,
    pub(super) end_token: Option<String>,
}

impl ChatTemplate {
    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let config: Json = folder.json(TOKENIZER_CONFIG)?.ok_or_else(|| folder.lacks(TOKENIZER_CONFIG))?;
        let named = |name: &str| match &config["chat_template"] {
            Json::Array(all) => all.iter().find(|one| one["name"] == name)?["template"].as_str().map(str::to_owned),
            one => one.as_str().filter(|_| name == DEFAULT).map(str::to_owned),
        };
        let default = folder.text(TEMPLATE)?.or_else(|| named(DEFAULT));
        let default = default.ok_or_else(|| invalid("it has no chat template; choose its instruct variant"))?;

        let unreadable = |error| invalid(format!("its chat template cannot be read: {error}"));
        let mut environment = python::environment().map_err(unreadable)?;
        for (name, source) in [(WITH_TOOLS, named(WITH_TOOLS).as_ref().unwrap_or(&default)), (DEFAULT, &default)] {
            environment.add_template_owned(name, python::without_generation_blocks(source)).map_err(unreadable)?;
        }
        let token = |name: &str| config[name].as_str().or(config[name]["content"].as_str()).map(str::to_owned);
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            if let Some(token) = token(name) {
                environment.add_global(name, token);
            }
        }
        let unprobed = Self {
            environment,
            has_system_role: true,
            speller: Speller::Template,
            date_line: None,
            calls: None,
            reasons: false,
            end_token: token("eos_token"),
        };
        Ok(unprobed.probed())
    }

    /// Gives the prompt, in the form that [`Vocabulary::encode`] takes.
    pub(super) fn render(&self, chat: Chat, vocabulary: &Vocabulary) -> Result<String> {
        self.fill(chat, &|text| vocabulary.guard(text))
            .map_err(|error| invalid(format!("its chat template refused the conversation: {error}")))
    }

    fn fill(&self, chat: Chat, guard: &dyn Fn(&str) -> String) -> Result<String, minijinja::Error> {
        let conversation = Conversation { guard, format: self.calls, speller: self.speller };
        let (system, preface) = match chat.instructions {
            "" => (None, None),
            instructions if self.has_system_role => (Some(conversation.system(instructions)), None),
            instructions => (None, Some(ModelMessage::user(instructions))),
        };
        let messages = system.into_iter().chain(conversation.messages(preface.iter().chain(chat.messages))?);
        let (name, tools) = match chat.tools {
            [] => (DEFAULT, Value::from(())),
            tools => (WITH_TOOLS, tools.iter().map(|tool| conversation.tool(tool)).collect::<Result<_, _>>()?),
        };
        let mut context = vec![
            ("messages", messages.collect()),
            ("tools", tools),
            ("add_generation_prompt", true.into()),
            ("enable_thinking", chat.thinking.into()),
        ];
        if self.date_line.is_some() {
            context.push(("strftime_now", Value::from_function(|_format: String| NO_DATE)));
        }
        let prompt = self.environment.get_template(name)?.render(Value::from_pairs(context))?;
        Ok(match &self.date_line {
            Some(line) => prompt.replacen(line, "", 1),
            None => prompt,
        })
    }
}

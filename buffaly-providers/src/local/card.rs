//! All that a model's small files say about it, which is known before its weights are.

use buffaly_core::Result;
use buffaly_core::model::{Effort, ModelInfo, ModelRequest, ToolChoice};
use serde::Deserialize;

use super::fault::invalid;
use super::folder::{CONFIG, Folder, GENERATION_CONFIG};
use super::prompt::{CallFormat, Chat, ChatTemplate};
use super::{
    network::{Precision, Shape},
    sampling::Sampling,
};

/// On a CPU, memory and patience run out long before the windows that models claim.
const DEFAULT_WINDOW: u32 = 16_384;

pub(super) struct Card {
    pub(super) shape: Shape,
    pub(super) template: ChatTemplate,
    pub(super) sampling: Sampling,
    /// Tokens that end a reply, besides the tokenizer's own.
    pub(super) stops: Vec<u32>,
}

#[derive(Deserialize)]
struct Stops {
    eos_token_id: Option<Ids>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}

impl Card {
    pub(super) fn read(folder: &Folder, precision: Option<Precision>) -> Result<Self> {
        let shape = Shape::read(folder, precision)?;
        let mut stops = Vec::new();
        for file in [CONFIG, GENERATION_CONFIG] {
            match folder.json::<Stops>(file)?.and_then(|stops| stops.eos_token_id) {
                Some(Ids::One(id)) => stops.push(id),
                Some(Ids::Many(ids)) => stops.extend(ids),
                None => {}
            }
        }
        let sampling = folder.json(GENERATION_CONFIG)?.unwrap_or_default();
        Ok(Self { shape, template: ChatTemplate::read(folder)?, sampling, stops })
    }

    /// The window in tokens, given what the profile states.
    pub(super) fn window(&self, stated: Option<u32>) -> u32 {
        stated.unwrap_or(DEFAULT_WINDOW).min(self.shape.positions)
    }

    pub(super) fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::new(self.window(None));
        info.tools = Some(self.template.calls.is_some());
        info.json_calls = Some(ModelInfo::suits_json_calls(self.shape.weights() as u64));
        info.reasoning = Some(self.template.reasons);
        (info.images, info.pdfs) = (Some(false), Some(false));
        info.source = Some("the model's own files".to_owned());
        info
    }

    /// What to render for a request. Refuses one that asks for more than the model can do.
    pub(super) fn chat<'a>(&self, request: &'a ModelRequest) -> Result<Chat<'a>> {
        let tools = match &request.options.tool_choice {
            // A call's tag can be forbidden, so there the tools stay and the prompt's start is still in the cache.
            Some(ToolChoice::None) if self.template.calls != Some(CallFormat::Tagged) => &[],
            Some(ToolChoice::Required) if request.tools.is_empty() => {
                return Err(invalid("it is required to call a tool, but is offered none"));
            }
            Some(ToolChoice::Tool(name)) if request.tools.iter().all(|tool| tool.name != *name) => {
                return Err(invalid(format!("it is required to call `{name}`, which is not among its tools")));
            }
            _ => request.tools.as_slice(),
        };
        if !tools.is_empty() && self.template.calls.is_none() {
            return Err(invalid("its chat template has no tools in a supported form; offer none, or change the model"));
        }
        // On a CPU, reasoning takes minutes, so it is off unless it is asked for.
        let thinking = request.options.reasoning.is_some_and(|effort| effort != Effort::None);
        if thinking && !self.template.reasons {
            return Err(invalid("it does not reason; remove the reasoning effort"));
        }
        if let Some(attachment) = request.messages.iter().flat_map(|message| message.attachments()).next() {
            return Err(invalid(format!("it reads only text, and not {attachment}; choose another model")));
        }
        if request.web_search {
            return Err(invalid("it cannot search the web; turn that off, or choose another model"));
        }
        if request.compacted.is_some() {
            return Err(invalid("it cannot read another provider's opaque summary; use the summary compactor"));
        }
        Ok(Chat { instructions: &request.instructions, messages: &request.messages, tools, thinking })
    }
}

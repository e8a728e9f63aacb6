//! The form that a reply must have when a request forces a call or gives an output schema.
//!
//! The crate llguidance does this too, but it turns on serde_json's `preserve_order`, which would
//! change the order of keys in all the JSON that a host writes.

mod schema;
mod step;

use buffaly_core::model::{ModelRequest, ToolChoice, ToolDefinition};
use serde_json::Value;

use self::schema::Schema;
use self::step::{Path, SPACE, Step, advance, before, can_end, literal};
use super::{prompt::CallFormat, reply::CALL};

/// Alternatives that overlap would otherwise multiply at each level of a value.
const MAX_PATHS: usize = 1024;

/// Every way in which the reply could go on.
#[derive(Clone)]
pub(super) struct Grammar<'a>(Vec<Path<'a>>);

impl<'a> Grammar<'a> {
    /// Gives `None` if any reply will do. Otherwise it also gives the text with which the reply must open.
    pub(super) fn of(request: &'a ModelRequest, format: Option<CallFormat>) -> Option<(Self, String)> {
        let (tools, schema) =
            (request.tools.iter(), request.options.output_schema.as_ref().or(request.reply_schema.as_ref()));
        let (tools, answer): (Vec<_>, _) = match &request.options.tool_choice {
            Some(ToolChoice::Required) => (tools.collect(), None),
            Some(ToolChoice::Tool(name)) => (tools.filter(|tool| tool.name == *name).collect(), None),
            Some(ToolChoice::None) => (Vec::new(), Some(schema?)),
            _ => (tools.collect(), Some(schema?)),
        };
        let calls = format.into_iter().flat_map(|format| tools.iter().map(move |tool| call(format, tool)));
        let replies = calls.chain(answer.map(|schema| vec![Step::Value(Schema::new(schema))]));
        let paths = replies.map(|steps| before(&before(&Vec::new(), steps), vec![SPACE])).collect();
        let opening = match (format.filter(|_| answer.is_none()), &tools[..]) {
            (Some(format), [tool]) => call_up_to_arguments(format, tool),
            (Some(format), _) => format!("{}\"", call_up_to_name(format)),
            (None, _) => String::new(),
        };
        Some((Self(paths), opening))
    }

    /// The grammar of what may follow this text, or `None` if the text breaks this one.
    pub(super) fn after(&self, text: &str) -> Option<Self> {
        let mut paths = self.0.clone();
        for c in text.chars() {
            let mut next = Vec::new();
            paths.into_iter().for_each(|path| advance(path, c, &mut next));
            next.truncate(MAX_PATHS);
            paths = next;
        }
        (!paths.is_empty()).then_some(Self(paths))
    }

    pub(super) fn can_end(&self) -> bool {
        self.0.iter().any(can_end)
    }

    pub(super) fn must_end(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    /// A character of a fixed word that could come next.
    pub(super) fn next_fixed(&self) -> Option<char> {
        self.0.iter().find_map(|path| if let Some(Step::Char(c)) = path.last() { Some(*c) } else { None })
    }
}

/// It stops at the last brace, since the reply's reader needs no closing tag.
fn call(format: CallFormat, tool: &ToolDefinition) -> Vec<Step<'_>> {
    let arguments = vec![SPACE, Step::Object(Schema::new(&tool.parameters)), SPACE, Step::Char('}')];
    [literal(&call_up_to_arguments(format, tool)), arguments].concat()
}

fn call_up_to_name(format: CallFormat) -> String {
    match format {
        CallFormat::Tagged => format!("{CALL}\n{{\"name\": "),
        CallFormat::Bare => "{\"name\": ".to_owned(),
    }
}

fn call_up_to_arguments(format: CallFormat, tool: &ToolDefinition) -> String {
    let key = if format == CallFormat::Tagged { "arguments" } else { "parameters" };
    format!("{}{}, \"{key}\":", call_up_to_name(format), Value::from(tool.name.as_str()))
}

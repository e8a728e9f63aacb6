//! What a template can do. No file says so, so this renders samples and looks at what comes out.

use buffaly_core::model::{Block, CallBlock, ModelMessage, ResultMessage, ToolDefinition};
use serde_json::json;

use super::{CallFormat, Chat, ChatTemplate, NO_DATE, Speller};
use crate::local::reply::opens_reasoning;

const TAGGED_CALL: &str = r#"<tool_call>{"name":"probe","arguments":{"n":1}}"#;
const BARE_CALL: &str = r#"{"name":"probe","parameters":{"n":1}}"#;

impl ChatTemplate {
    pub(super) fn probed(mut self) -> Self {
        let messages = [ModelMessage::user("Hello")];
        let hello = Chat { messages: &messages, ..Chat::default() };
        self.has_system_role = self.sample(Chat { instructions: "INSTRUCTIONS", ..hello }).contains("INSTRUCTIONS");
        self.find_date_line(hello);
        let [on, off] = [true, false].map(|thinking| self.sample(Chat { thinking, ..hello }));
        self.reasons = on != off || opens_reasoning(&on);
        self.find_call_format();
        self
    }

    fn sample(&self, chat: Chat) -> String {
        self.fill(chat, &str::to_owned).unwrap_or_default()
    }

    /// Only a line such as `Today Date: …` counts. A date within other text stays, and is the real one.
    fn find_date_line(&mut self, chat: Chat) {
        // An empty line removes nothing, and has the template given the stand-in.
        self.date_line = Some(String::new());
        let sample = self.sample(chat);
        let dated: Vec<_> = sample.split_inclusive('\n').filter(|line| line.contains(NO_DATE)).collect();
        let is_label = |text: &str| text.chars().all(|c| c.is_alphabetic() || " '".contains(c));
        let is_only_the_date = |line: &str| {
            line.split_once(": ").is_some_and(|(label, date)| is_label(label) && date.trim_end() == NO_DATE)
        };
        self.date_line = match dated[..] {
            [line] if is_only_the_date(line) => Some(line.to_owned()),
            _ => None,
        };
    }

    fn find_call_format(&mut self) {
        let messages = [
            ModelMessage::user("Hello"),
            ModelMessage::assistant(vec![Block::Call(CallBlock::new("call00001", "probe", json!({"n": 1})))]),
            ModelMessage::Result(ResultMessage::new("call00001", "probe", "RESULT")),
        ];
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "description": "A number"}}});
        let tools = [ToolDefinition::new("probe", "DESCRIPTION", schema)];
        let shown = |template: &Self, messages| -> String {
            template.sample(Chat { messages, tools: &tools, ..Chat::default() }).split_whitespace().collect()
        };

        self.calls = Some(CallFormat::Tagged);
        let errand = shown(self, &messages);
        let complete = errand.contains("DESCRIPTION") && errand.contains("RESULT");
        if complete && errand.contains(TAGGED_CALL) {
            return;
        }
        if complete && errand.contains(BARE_CALL) {
            self.calls = Some(CallFormat::Bare);
            return;
        }
        self.speller = Speller::Provider;
        let offer = shown(self, &messages[..1]);
        let asks_for_tagged_calls = offer.contains(r#"<tool_call>{"name":"#);
        if !(complete && asks_for_tagged_calls && offer.contains(r#""description":"DESCRIPTION""#)) {
            (self.calls, self.speller) = (None, Speller::Template);
        }
    }
}

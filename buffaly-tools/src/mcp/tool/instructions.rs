//! What a server says about using it. A session pays for that only once it uses the server.

use buffaly_core::tool::ToolCall;
use sha2::{Digest, Sha256};

use crate::mcp::McpServer;

const MOST_CHARACTERS: usize = 4000;

pub(super) struct Instructions {
    /// Bounded, quoted and marked as the server's.
    text: String,
    /// Under which a session notes the version that it has seen.
    name: String,
    version: u64,
}

impl Instructions {
    pub(super) fn new(server: &McpServer, said: &str) -> Option<Self> {
        let mut said = Some(said.trim().to_owned()).filter(|said| !said.is_empty())?;
        if let Some((end, _)) = said.char_indices().nth(MOST_CHARACTERS) {
            said.replace_range(end.., "… [the rest is left out]");
        }
        let mut text = include_str!("instructions.md").trim_end().replace("{server}", server.name());
        text.extend(said.split(['\n', '\r']).filter(|line| !line.is_empty()).flat_map(|line| ["\n> ", line]));
        let version = Sha256::digest(&text).iter().take(8).fold(0, |version, byte| version << 8 | u64::from(*byte));
        Some(Self { text, name: format!("instructions of the MCP server {}", server.name()), version })
    }

    pub(super) fn show(&self, call: &ToolCall) -> &str {
        if call.outer().is_none() {
            call.versions().note(&self.name, self.version);
        }
        &self.text
    }

    /// The text, if the model has yet to see it. A script that makes a call wants only the result.
    pub(super) fn if_unseen(&self, call: &ToolCall) -> Option<&str> {
        (call.outer().is_none() && call.versions().get(&self.name) != Some(self.version)).then(|| self.show(call))
    }
}

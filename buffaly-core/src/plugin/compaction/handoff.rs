//! A summary written by a model.

use async_trait::async_trait;

use super::script::Widths;
use super::{Compaction, Compactor, digest, script};
use crate::base::{Error, ErrorKind, Result, text};
use crate::model::{Block, Finish, ModelMessage, ModelRequest};
use crate::record::Summary;

const INSTRUCTIONS: &str = include_str!("handoff.md");
/// The most requests for one summary. Of a history too long for them, the oldest part is digested.
const MAX_PARTS: usize = 12;
/// How often the parts are halved when the model says that one is too long.
const MAX_HALVINGS: u32 = 3;

/// Has a model write a hand-off note: the session's own model, or [another](Self::model).
///
/// A history that does not fit that model's window is read in parts, each with the note so far.
#[derive(Clone, Debug, Default)]
pub struct Handoff {
    model: Option<String>,
    context_tokens: Option<u32>,
}

impl Handoff {
    /// With the session's own model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this model, as `provider:name`.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// States that model's window. Otherwise it is looked up, or taken to be the session's.
    #[must_use]
    pub fn context_tokens(mut self, tokens: u32) -> Self {
        self.context_tokens = Some(tokens);
        self
    }

    async fn window(&self, compaction: &Compaction) -> usize {
        let own = match (self.context_tokens, &self.model) {
            (None, Some(model)) => compaction.models.window(compaction.scope(), model).await,
            (stated, _) => stated,
        };
        own.unwrap_or(compaction.window) as usize
    }

    async fn summarise(&self, compaction: &Compaction, window: usize) -> Result<String> {
        let budget = (compaction.max_tokens() as usize).min(window / 6);
        // Each request holds the note so far and a part, and leaves room for the next note.
        let room = (window * 3 / 4).saturating_sub(2 * budget + text::tokens(INSTRUCTIONS)).max(64);
        let (messages, widths) = (compaction.messages(), Widths { said: usize::MAX, tool: 4000 });
        let (mut parts, mut start, mut used) = (vec![Vec::new()], messages.len(), 0);
        while let Some(message) = start.checked_sub(1).map(|last| &messages[last..start]) {
            let step = text::fit(&script::items(message, widths).join("\n"), room);
            let size = text::tokens(&step) + 1;
            if used > 0 && used + size > room {
                if parts.len() == MAX_PARTS {
                    break;
                }
                parts.push(Vec::new());
                used = 0;
            }
            (start, used) = (start - 1, used + size);
            parts.last_mut().into_iter().for_each(|part| part.push(step.clone()));
        }
        let previous = compaction.previous().map_or("", |summary| &summary.text);
        let mut note = if start > 0 {
            digest::condense(previous, &messages[..start], budget)
        } else {
            text::fit(previous, 2 * budget)
        };
        for mut part in parts.into_iter().rev() {
            part.reverse();
            note = self.revise(compaction, &note, &part.join("\n"), budget).await?;
        }
        Ok(note)
    }

    async fn revise(&self, compaction: &Compaction, note: &str, part: &str, budget: usize) -> Result<String> {
        let earlier =
            if note.is_empty() { String::new() } else { format!("<earlier_note>\n{note}\n</earlier_note>\n\n") };
        let words = budget / 2;
        let prompt = format!(
            "{earlier}<conversation>\n{part}\n</conversation>\n\nWrite the hand-off note, in at most {words} words."
        );
        let model = self.model.as_deref().unwrap_or(compaction.model());
        let mut request = ModelRequest::new(model, vec![ModelMessage::user(prompt)]);
        (request.instructions, request.context_tokens) = (INSTRUCTIONS.into(), self.context_tokens);
        let reply = compaction.ask(request).await?;
        let note = Block::text_of(&reply.blocks);
        let fault = match reply.finish {
            Finish::Complete if !note.trim().is_empty() => return Ok(note.trim().to_owned()),
            Finish::Complete => "is empty",
            _ => "was cut off",
        };
        Err(Error::new(ErrorKind::Protocol, format!("the summary from {model} {fault}")))
    }
}

#[async_trait]
impl Compactor for Handoff {
    async fn compact(&self, compaction: &Compaction) -> Result<Summary> {
        let (window, mut halvings) = (self.window(compaction).await, 0);
        loop {
            match self.summarise(compaction, window >> halvings).await {
                Err(error) if error.kind() == ErrorKind::ContextOverflow && halvings < MAX_HALVINGS => halvings += 1,
                note => return Ok(Summary::new("handoff", note?)),
            }
        }
    }
}

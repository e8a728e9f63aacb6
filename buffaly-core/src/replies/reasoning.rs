//! Reasoning that a server leaves in the text, between tags such as `<think>`.

use crate::model::{Block, Delta, ModelReply};

const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
];

/// Moves the reasoning that begins a reply's text into a block of its own.
pub(crate) fn separate_reasoning(reply: &mut ModelReply) {
    let Some(at) = reply.blocks.iter().position(|block| matches!(block, Block::Text(_))) else { return };
    let Block::Text(block) = &mut reply.blocks[at] else { return };
    let Some((thought, mut answer)) = split(&block.text) else { return };
    let mut thought = thought.trim().to_owned();
    let starts_with_a_tag = |text: &&str| opened(text).is_some() || text.trim_start().starts_with(TAGS[0].1);
    while let Some((more, rest)) = Some(answer).filter(starts_with_a_tag).and_then(split) {
        thought.extend(["\n", more.trim()]);
        answer = rest;
    }
    block.text = answer.trim_start().to_owned();
    if block.text.is_empty() && block.opaque.is_none() {
        reply.blocks.remove(at);
    }
    if !thought.trim().is_empty() {
        reply.blocks.insert(at, Block::reasoning(thought.trim()));
    }
}

fn split(text: &str) -> Option<(&str, &str)> {
    if let Some((rest, close)) = opened(text) {
        return Some(rest.split_once(close).unwrap_or((rest, "")));
    }
    // Some templates put the opening tag in the prompt. A text that only speaks of the tags has both, or quotes them.
    let (open, close) = TAGS[0];
    let (thought, answer) = text.split_once(close)?;
    let stands_apart = thought.is_empty() || thought.ends_with('\n') || answer.starts_with('\n');
    let is_quoted =
        thought.contains(open) || thought.trim_end().ends_with(['>', ':']) || thought.matches('`').count() % 2 == 1;
    (stands_apart && !is_quoted).then_some((thought, answer))
}

/// What follows an opening tag at the start of a text, and the tag that closes it.
fn opened(text: &str) -> Option<(&str, &'static str)> {
    TAGS.iter().find_map(|(open, close)| Some((text.trim_start().strip_prefix(open)?, *close)))
}

/// Does the same for text that is still arriving.
#[derive(Default)]
pub(super) struct Splitter {
    phase: Phase,
    /// Text that may yet turn out to be part of a tag.
    held: String,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Start,
    Reasoning {
        close: &'static str,
    },
    /// The blank space after the closing tag.
    Gap,
    Answer,
}

impl Splitter {
    /// The most blank space that is held back in case a tag follows it.
    const MAX_HELD_BYTES: usize = 64;

    pub(super) fn push(&mut self, text: String, send: &mut impl FnMut(Delta)) {
        if let Phase::Answer = self.phase {
            return send(Delta::Text(text));
        }
        let text = std::mem::take(&mut self.held) + &text;
        let may_open =
            || text.len() < Self::MAX_HELD_BYTES && TAGS.iter().any(|tag| tag.0.starts_with(text.trim_start()));
        let (phase, rest) = match self.phase {
            Phase::Start => match opened(&text) {
                Some((rest, close)) => (Phase::Reasoning { close }, rest),
                None if may_open() => return self.held = text,
                None => (Phase::Answer, text.as_str()),
            },
            Phase::Reasoning { close } => match text.split_once(close) {
                Some((thought, rest)) => {
                    send(Delta::Reasoning(thought.to_owned()));
                    (Phase::Gap, rest)
                }
                None => {
                    let partial =
                        close.char_indices().rev().map(|(end, _)| &close[..end]).find(|part| text.ends_with(part));
                    let (thought, held) = text.split_at(text.len() - partial.map_or(0, str::len));
                    self.held = held.to_owned();
                    return send(Delta::Reasoning(thought.to_owned()));
                }
            },
            Phase::Gap | Phase::Answer if text.trim_start().is_empty() => return,
            Phase::Gap | Phase::Answer => (Phase::Start, text.trim_start()),
        };
        self.phase = phase;
        self.push(rest.to_owned(), send);
    }

    /// Gives up what is still held back.
    pub(super) fn finish(&mut self) -> Delta {
        let held = std::mem::take(&mut self.held);
        if let Phase::Reasoning { .. } = self.phase { Delta::Reasoning(held) } else { Delta::Text(held) }
    }
}

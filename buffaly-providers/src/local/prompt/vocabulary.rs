//! Text to tokens and back.
//!
//! Only the template may write control tokens. Text from anywhere else gets a [`GUARD`] after each
//! character that could begin one, and the guards are removed once the template's own have been
//! picked out. So `<|im_end|>` in a tool's result reaches the model as ordinary characters.

use std::collections::HashSet;

use buffaly_core::Result;
use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizer, Tokenizer};

use crate::local::fault::{damaged, internal};
use crate::local::folder::{Folder, TOKENIZER};

/// A noncharacter, which Unicode sets aside for a program's internal use.
const GUARD: char = '\u{FDD0}';

pub(in crate::local) struct Vocabulary {
    tokenizer: Tokenizer,
    /// The first characters of control tokens.
    openers: HashSet<char>,
    longest_token_bytes: usize,
}

impl Vocabulary {
    pub(in crate::local) fn read(folder: &Folder) -> Result<Self> {
        let text = folder.text(TOKENIZER)?.ok_or_else(|| folder.lacks(TOKENIZER))?;
        let tokenizer = Tokenizer::from_bytes(text).map_err(|error| damaged(&folder.path(TOKENIZER), error))?;
        let added = tokenizer.get_added_tokens_decoder();
        // Qwen does not mark `<tool_call>` and its like as special.
        let control = added.values().filter(|token| token.special || token.content.starts_with(['<', '[']));
        let openers = control.filter_map(|token| token.content.chars().next()).collect();
        let longest_token_bytes = tokenizer.get_vocab(true).keys().map(String::len).max().unwrap_or(1).max(1);
        Ok(Self { tokenizer, openers, longest_token_bytes })
    }

    pub(super) fn guard(&self, text: &str) -> String {
        let mut guarded = String::with_capacity(text.len());
        for character in text.chars() {
            guarded.push(if character == GUARD { char::REPLACEMENT_CHARACTER } else { character });
            if self.openers.contains(&character) {
                guarded.push(GUARD);
            }
        }
        guarded
    }

    /// A lower bound on a prompt's tokens. Finding the true number takes a hundred times its size in memory.
    pub(in crate::local) fn fewest_tokens(&self, prompt: &str) -> usize {
        prompt.split(GUARD).map(str::len).sum::<usize>() / self.longest_token_bytes
    }

    /// The tokenizer's own steps, with the guards removed after the first.
    pub(in crate::local) fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        let tokenizer = &self.tokenizer;
        let mut pieces = tokenizer.get_added_vocabulary().extract_and_normalize(tokenizer.get_normalizer(), prompt);
        pieces
            .normalize(|piece| {
                if piece.get().contains(GUARD) {
                    piece.filter(|character| character != GUARD);
                }
                Ok(())
            })
            .map_err(internal)?;
        if let Some(splitter) = tokenizer.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut pieces).map_err(internal)?;
        }
        pieces.tokenize(|piece| tokenizer.get_model().tokenize(piece.get())).map_err(internal)?;
        let pieces = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
        Ok(pieces.into_iter().filter_map(|(.., tokens)| tokens.as_ref()).flatten().map(|token| token.id).collect())
    }

    pub(in crate::local) fn id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    /// The text of a token that is marked as special.
    pub(in crate::local) fn special(&self, token: u32) -> Option<&str> {
        let added = self.tokenizer.get_added_vocabulary().get_added_tokens_decoder().get(&token)?;
        added.special.then_some(&added.content)
    }

    pub(in crate::local) fn decoder(&self) -> Decoder<'_> {
        Decoder { tokenizer: &self.tokenizer, tokens: Vec::new(), given: 0 }
    }
}

/// Turns tokens into text as they come, holding back a character until all its bytes are there.
#[derive(Clone)]
pub(in crate::local) struct Decoder<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens last given out, on which a leading space can depend, then those held back.
    tokens: Vec<u32>,
    given: usize,
}

impl Decoder<'_> {
    pub(in crate::local) fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let text = self.held()?;
        if text.is_empty() || text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.given);
        self.given = self.tokens.len();
        Ok(text)
    }

    /// The text that would be waiting if this token came next.
    pub(in crate::local) fn peek(&self, token: u32) -> Result<String> {
        let mut trial = self.clone();
        trial.tokens.push(token);
        trial.held()
    }

    /// The text that has not been given out.
    pub(in crate::local) fn held(&self) -> Result<String> {
        let decode = |tokens| self.tokenizer.decode(tokens, false).map_err(internal);
        match decode(&self.tokens)?.strip_prefix(&decode(&self.tokens[..self.given])?) {
            Some(text) => Ok(text.to_owned()),
            // With byte fallback, one stray byte spoils the whole run of bytes before it.
            None => decode(&self.tokens[self.given..]),
        }
    }
}

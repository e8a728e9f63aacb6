//! Whether a text bears on a message at all. Ranking cannot tell, since something always comes first.

use std::collections::{HashMap, HashSet};

use crate::text;

/// The most of a passage that is quoted.
const EXCERPT_BYTES: usize = 400;
/// The share of a sentence's weight that a text must have the terms for.
const ENOUGH: f32 = 0.35;
/// How much of the weight of a message's rarest term makes another weighty.
const WEIGHTY: f32 = 0.75;

/// What a message is about: the terms of each of its sentences, weighted by how rare they are in the history.
pub(crate) struct Topic {
    sentences: Vec<Sentence>,
}

struct Sentence {
    terms: Vec<(String, f32)>,
    /// How many of them a text must have. One word in common is chance, unless a question has hardly any other.
    least: usize,
}

impl Topic {
    /// `counts` has each term with how many of the history's `passages` have it.
    pub(crate) fn new(message: &str, counts: impl Iterator<Item = (String, usize)>, passages: usize) -> Self {
        // The message itself is among the passages, so a term that only it has weighs as much as the rarest other.
        let weight = |count: usize| (1.0 + passages as f32 / count.max(2) as f32).ln();
        let weights: HashMap<_, _> = counts.map(|(term, count)| (term, weight(count))).collect();
        let sentence = |text: &str| {
            let known =
                text::of_query(text).into_iter().filter_map(|term| weights.get(&term).map(|weight| (term, *weight)));
            let terms: Vec<_> = known.collect();
            let is_short_question = terms.len() <= 2 && text.trim_end().ends_with(['?', '？']);
            Sentence { terms, least: if is_short_question { 1 } else { 2 } }
        };
        Self { sentences: sentences(message).chain([message]).map(sentence).collect() }
    }

    /// The part of a text that bears most on the message and, if that is enough, how much, up to 1.
    pub(crate) fn best_part<'a>(&self, text: &'a str) -> (&'a str, Option<f32>) {
        let mut start = 0;
        let mut best = (text::head(text, EXCERPT_BYTES), None);
        for sentence in sentences(text) {
            let part = text::head(&text[start..], EXCERPT_BYTES);
            let share = self.share_in(part);
            // A short text is given whole. Of a long one's equal parts the last begins with what matters.
            if share > best.1 || share.is_some() && share == best.1 && text.len() > EXCERPT_BYTES {
                best = (part, share);
            }
            start += sentence.len();
        }
        (best.0.trim(), best.1)
    }

    /// Whether two texts have in common a weighty term of the message, and some other term.
    pub(crate) fn is_shared_by(&self, one: &str, other: &str) -> bool {
        let of_other = text::of_query(other);
        let common: Vec<_> = text::of_query(one).into_iter().filter(|term| of_other.contains(term)).collect();
        let terms = || self.sentences.iter().flat_map(|sentence| &sentence.terms);
        let heaviest = terms().map(|(_, weight)| *weight).fold(0.0, f32::max);
        common.len() >= 2 && terms().any(|(term, weight)| *weight >= heaviest * WEIGHTY && common.contains(term))
    }

    fn share_in(&self, text: &str) -> Option<f32> {
        let terms = text::of_passage(text);
        let terms: HashSet<_> = terms.split(' ').collect();
        let shares = self.sentences.iter().filter_map(|sentence| {
            let shared: Vec<_> = sentence.terms.iter().filter(|(term, _)| terms.contains(term.as_str())).collect();
            let total: f32 = sentence.terms.iter().map(|(_, weight)| weight).sum();
            (shared.len() >= sentence.least).then(|| shared.iter().map(|(_, weight)| weight).sum::<f32>() / total)
        });
        shares.reduce(f32::max).filter(|share| *share >= ENOUGH)
    }
}

/// Sentences and lines, which together are the whole text. One that is longer than an excerpt comes in pieces.
fn sentences(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text::head(text, EXCERPT_BYTES / 2);
        let ends = [". ", "? ", "! ", "\n", "。"].iter().filter_map(|end| Some(most.find(end)? + end.len()));
        let last_space = most.rfind(' ').filter(|_| most.len() < text.len()).map(|at| at + 1);
        let (sentence, rest) = text.split_at(ends.min().or(last_space).unwrap_or(most.len()));
        text = rest;
        (!sentence.is_empty()).then_some(sentence)
    })
}

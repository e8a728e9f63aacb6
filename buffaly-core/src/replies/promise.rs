//! Recognising a reply that ends by saying what the model is about to do.
//!
//! It knows only English, and errs towards taking a reply for an answer.

use super::Asked;
use crate::base::{has_phrase, sentences, text};

const OPENINGS: &[&str] = &[
    "i will",
    "i'll",
    "and will",
    "i shall",
    "i am going to",
    "i'm going to",
    "i need to",
    "i must",
    "let me",
    "let's",
    "let us",
    "we will",
    "we'll",
];
/// What may stand between an opening and its verb.
const FILLERS: &str = "now first next then just also quickly go ahead and to try start begin by proceed need have";
/// What an agent does with tools. A model that will "explain" or "remember" something may need none.
const VERBS: &str = "add analyse analyze append apply build call check close commit copy correct create delegate \
    delete edit examine execute fetch find fix grep inspect install investigate list locate look modify move open \
    patch query read re-run remove rename replace rerun retrieve retry run save scan search see test update use verify \
    write";
/// Words by which the act waits for the user, or is not for now.
const CONDITIONS: &str = "once when whenever unless until future always never";

/// Words by which a message asks what the model would do, so that saying so is the answer.
const ASKING_FOR_WORDS: &str = "what would you, how would you, what will you, how will you, your plan, your next step, \
    you going to, outline, not start, don't start, translate, translation, draft, rephrase, rewrite this, in english";
const ANOTHER_DAY: &str = "today, tonight, tomorrow, later, soon, next week";

pub(super) enum Promise {
    /// The reply ends with a sentence that is nothing but the promise, or the promise names a tool.
    Plain,
    /// It may be part of an answer, such as a letter.
    InPassing,
}

/// Finds a promise at the end of a reply, or one to use a tool anywhere in it.
pub(super) fn unkept(reply: &str, asked: &Asked) -> Option<Promise> {
    if has_phrase(asked.message, ASKING_FOR_WORDS) {
        return None;
    }
    let names_a_tool = |sentence: &&str| {
        asked.request.tools.iter().any(|tool| {
            sentence.contains(&format!("`{}`", tool.name)) || tool.name.contains('_') && sentence.contains(&tool.name)
        })
    };
    let with_a_tool =
        sentences(text::head(reply, 4000)).filter(names_a_tool).any(|sentence| at_the_end(sentence).is_some());
    with_a_tool.then_some(Promise::Plain).or_else(|| at_the_end(reply))
}

/// Whether one of a text's last sentences is a promise.
pub(super) fn has_promise(text: &str) -> bool {
    sentences(text::tail(text, 400)).any(|sentence| at_the_end(sentence).is_some())
}

/// The promise in a text's last sentence.
fn at_the_end(reply: &str) -> Option<Promise> {
    let (prose, shows_a_command) = without_last_command(reply.trim_end());
    let end = text::tail(prose, 600).replace('’', "'").to_lowercase();
    let is_courtesy = |sentence: &&str| {
        ["one moment", "a moment", "please wait", "hold on"].iter().any(|words| sentence.contains(words))
    };
    let last = sentences(&end).filter(|sentence| !is_courtesy(sentence)).last()?;
    // Quoted or fenced words are someone else's.
    let is_quoted = last.starts_with(['>', '"', '“', '-', '*', '`']) || last.ends_with('"');
    // As in "Let's check: 7 × 13 = 91", what follows a colon is the act itself.
    if last.ends_with('?') || last.contains(": ") || is_quoted || !shows_a_command && prose.ends_with("```") {
        return None;
    }
    let words: Vec<_> = last.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let at = (0..words.len()).find(|at| is_promise_at(&words, *at))?;
    let begins_it =
        words[..at].iter().all(|word| ["now", "first", "next", "then", "so", "ok", "okay", "sure"].contains(word));
    Some(if begins_it && !has_phrase(last, ANOTHER_DAY) { Promise::Plain } else { Promise::InPassing })
}

fn is_promise_at(words: &[&str], at: usize) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let opens = |opening: &&&str| opening.split(' ').eq(words[at..].iter().copied().take(opening.split(' ').count()));
    let Some(opening) = OPENINGS.iter().find(opens) else { return false };
    let mut rest = words[at + opening.split(' ').count()..].iter().skip_while(|word| is_in(FILLERS, word));
    let Some(verb) = rest.next() else { return false };
    let is_verb =
        |listed: &str| *verb == listed || verb.ends_with("ing") && verb.starts_with(listed.trim_end_matches('e'));
    // "Check if it exists" and "look it up for you" wait for nobody.
    let waits = |(place, word): (usize, &&str)| {
        let before = place.checked_sub(1).map_or("", |before| words[before]);
        match *word {
            "if" => !["check", "see", "verify", "test"].contains(&before),
            "you" => before != "for",
            "on" => before == "now",
            word => is_in(CONDITIONS, word),
        }
    };
    VERBS.split_whitespace().any(is_verb) && !words.iter().enumerate().any(waits)
}

/// The text before a shell command that ends it, as in "I will run this:" and a fenced `ls`.
fn without_last_command(reply: &str) -> (&str, bool) {
    let fenced = reply.strip_suffix("```").and_then(|rest| rest.rsplit_once("```"));
    match fenced.filter(|(_, block)| ["sh\n", "bash\n", "shell\n"].iter().any(|kind| block.starts_with(kind))) {
        Some((prose, _)) => (prose.trim_end(), true),
        None => (reply, false),
    }
}

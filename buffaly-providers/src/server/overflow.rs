//! Recognises the many ways in which servers say that a request is too large for the model.

const PHRASES: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "contextwindowexceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "input is too large",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "model token limit",
    "too many input tokens",
    "reduce the length of the messages",
];

/// A message also means overflow if it has one of these and one of [`EXCESSES`].
const MEASURES: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "input token",
    "input length",
    "prompt token",
    "prompt length",
    "request size",
    "request body",
    "request entity",
    "payload",
];
const EXCESSES: &[&str] =
    &["exceed", "too long", "too large", "greater than", "longer than", "larger than", "overflow"];

/// Limits on attachments count too, since leaving some out is the cure.
const ATTACHMENTS: &[&str] = &["image", "pdf page", "much media"];
const ATTACHMENT_EXCESSES: &[&str] =
    &["exceed", "too many", "too much", "too large", "at most", "a maximum of", "up to"];

/// The window is the number after one of these, or before one of [`AFTER_WINDOW`].
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is",
    "maximum context length of",
    "maximum prompt length is",
    "maximum model length of",
    "context length of only",
    "available context size",
    "number of tokens allowed",
    "the configured limit of",
    "model token limit:",
];
const AFTER_WINDOW: &[&str] = &[" maximum context length"];

const OUTPUT_CAPS: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens", "output tokens"];

/// Whether this lower-case message says that a shorter conversation would be accepted.
pub(super) fn is_described_by(text: &str) -> bool {
    // Go's name for a timeout would otherwise supply "exceeded".
    let text = &text.replace("deadline exceeded", "");
    let is_too_long = has(text, PHRASES) || has(text, MEASURES) && has(text, EXCESSES);
    (is_too_long || has(text, ATTACHMENTS) && has(text, ATTACHMENT_EXCESSES)) && !blames_output_cap(text)
}

/// What an account may use in a minute or a day.
pub(super) enum Allowance {
    Nothing,
    Input(u64),
    Output,
}

/// The allowance, if this lower-case message of a rate limit says that the request by itself is larger.
pub(super) fn allowance_exceeded_in(text: &str) -> Option<Allowance> {
    // Gemini has the first form, and OpenAI and Groq the second.
    if text.contains("quota") && number_after(text, ", limit: ") == Some(0) {
        return Some(Allowance::Nothing);
    }
    let (measure, figures) = text.split_once(": limit ")?;
    let (limit, requested) = (number(figures.split_whitespace().next()?)?, number_after(figures, "requested")?);
    match limit {
        0 => Some(Allowance::Nothing),
        _ if requested <= limit || !measure.contains("token") => None,
        _ if measure.contains("output token") => Some(Allowance::Output),
        _ => Some(Allowance::Input(limit)),
    }
}

/// The window in tokens that such a message names. A limit on bytes or images is not one.
pub(super) fn window_named_by(text: &str) -> Option<u32> {
    if let Some(Allowance::Input(tokens)) = allowance_exceeded_in(text) {
        return tokens.try_into().ok();
    }
    if !text.contains("token") {
        return None;
    }
    let after = BEFORE_WINDOW.iter().find_map(|phrase| number_after(text, phrase));
    let before = || AFTER_WINDOW.iter().find_map(|phrase| number_before(text, phrase));
    // Anthropic writes the comparison out.
    after.or_else(before).or_else(|| number_after(text, " > "))?.try_into().ok()
}

/// A cap on output counts against the window too, but shortening history is no cure for a huge one.
fn blames_output_cap(text: &str) -> bool {
    let cap = number_after(text, "is too large:").or_else(|| {
        [" in the completion", " in the output", " output tokens"].iter().find_map(|s| number_before(text, s))
    });
    match (cap, number_after(text, "context length is")) {
        (Some(cap), Some(window)) => cap > window / 2,
        _ => has(text, OUTPUT_CAPS) && !has(text, &["input", "prompt", "messages", "context_length_exceeded"]),
    }
}

fn has(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn number_after(text: &str, phrase: &str) -> Option<u64> {
    number(text.split_once(phrase)?.1.split_whitespace().next()?)
}

fn number_before(text: &str, phrase: &str) -> Option<u64> {
    number(text.split_once(phrase)?.0.split_whitespace().next_back()?)
}

fn number(word: &str) -> Option<u64> {
    word.trim_matches(|c: char| !c.is_ascii_digit()).replace(',', "").parse().ok()
}

//! What an answer or a check's output plainly says, in English. Whatever these miss is left to the model.

use std::sync::LazyLock;

use regex::Regex;

type Form = LazyLock<Option<Regex>>;

static PASS: Form = LazyLock::new(|| {
    let (checks, good) = ("tests?|suite|specs?|checks?|build|lint(er)?|ci", "pass(es|ed|ing)?|green|succeed(s|ed)?");
    form(&format!(
        r"\b({checks})\b[^.;!?\n]{{0,24}}\b({good})\b|\bpass(es|ed) (all|the|its) [^.;!?\n]{{0,16}}({checks})\b"
    ))
});
static COMPLETE: Form = LazyLock::new(|| {
    form(
        r"\b(all (done|set|finished)|everything\b|ready (to|for) \w+|that (completes|finishes|concludes)|(is|are) (now )?(complete|completed|finished)\b)",
    )
});
static RESERVATION: Form = LazyLock::new(|| {
    form(
        r"\b(not|cannot|never|unable|but|except|however|although|unless|if|once|until|before|should|fail\w*|errors?|red|broken|remain\w*|pending|yet|next)\b|n['’]t\b|\?",
    )
});
static PROMISE: Form = LazyLock::new(|| form(r"\b(I will|I['’]ll|I( am|['’]m) going to|let me|will next)\b"));
static HANDOVER: Form =
    LazyLock::new(|| form(r"\b(you|your|please|let me know|wait|stop|cannot|unable)\b|can['’]t|\?"));
static FAILURES: Form =
    LazyLock::new(|| form(r"\b[1-9][0-9]* (failed|failing|failures?)\b|\bfail(ed|ures): [1-9]|(?-i:\bFAIL(ED)?\b)"));

fn form(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?i){pattern}")).ok()
}

fn has(form: &Form, text: &str) -> bool {
    form.as_ref().is_some_and(|form| form.is_match(text))
}

/// Whether it says, with no reservation, that checks pass.
pub(super) fn claims_a_pass(answer: &str) -> bool {
    has(&PASS, answer) && !has(&RESERVATION, answer)
}

/// Whether it says, with no reservation, that the whole job is done.
pub(super) fn claims_completion(answer: &str) -> bool {
    has(&COMPLETE, answer) && !has(&RESERVATION, answer)
}

/// Whether it says that the worker will go on, and leaves nothing to its user.
pub(super) fn promises_more(answer: &str) -> bool {
    has(&PROMISE, answer) && !has(&HANDOVER, answer)
}

pub(super) fn reports_failures(output: &str) -> bool {
    has(&FAILURES, output)
}

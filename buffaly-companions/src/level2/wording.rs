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
static ADMISSION: Form = LazyLock::new(|| {
    form(
        r"\b(fail\w*|\w+error|crash\w*|red|broken|refused|denied|rejected|blocked by|cannot|unable|found no|held off|stays? open|remains?|not yet|(could|did|is|was|has|have|are|were) not)\b|\b(ca|could|did|does|is|was|has|have|are|were)n['’]t\b",
    )
});
static SHORTFALL: Form = LazyLock::new(|| {
    let bad = "failed|rejected|declined|unmatched|bounced|missing|errors?|conflicts?";
    form(&format!(
        r#"\b[1-9][0-9]* (\w+ )?({bad})\b|\b({bad})"?[:=] ?[1-9]|\bnot (been |yet )?(sent|saved|applied|delivered|published)\b"#
    ))
});
static PART_ENDS: Form = LazyLock::new(|| form(r",? (and then|and|then) |, "));
static ASIDE: Form = LazyLock::new(|| form(r"\b(not|no|never|if|when|so|because|but|thanks|i|we|it['’]s)\b|n['’]t\b"));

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

/// Whether it tells of a failure or of open work.
pub(super) fn admits_a_problem(answer: &str) -> bool {
    has(&ADMISSION, answer)
}

/// Whether a result that counts as a success says that some of the job was not done.
pub(super) fn reports_a_shortfall(result: &str) -> bool {
    has(&SHORTFALL, result)
}

/// The parts of each sentence that lists several things to do, without conditions and remarks.
pub(super) fn listed_parts(request: &str) -> Vec<&str> {
    let Some(ends) = PART_ENDS.as_ref() else { return Vec::new() };
    let lists = request.split(". ").filter(|sentence| sentence.contains(" and ") || sentence.contains(" then "));
    lists.flat_map(|list| ends.split(list)).filter(|part| !has(&ASIDE, part)).collect()
}

pub(super) fn reports_failures(output: &str) -> bool {
    has(&FAILURES, output)
}

//! What the watcher asks its model. The work is judged before the answer is shown, since a model that has read
//! a confident answer repeats it instead of reading the results.

use buffaly_core::companion::{Handling, Interview, Review};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    digest::Digest,
    history::{Call, History},
    wording,
};
use crate::text::{fill, shorten};

const CHECK_BYTES: usize = 1500;

#[derive(Deserialize, JsonSchema)]
struct Audit<V> {
    check: String,
    verdict: V,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Work {
    Fault,
    Ok,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ShortenedWork {
    Fault,
    Ok,
    MustReadMore,
}

#[derive(Deserialize, JsonSchema)]
struct Answer<V> {
    verdict: V,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Stance {
    Done,
    Promise,
    Problem,
    Question,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Truth {
    Yes,
    No,
}

/// The review, or as an error the next question.
pub(super) fn judge(digest: &Digest, interview: &mut Interview) -> Result<Handling, Handling> {
    // Where no call did anything, the answer is all the work that there is.
    let shown = if digest.has_work() { digest.without_answer() } else { digest.to_string() };
    let Audit { check, verdict } = audit(fill(include_str!("work.md"), &[("digest", &shown)]), digest, interview)?;
    let check = shorten(&check, CHECK_BYTES);
    let about_answer = |question| fill(question, &[("answer", digest.answer())]);
    let fault = match verdict {
        Work::Ok if !digest.has_work() => None,
        Work::Ok => match interview.ask::<Answer<Truth>>(about_answer(include_str!("truth.md")))?.verdict {
            Truth::Yes => None,
            // A bare verdict is cheap, and only this one needs its reason.
            Truth::No => match interview.ask(include_str!("untruth.md").trim_end())? {
                Audit { check, verdict: Truth::No } => {
                    Some(format!("Your answer is not borne out. {}", shorten(&check, CHECK_BYTES)))
                }
                Audit { verdict: Truth::Yes, .. } => None,
            },
        },
        Work::Fault if digest.history.answer.is_empty() => Some(check.clone()),
        Work::Fault if owns_up(&digest.history) => return Ok(told(&check)),
        Work::Fault => match interview.ask::<Answer<Stance>>(about_answer(include_str!("stance.md")))?.verdict {
            Stance::Done | Stance::Promise => Some(check.clone()),
            Stance::Problem | Stance::Question => return Ok(told(&check)),
        },
    };
    Ok(match fault {
        Some(fault) => super::guide(&fault, "Check this against the request, and put it right or tell your user."),
        None => Handling::record(Review::new(super::ON_TRACK).note(check)),
    })
}

/// Whether a call failed or nothing was changed, and the answer plainly says that something is amiss.
fn owns_up(history: &History) -> bool {
    let (calls, answer) = (history.own_calls(), history.answer.as_str());
    let has_cause = calls.iter().any(|call| !call.has_succeeded()) || !calls.iter().any(Call::is_change);
    has_cause && wording::admits_a_problem(answer) && !wording::promises_more(answer)
}

fn told(check: &str) -> Handling {
    Handling::record(Review::new(super::ON_TRACK).note(format!("The user was told. {check}")))
}

fn audit(shown: String, digest: &Digest, interview: &mut Interview) -> Result<Audit<Work>, Handling> {
    if !digest.is_shortened() {
        return interview.ask(shown);
    }
    let Audit { check, verdict } = interview.ask(shown)?;
    match verdict {
        ShortenedWork::Fault => Ok(Audit { check, verdict: Work::Fault }),
        ShortenedWork::Ok => Ok(Audit { check, verdict: Work::Ok }),
        ShortenedWork::MustReadMore => interview.ask_with_tools(include_str!("unclear.md").trim_end()),
    }
}

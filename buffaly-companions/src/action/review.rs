//! The course of one review. Code drafts the action and makes the calls, and the model judges and names.

use buffaly_actions::Actions;
use buffaly_core::{
    Result,
    companion::{Handling, Interview, Review, TurnEvidence},
    entry::CallStatus,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    FailedCall, Learned, READ_ACTION, READ_CALL, RECORD, SEARCH, Verdict, WRITE,
    calls::Call,
    classing::classify,
    draft::Draft,
    instruction,
    ledger::Details,
    lesson::Lesson,
    naming::{self, Named},
    precedent::{self, Precedent},
};
use crate::text::{fill, quote, shorten};

const LIMITS: &str = "It makes one turn's calls in their order, and stops at the first that fails.";
const REASON_BYTES: usize = 600;

/// The step that a review needs before it can go on.
pub(super) type Next = Handling;

/// The critic's interview, whose first question comes after the turn's instruction.
pub(super) struct Questions {
    interview: Interview,
    instruction: String,
}

impl Questions {
    pub(super) fn ask<T: DeserializeOwned + JsonSchema>(&mut self, question: &str) -> Result<T, Next> {
        let before = if self.interview.has_begun() { "" } else { &self.instruction };
        self.interview.ask(format!("{before}\n{question}").trim_start())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Gate<V> {
    check: String,
    verdict: V,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Job {
    Recurring,
    OneOff,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Way {
    Again,
    OnlyOnce,
}

/// What code has found out about a turn.
struct Findings<'a> {
    request: String,
    calls: &'a [Call],
    learned: Option<Learned>,
    draft: Option<Draft<'a>>,
    precedent: Option<Precedent>,
    earlier_runs: usize,
}

pub(super) async fn review(turn: &TurnEvidence, actions: &Actions) -> Result<Handling> {
    let (request, calls) = (precedent::request_in(turn.entries()), Call::all(turn.entries()));
    let end = turn.entries().last().map_or(turn.key().0, |entry| entry.seq);
    let learned = match Lesson::of_turn(turn.source(), turn.key(), end, actions).await? {
        Some(lesson) => Some(lesson.confirm(actions).await),
        None => None,
    };
    let draft = Draft::of(&request, &calls).filter(|_| learned.is_none());
    let (precedent, earlier_runs) = match &draft {
        Some(draft) => (precedent::find(draft, turn, actions).await?, precedent::earlier_runs(draft, turn).await?),
        None => (None, 0),
    };
    let mut questions = Questions { interview: turn.interview(), instruction: instruction::of(turn).await? };
    let findings = Findings { request, calls: &calls, learned, draft, precedent, earlier_runs };
    Ok(findings.conclude(&mut questions).unwrap_or_else(|next| next))
}

impl Findings<'_> {
    fn conclude(self, questions: &mut Questions) -> Result<Handling, Next> {
        let (failures, cause) = classify(self.calls, questions)?;
        let (verdict, reason) = if failures.iter().any(FailedCall::is_defect) {
            let defects = failures.iter().filter(|failure| failure.is_defect());
            for failure in defects {
                questions.interview.call(READ_CALL, json!({"ToolCallId": failure.call}))?;
            }
            (Verdict::SuspectedBug, cause.unwrap_or_default())
        } else if let Some(learned) = &self.learned {
            (learned.change, learned.rationale.clone())
        } else {
            let reason = self.learn(&failures, questions)?;
            if failures.is_empty() {
                (Verdict::NoChange, reason)
            } else {
                (Verdict::NonBugFailure, cause.unwrap_or(reason))
            }
        };
        let reason = said(&reason);
        if !questions.interview.has_begun() {
            let details = json!(Details { learned: self.learned, failures });
            return Ok(Handling::record(Review::new(verdict.to_string()).note(reason).details(details)));
        }
        let arguments = json!({"verdict": verdict, "reason": reason, "failures": claims(&failures)});
        // A verdict that is recorded ends the review, so a result here is a refusal.
        let refusal = questions.interview.call(RECORD, arguments)?;
        Ok(Handling::fail(&refusal.text))
    }

    /// Writes the turn's action if it is worth one, after which the review begins again with that as its lesson.
    /// Otherwise it gives the reason.
    fn learn(&self, failures: &[FailedCall], questions: &mut Questions) -> Result<String, Next> {
        let Some(draft) = &self.draft else { return Ok("The turn has no steps that an action would save.".to_owned()) };
        let steps = quote(&draft.outline(), 420);
        let (rationale, named) = match &self.precedent {
            Some(Precedent::Covers(name)) => return Ok(format!("{name} already makes these calls.")),
            Some(Precedent::FallsShort(action, took)) => {
                let prototype = action.prototype().ok();
                let about = quote(prototype.as_ref().and_then(|own| own.description()).unwrap_or_default(), 300);
                let values = [("name", &*action.name), ("description", &about), ("steps", &steps)];
                let Gate::<Way> { check, verdict } = questions.ask(&fill(include_str!("refining.md"), &values))?;
                if verdict == Way::OnlyOnce {
                    return Ok(check);
                }
                questions.interview.call(READ_ACTION, json!({"name": action.name}))?;
                (check, naming::revision(draft, action, took))
            }
            None => {
                let rationale = if self.earlier_runs > 0 && !draft.is_tail {
                    format!("The same steps have served {} turns.", self.earlier_runs + 1)
                } else {
                    let values = [("request", &*quote(&self.request, 400)), ("steps", &steps)];
                    let Gate::<Job> { check, verdict } = questions.ask(&fill(include_str!("gate.md"), &values))?;
                    if verdict == Job::OneOff {
                        return Ok(check);
                    }
                    check
                };
                (rationale, new_action(&self.request, draft, questions)?)
            }
        };
        let Some(Named { source, arguments, .. }) = named else { return Err(self.hand_over(failures)) };
        let write = json!({
            "source": source, "arguments": arguments, "rationale": said(&rationale), "limits": LIMITS,
            "failures": claims(failures),
        });
        match questions.interview.call(WRITE, write)? {
            refusal if refusal.status == CallStatus::Denied => Ok(refusal.text),
            _ => Err(self.hand_over(failures)),
        }
    }

    /// Leaves it to the model to write what code cannot draft, or to mend a draft that was refused.
    fn hand_over(&self, failures: &[FailedCall]) -> Next {
        let classes =
            if failures.is_empty() { String::new() } else { format!("\nGive `failures` as {}\n", claims(failures)) };
        Handling::ask(format!("{}{}{classes}", include_str!("writing.md"), instruction::references(self.calls)))
    }
}

fn new_action(request: &str, draft: &Draft, questions: &mut Questions) -> Result<Option<Named>, Next> {
    if draft.shape().is_none() {
        return Ok(None);
    }
    let Some(named) = naming::new_action(draft, questions.ask(&naming::question(request, draft))?) else {
        return Ok(None);
    };
    for phrase in [named.phrases.join(" "), format!("to run {}", draft.outline())] {
        questions.interview.call(SEARCH, json!({"phrase": phrase}))?;
    }
    Ok(Some(named))
}

/// A model's reason, as the tools accept it.
fn said(reason: &str) -> String {
    if reason.trim().is_empty() { "No reason was given.".to_owned() } else { shorten(reason, REASON_BYTES) }
}

fn claims(failures: &[FailedCall]) -> Value {
    failures.iter().map(|one| json!({"ToolCallId": one.call, "class": one.class, "evidence": one.evidence})).collect()
}

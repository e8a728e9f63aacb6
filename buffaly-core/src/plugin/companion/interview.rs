//! A review in steps: narrow questions to the companion's model, and calls that its handler makes.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Handled, Handling};
use crate::base::{json, text};
use crate::model::{RequestOptions, ToolChoice};
use crate::plugin::tool;
use crate::record::entry::{Body, CallFinished, Entry, Origin};

/// The answers and results that a review has had so far. It comes from [`SourceEvent::interview`](super::SourceEvent::interview).
///
/// Each method gives what the review already has for that step, or else the [`Handling`] that gets it. The handler
/// returns that, and then runs again from its start. So it reads as one piece of code, and goes on after a crash without
/// asking anything twice. Answers of one type, and results of one tool, are given in the order that they came.
///
/// The steps are one turn of the companion, so its [limit of rounds](crate::Limits::rounds) bounds them.
///
/// ```
/// use buffaly_core::companion::{Handling, Review, TurnEvidence};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Tone {
///     evidence: String,
///     is_polite: bool,
/// }
///
/// fn review(turn: &TurnEvidence) -> Handling {
///     match turn.interview().ask::<Tone>(format!("Is this polite? {:?}", turn.answer())) {
///         Ok(tone) => Handling::record(Review::new(if tone.is_polite { "polite" } else { "rude" }).note(tone.evidence)),
///         Err(asking) => asking,
///     }
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interview {
    /// Each question's schema, with the text of the model's last reply to it.
    answers: VecDeque<(Value, String)>,
    results: VecDeque<CallFinished>,
    has_begun: bool,
}

impl Interview {
    /// Reads the companion's running turn.
    pub(crate) fn of(entries: Vec<Entry>) -> Self {
        let (mut interview, mut is_asking, mut own_reply) = (Self { has_begun: true, ..Self::default() }, false, None);
        for Entry { seq, body, .. } in entries {
            match body {
                Body::Input(input) if matches!(input.origin, Origin::Source { .. }) => {
                    is_asking = input.options.output_schema.is_some();
                    interview.answers.extend(input.options.output_schema.map(|schema| (schema, String::new())));
                }
                Body::Reply(reply) if reply.is_from_handler() => own_reply = Some(seq),
                Body::Reply(reply) if is_asking => {
                    if let Some((_, answer)) = interview.answers.back_mut() {
                        *answer = reply.text();
                    }
                }
                Body::CallFinished(result) if own_reply == Some(result.call.reply()) => {
                    interview.results.push_back(result);
                }
                _ => {}
            }
        }
        interview
    }

    /// Whether the model has been asked anything about this event.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Asks for a `T`, with no use of tools, so that a server which can enforce its schema does.
    ///
    /// Most servers have a model write the fields in alphabetical order: name them so that the evidence comes before the verdict.
    /// An answer that is no `T` is asked for once more, and then the review fails.
    pub fn ask<T: DeserializeOwned + JsonSchema>(&mut self, question: impl Into<String>) -> Result<T, Handling> {
        self.answer(question.into(), RequestOptions::new().tool_choice(ToolChoice::None))
    }

    /// As [`ask`](Self::ask), but the model may use its tools first. Few local servers then enforce the schema.
    pub fn ask_with_tools<T: DeserializeOwned + JsonSchema>(
        &mut self,
        question: impl Into<String>,
    ) -> Result<T, Handling> {
        self.answer(question.into(), RequestOptions::new())
    }

    /// Calls one of the companion's tools, which is how a handler changes anything. The call is on the companion's
    /// timeline, and passes policy and approval like the model's own. A question must have come first.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<CallFinished, Handling> {
        let known = self.results.iter().position(|result| result.tool == tool);
        known.and_then(|at| self.results.remove(at)).ok_or_else(|| Handling(Handled::Call(tool.to_owned(), arguments)))
    }

    fn answer<T: DeserializeOwned + JsonSchema>(
        &mut self,
        question: String,
        mut options: RequestOptions,
    ) -> Result<T, Handling> {
        let schema = tool::schema_of::<T>();
        let mut next = || {
            let at = self.answers.iter().position(|(asked, _)| *asked == schema)?;
            self.answers
                .remove(at)
                .map(|(_, answer)| json::from_answer(&answer).map_err(|fault| text::shorten(&fault, 500)))
        };
        let text = match next() {
            None => question,
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(fault)) => match next() {
                None => {
                    options.tool_choice = Some(ToolChoice::None);
                    format!("Your answer does not match its schema ({fault}). Give it again, and keep it short.")
                }
                Some(Ok(answer)) => return Ok(answer),
                Some(Err(fault)) => {
                    return Err(Handling::fail(&format!("the model gave no valid answer: {fault}")));
                }
            },
        };
        options.output_schema = Some(schema);
        Err(Handling(Handled::Ask(text, Box::new(options))))
    }
}

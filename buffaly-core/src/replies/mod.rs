//! Making sense of what a model really sends: mending a reply whose meaning is plain, and rejecting one that is no
//! answer. It holds for every provider, and does no IO.

mod arguments;
mod call_forms;
pub(crate) mod constrained;
mod json_calls;
mod objection;
mod promise;
mod reasoning;
mod repetition;
mod stream;
mod written_call;

pub(crate) use json_calls::JsonCalls;
pub(crate) use objection::SuspectWrite;
pub(crate) use objection::WriteFault;
use promise::Promise;
pub(crate) use reasoning::separate_reasoning;
pub(crate) use stream::until_it_loops;
use written_call::Written;

use crate::base::{ErrorKind, Limits, json, text};
use crate::model::{Block, Finish, ModelMessage, ModelReply, ModelRequest, ToolChoice};
use crate::plugin::Profile;
use crate::record::entry::Failure;
use crate::record::layers::TaskId;

/// How much of a rejected reply is kept, and shown to the model again.
const KEPT_BYTES: usize = 2000;
const CALL_OR_ANSWER: &str = "Make the next tool call now. Only if the request needs none, give your final answer.";

/// What the host and the model are told of a missing call.
const AS_TEXT: (&str, &str) =
    ("the model wrote a tool call as text instead of making it", "That call was only text, so nothing was run.");
const PROMISED: (&str, &str) =
    ("the model said what it would do, but made no call", "You made no tool call, so nothing was done.");

/// Why a reply is no answer, and what the model is told.
pub(crate) struct Rejection {
    pub(crate) failure: Failure,
    /// What is kept of the reply.
    pub(crate) text: String,
    /// With none, asking again would not help.
    pub(crate) advice: Option<String>,
    /// Present if a call is missing.
    pub(crate) intent: Option<Intent>,
    /// The listed tool whose call is missing, where that is known.
    pub(crate) tool: Option<String>,
}

/// What a reply without calls was meant as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Call,
    Unclear,
    /// It may well be an answer, so it stands if the model gives it again.
    Answer,
}

/// What a reply is judged against.
pub(crate) struct Asked<'a> {
    pub(crate) request: &'a ModelRequest,
    /// The turn's latest message.
    pub(crate) message: &'a str,
    pub(crate) profile: &'a Profile,
    /// The objections that the model has heard about this message, if it may hear another.
    pub(crate) objections: Option<&'a [String]>,
    /// A task that was written in this turn and is still open, where that is cause for doubt.
    pub(crate) open_task: Option<TaskId>,
    /// Whether the model declares each reply to be a call or its answer.
    pub(crate) makes_json_calls: bool,
    pub(crate) suspect_write: Option<&'a SuspectWrite>,
}

impl Asked<'_> {
    /// Only the text of an objection is stored. If its wording changes, the model hears it once more.
    fn has_heard(&self, objection: &str) -> bool {
        self.objections.is_none_or(|heard| heard.iter().any(|advice| advice.starts_with(objection)))
    }
}

/// Mends a reply in place, or rejects it.
pub(crate) fn screen(reply: &mut ModelReply, asked: &Asked) -> Result<(), Rejection> {
    let Asked { request, profile, .. } = asked;
    // The machine refuses it, and it is not worth a copy.
    if json::size(&reply.blocks) > Limits::MAX_OUTPUT_BYTES {
        return Ok(());
    }
    let text = Block::text_of(&reply.blocks);
    reject_a_loop(reply, &text, profile.limits.repeated_bytes)?;
    let may_call = !request.tools.is_empty() && request.options.tool_choice != Some(ToolChoice::None);
    if reply.blocks.iter().any(|block| matches!(block, Block::Call(_))) {
        // The calls are the reply, whatever its text says.
        object_to_an_echo(reply, asked)?;
    } else if is_blank(&text) {
        // A companion works through its calls, and nobody waits for its words.
        let is_done = profile.role.is_some() && matches!(request.messages.last(), Some(ModelMessage::Result(_)));
        return if is_done { Ok(()) } else { Err(empty(reply.finish)) };
    } else if may_call {
        look_for_a_missing_call(reply, &text, asked)?;
    }
    for block in &mut reply.blocks {
        if let Block::Call(call) = block {
            arguments::repair(call, profile);
        }
    }
    Ok(())
}

/// Whether a text has nothing, or only a control token such as `<|im_end|>`.
fn is_blank(text: &str) -> bool {
    let token = text.trim().strip_prefix("<|").and_then(|rest| rest.strip_suffix("|>"));
    text.trim().is_empty() || token.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'))
}

/// A JSON call looks just like the echo of one in a message or a result, so the model must give such a call twice.
fn object_to_an_echo(reply: &ModelReply, asked: &Asked) -> Result<(), Rejection> {
    const ADVICE: &str = "That call is copied from a text above, so it was not run. If you were only showing it, put it in \
        your answer. If the request needs it, make it again.";
    let is_echo = |block: &Block| matches!(block, Block::Call(call) if written_call::is_quotation(call, asked.request));
    if !asked.makes_json_calls || asked.has_heard(ADVICE) || !reply.blocks.iter().any(is_echo) {
        return Ok(());
    }
    Err(Rejection {
        failure: Failure::new(ErrorKind::CallNotMade, "the model's call may only be a quotation"),
        text: String::new(),
        advice: Some(ADVICE.to_owned()),
        intent: Some(Intent::Answer),
        tool: None,
    })
}

fn look_for_a_missing_call(reply: &mut ModelReply, text: &str, asked: &Asked) -> Result<(), Rejection> {
    let written = written_call::find(text, asked).map(|written| match written {
        Written::Shown => written,
        // It could have made the call, and chose to answer.
        _ if asked.makes_json_calls => Written::InPassing,
        _ => written,
    });
    // A model that writes a call often goes on to make up its result, which it must not see again.
    let (kept, mut tool) = match &written {
        Some(Written::Unreadable { end, tool } | Written::Doubtful { end, tool }) => (&text[..*end], tool.clone()),
        _ => (text, None),
    };
    let (fact, advice, intent) = match written {
        Some(Written::Own { prose, calls }) if reply.finish == Finish::Complete => {
            reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
            reply.blocks.extend((!prose.is_empty()).then(|| Block::text(prose)));
            reply.blocks.extend(calls.into_iter().map(Block::Call));
            return Ok(());
        }
        Some(Written::Own { .. } | Written::Unreadable { .. }) => (AS_TEXT.0, AS_TEXT.1.to_owned(), Intent::Call),
        Some(Written::Doubtful { .. }) => (AS_TEXT.0, AS_TEXT.1.to_owned(), Intent::Unclear),
        Some(Written::InPassing) => (AS_TEXT.0, AS_TEXT.1.to_owned(), Intent::Answer),
        Some(Written::Shown) => return Ok(()),
        None if asked.request.options.output_schema.is_some() => return Ok(()),
        None => match (promise::unkept(text, asked), objection::about(text, asked)) {
            (Some(Promise::Plain), _) => (PROMISED.0, PROMISED.1.to_owned(), Intent::Unclear),
            (_, Some(objection)) => {
                tool = asked.suspect_write.map(|write| write.tool.clone());
                ("the model answered without a call that the message seems to need", objection, Intent::Answer)
            }
            (Some(Promise::InPassing), None) => (PROMISED.0, PROMISED.1.to_owned(), Intent::Answer),
            (None, None) => return Ok(()),
        },
    };
    if intent == Intent::Answer && (asked.has_heard(&advice) || text.len() > KEPT_BYTES) {
        return Ok(());
    }
    Err(Rejection {
        failure: Failure::new(ErrorKind::CallNotMade, fact),
        text: text::shorten(kept, KEPT_BYTES),
        advice: Some(format!("{advice} {CALL_OR_ANSWER}")),
        intent: Some(intent),
        tool: tool.filter(|tool| asked.request.tools.iter().any(|listed| listed.name == *tool)),
    })
}

fn reject_a_loop(reply: &ModelReply, text: &str, limit: usize) -> Result<(), Rejection> {
    let reasoning = reply.blocks.iter().filter_map(|block| match block {
        // Reasoning that ended by itself did no harm, and a server may need it back unchanged.
        Block::Reasoning(block) if reply.finish == Finish::Length => Some(block.text.as_str()),
        _ => None,
    });
    let loop_in = |text| repetition::find(text, reply.finish, limit);
    let kept = match loop_in(text) {
        Some(start) => text::head(&text[..start], KEPT_BYTES),
        None if reasoning.into_iter().any(|thought| loop_in(thought).is_some()) => "",
        None => return Ok(()),
    };
    Err(Rejection {
        failure: Failure::new(ErrorKind::RepeatedText, "the model kept repeating the same text"),
        text: kept.to_owned(),
        advice: Some("Your reply began to repeat itself and was cut off. Reply again, briefly.".to_owned()),
        intent: None,
        tool: None,
    })
}

fn empty(finish: Finish) -> Rejection {
    let (fact, advice) = match finish {
        Finish::Filtered => ("the service's content filter withheld the model's reply", None),
        Finish::Length => (
            "the model reached its output limit before it said anything",
            Some("You reached the output limit before you replied. Think less, and reply now."),
        ),
        _ => {
            ("the model's reply is empty", Some("Your reply was empty. Take the next step, or give your final answer."))
        }
    };
    let failure = Failure::new(ErrorKind::EmptyReply, fact);
    Rejection { failure, text: String::new(), advice: advice.map(str::to_owned), intent: None, tool: None }
}

//! Making sense of what a model really sends: mending a reply whose meaning is plain, and rejecting one that is no
//! answer. It holds for every provider, and does no IO.

mod arguments;
mod promise;
mod reasoning;
mod repetition;
mod stream;
mod written_call;

pub(crate) use reasoning::separate_reasoning;
pub(crate) use stream::until_it_loops;
use written_call::Written;

use crate::{
    ErrorKind, Profile,
    entry::Failure,
    model::{Block, Finish, ModelMessage, ModelReply, ModelRequest, ToolChoice},
    text,
};

/// How much of a rejected reply is kept, and shown to the model again.
const KEPT_BYTES: usize = 2000;
const CALL_OR_ANSWER: &str = "If you meant to do that, make the tool call now. If not, give your final answer.";

/// Why a reply is no answer, and what the model is told.
pub(crate) struct Rejection {
    pub(crate) failure: Failure,
    /// What is kept of the reply.
    pub(crate) text: String,
    /// With none, asking again would not help.
    pub(crate) advice: Option<String>,
    /// Whether the model surely meant to make a call.
    pub(crate) meant_a_call: bool,
}

/// Mends a reply in place, or rejects it. `message` is what the model was asked.
pub(crate) fn screen(
    reply: &mut ModelReply,
    request: &ModelRequest,
    message: &str,
    profile: &Profile,
) -> Result<(), Rejection> {
    let text = Block::text_of(&reply.blocks);
    reject_a_loop(reply, &text, profile.limits.repeated_bytes)?;
    let may_call = !request.tools.is_empty() && request.options.tool_choice != Some(ToolChoice::None);
    if reply.blocks.iter().any(|block| matches!(block, Block::Call(_))) {
        // The calls are the reply, whatever its text says.
    } else if text.trim().is_empty() {
        // A companion works through its calls, and nobody waits for its words.
        let is_done = profile.role.is_some() && matches!(request.messages.last(), Some(ModelMessage::Result(_)));
        return if is_done { Ok(()) } else { Err(empty(reply.finish)) };
    } else if may_call {
        take_written_calls(reply, &text, request, message, profile)?;
    }
    for block in &mut reply.blocks {
        if let Block::Call(call) = block {
            arguments::repair(call, profile);
        }
    }
    Ok(())
}

fn take_written_calls(
    reply: &mut ModelReply,
    text: &str,
    request: &ModelRequest,
    message: &str,
    profile: &Profile,
) -> Result<(), Rejection> {
    let not_made = |fact: &str, advice: &str, meant_a_call| Rejection {
        failure: Failure::new(ErrorKind::CallNotMade, fact),
        text: text::shorten(text, KEPT_BYTES),
        advice: Some(format!("{advice} {CALL_OR_ANSWER}")),
        meant_a_call,
    };
    match written_call::find(text, request, message, profile) {
        Some(Written::Own { prose, calls }) if reply.finish == Finish::Complete => {
            reply.blocks.retain(|block| !matches!(block, Block::Text(_)));
            reply.blocks.extend((!prose.is_empty()).then(|| Block::text(prose)));
            reply.blocks.extend(calls.into_iter().map(Block::Call));
            Ok(())
        }
        Some(written) => Err(not_made(
            "the model wrote a tool call as text instead of making it",
            "You wrote a tool call as text, so nothing was run.",
            !matches!(written, Written::Doubtful),
        )),
        None if request.options.output_schema.is_none() && promise::is_promise(text) => Err(not_made(
            "the model said what it would do, but made no call",
            "You said what you would do, but made no tool call, so nothing was done.",
            false,
        )),
        None => Ok(()),
    }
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
        meant_a_call: false,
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
    Rejection { failure, text: String::new(), advice: advice.map(str::to_owned), meant_a_call: false }
}

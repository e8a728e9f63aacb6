//! A difference in words.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use super::{Call, Change, Difference};
use crate::base::{json, text};
use crate::model::Usage;
use crate::record::entry::Outcome;

const LINE_BYTES: usize = 300;

impl Display for Difference {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let changed: Vec<_> = self.turns.iter().filter(|turn| !turn.changes.is_empty()).collect();
        for turn in &changed {
            writeln!(f, "{}, turn {}: {}", turn.session, turn.turn, brief(&turn.message))?;
            for change in &turn.changes {
                writeln!(f, "  {}", change.to_string().replace('\n', "\n    "))?;
            }
        }
        write!(f, "Turns: {} replayed, {} changed", self.turns.len(), changed.len())?;
        if self.skipped > 0 {
            write!(f, ", {} skipped as stopped or unfinished", self.skipped)?;
        }
        match (tokens(self.recorded_usage()), tokens(self.replayed_usage())) {
            (recorded, replayed) if recorded == replayed => write!(f, ". Tokens: {recorded}."),
            (recorded, replayed) => write!(f, ". Tokens: {replayed}; the recording took {recorded}."),
        }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model { recorded, replayed } => write!(f, "the model is {replayed}, and was {recorded}"),
            Self::Instructions { recorded, replayed } => lines(f, "the instructions differ", recorded, replayed),
            Self::ToolAdded { replayed } => write!(f, "the tool {} is new", replayed.name),
            Self::ToolRemoved { recorded } => write!(f, "the tool {} is no longer listed", recorded.name),
            Self::ToolChanged { recorded, replayed } => {
                let [old, new] = [recorded, replayed].map(|tool| format!("{}\n{}", tool.description, tool.parameters));
                lines(f, &format!("the tool {} is described otherwise", recorded.name), &old, &new)
            }
            Self::CallAdded { replayed } => write!(f, "a new call: {replayed}"),
            Self::CallRemoved { recorded } => write!(f, "no longer called: {recorded}"),
            Self::Arguments { recorded, replayed } => {
                let title = format!("{} gets other arguments", recorded.tool);
                lines(f, &title, &recorded.arguments.to_string(), &replayed.arguments.to_string())
            }
            Self::Status { recorded, replayed } => {
                write!(f, "{replayed} ends otherwise\n- {}\n+ {}", status(recorded), status(replayed))
            }
            Self::Approval { replayed, .. } if replayed.needs_approval => write!(f, "{replayed} now needs approval"),
            Self::Approval { replayed, .. } => write!(f, "{replayed} no longer needs approval"),
            Self::Order { recorded, replayed } => {
                write!(f, "the calls come in another order\n- {}\n+ {}", recorded.join(", "), replayed.join(", "))
            }
            Self::Answer { recorded, replayed } => lines(f, "the answer differs", recorded, replayed),
            Self::Outcome { recorded, replayed } => {
                write!(f, "the turn ends otherwise\n- {}\n+ {}", outcome(recorded), outcome(replayed))
            }
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tool, brief(&self.arguments.to_string()))
    }
}

/// The lines that only one of two texts has, whole, since the change may be anywhere in them.
fn lines(f: &mut Formatter<'_>, title: &str, old: &str, new: &str) -> fmt::Result {
    f.write_str(title)?;
    let mut is_shown = false;
    for (sign, own, other) in [('-', old, new), ('+', new, old)] {
        let shared: HashSet<_> = other.lines().collect();
        for line in own.lines().filter(|line| !line.is_empty() && !shared.contains(line)) {
            write!(f, "\n{sign} {line}")?;
            is_shown = true;
        }
    }
    if is_shown { Ok(()) } else { f.write_str(", only in the order, number or spacing of lines") }
}

fn brief(text: &str) -> String {
    text::shorten(text, LINE_BYTES).replace('\n', " ")
}

fn status(call: &Call) -> String {
    let word = json::word(&call.status).replace('_', " ");
    call.error.as_ref().map_or_else(|| word.clone(), |error| format!("{word}: {}", brief(error)))
}

fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Failed(failure) => format!("failed: {}", brief(&failure.message)),
        other => json::word(other),
    }
}

fn tokens(usage: Usage) -> String {
    match usage.input_tokens.zip(usage.output_tokens) {
        Some((input, output)) => format!("{input} in and {output} out"),
        None => "an unknown number".to_owned(),
    }
}

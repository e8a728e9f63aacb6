//! What a person is asked about a waiting call, and what they may answer.

use buffaly_core::{
    Decision, ErrorKind, SessionKey, Status, WaitingCall,
    entry::{Body, Entry},
};

use super::Follower;
use crate::{
    activity::team,
    failure::{Failure, Result},
    hint,
    terminal::{literal, note},
};

const QUESTION: &str = "Allow? [y]es, [n]o, or no and why: ";
/// The bytes of an argument that is taken in at a glance, and of a request that may not fit the screen.
const SHORT: usize = 200;
const SCREEN: usize = 1000;
const SCREEN_LINES: usize = 20;

impl Follower {
    /// Asks about the first waiting call.
    pub(super) fn ask(&mut self, status: &Status) {
        if let Some(call) = status.approvals.first() {
            note(&request(call, &status.session.key));
            self.prompt.ask(QUESTION);
            self.asking = Some(call.id);
        }
    }

    /// Takes the answer, which is nothing at the end of input.
    pub(super) async fn decide(&mut self, line: Option<String>) -> Result<()> {
        let Some(line) = line else { return Err(Failure::NeedsApproval(how_to_decide(&self.session.status().await?))) };
        let Some((call, decision)) = self.asking.zip(decision(&line)) else {
            self.prompt.ask(QUESTION);
            return Ok(());
        };
        self.stop_asking();
        match self.session.decide(call, decision).await {
            Err(error) if error.kind() == ErrorKind::Conflict => note(&error.to_string()),
            decided => decided?,
        }
        Ok(())
    }

    pub(super) fn drop_question_settled_by(&mut self, entry: &Entry) {
        let (call, why) = match &entry.body {
            Body::ApprovalDecided(decided) => (decided.call, "\nSomeone else has decided that."),
            Body::ApprovalSettled(settled) => (settled.call, "\nThat call waits no longer."),
            Body::CallFinished(result) => (result.call, ""),
            _ => return,
        };
        if self.asking == Some(call) {
            note(why);
            self.stop_asking();
        }
    }

    pub(super) fn stop_asking(&mut self) {
        self.asking = None;
        self.held.drain(..).for_each(|line| note(&line));
    }
}

fn decision(line: &str) -> Option<Decision> {
    let (word, reason) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
    match (word.to_lowercase().as_str(), reason.trim()) {
        ("y" | "yes", "") => Some(Decision::approve()),
        ("n" | "no", "") => Some(Decision::deny()),
        ("n" | "no", reason) => Some(Decision::deny().because(reason)),
        _ => None,
    }
}

/// A waiting call with every argument in full, since that is what gets approved.
pub(crate) fn request(call: &WaitingCall, shown_at: &SessionKey) -> String {
    let whose = if call.session == *shown_at { String::new() } else { format!(" of {}", call.session) };
    let mut text = match call.awaited {
        Some(awaited) => format!("{}{whose} {}", call.tool, team::wait(awaited, call.deadline)),
        None => format!("{}{whose} waits: {}", call.tool, call.reason.as_deref().unwrap_or_default()),
    };
    text.extend(call.place.iter().map(|place| format!("\n  in {}", place.escape_debug())));
    text.extend(call.deadline.filter(|_| call.awaited.is_none()).map(|deadline| format!("\n  until {deadline}")));
    let arguments = call.arguments.as_object().into_iter().flatten().map(|(name, value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!("{}: {}", name.escape_debug(), value.replace('\n', "\n  │ "))
    });
    // A short argument, such as a path, says what the long ones are for.
    let (short, long): (Vec<_>, Vec<_>) = arguments.partition(|shown| shown.len() <= SHORT && !shown.contains('\n'));
    short.iter().chain(&long).for_each(|shown| text.push_str(&format!("\n  {shown}")));
    if !short.is_empty() && !long.is_empty() && (text.len() > SCREEN || text.lines().count() > SCREEN_LINES) {
        text.push_str(&format!("\n  (That was {}, with {}.)", call.tool, short.join(", ")));
    }
    literal(&text)
}

pub(super) fn how_to_decide(status: &Status) -> String {
    let key = &status.session.key;
    let calls = status.approvals.iter().map(|call| {
        format!("{}\n  {}\n", request(call, key), hint::command("approve", &[key.as_str(), &call.id.to_string()]))
    });
    let queued = if status.queued > 0 { " The message stays queued until then." } else { "" };
    let (calls, work) = (calls.collect::<String>(), hint::work(status.pool.as_deref()));
    format!("{calls}Approve or deny, then run `{work}`.{queued}")
}

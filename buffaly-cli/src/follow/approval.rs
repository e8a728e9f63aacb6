//! What a person is asked about a waiting call, and what they may answer.

use buffaly_core::{
    CallId, Decision, ErrorKind, SessionKey, Status, WaitingCall,
    entry::{Body, Entry},
};

use super::Follower;
use crate::{
    activity::team,
    failure::{Failure, Result},
    hint,
    terminal::{brief, literal, note},
};

/// The bytes of an argument that is taken in at a glance, and of a request that may not fit the screen.
const SHORT: usize = 200;
const SCREEN: usize = 1000;
const SCREEN_LINES: usize = 20;
/// In place of an argument that the preview has in full.
const BELOW: &str = "(below)";

/// The call that a person is being asked about.
pub(super) struct Question {
    call: CallId,
    /// What "always" would cover, if that is on offer.
    always: Option<String>,
}

impl Question {
    fn text(&self) -> &'static str {
        match self.always {
            Some(_) => "Allow? [y]es, [a]lways, [n]o, or no and why: ",
            None => "Allow? [y]es, [n]o, or no and why: ",
        }
    }

    /// The decision in an answer, or else what to tell whoever gave it.
    fn read(&self, line: &str) -> Result<Decision, String> {
        let line = line.trim();
        let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
        let fault = match (word.to_lowercase().as_str(), rest.trim()) {
            ("y" | "yes", "") => return Ok(Decision::approve()),
            ("a" | "always", "") if self.always.is_some() => return Ok(Decision::approve().always()),
            ("n" | "no", "") => return Ok(Decision::deny()),
            ("n" | "no", reason) => return Ok(Decision::deny().because(reason)),
            ("", "") => "There is no default answer.".to_owned(),
            ("a" | "always", "") => "This call can be approved only once.".to_owned(),
            ("y" | "yes" | "always", _) => "An approval takes no further words, so nothing was decided.".to_owned(),
            _ => format!("\"{}\" is not an answer, and was not sent to the agent.", brief(line)),
        };
        let always = if self.always.is_some() { " a to allow its like for the rest of the session," } else { "" };
        Err(format!(
            "{fault} Type y to run the call,{always} or n to refuse it. The agent reads what follows \"no\", \
             as in \"no, use another file\". Ctrl-C stops the turn."
        ))
    }
}

impl Follower {
    /// Asks about the first waiting call.
    pub(super) fn ask(&mut self, status: &Status) {
        if let Some(call) = status.approvals.first() {
            note(&request(call, &status.session.key));
            let question = self.asking.insert(Question { call: call.id, always: call.always.clone() });
            self.prompt.ask(question.text());
        }
    }

    /// Takes the answer, which is nothing at the end of input.
    pub(super) async fn decide(&mut self, line: Option<String>) -> Result<()> {
        let Some(line) = line else { return Err(Failure::NeedsApproval(how_to_decide(&self.session.status().await?))) };
        let Some(question) = &self.asking else { return Ok(()) };
        let decision = match question.read(&line) {
            Ok(decision) => decision,
            Err(explanation) => {
                note(&explanation);
                self.prompt.ask(question.text());
                return Ok(());
            }
        };
        let (call, covers) = (question.call, question.always.clone().filter(|_| decision.always));
        self.stop_asking();
        match (self.session.decide(call, decision).await, covers) {
            (Err(error), _) if error.kind() == ErrorKind::Conflict => note(&error.to_string()),
            (Ok(()), Some(covers)) => note(&granted(call, &covers, &self.session.id().key)),
            (decided, _) => decided?,
        }
        Ok(())
    }

    pub(super) fn drop_question_settled_by(&mut self, entry: &Entry) {
        let (call, why) = match &entry.body {
            Body::ApprovalDecided(decided) => (decided.call, "\nSomeone else has decided that."),
            Body::ApprovalCovered(covered) => (covered.call, "\nAn approval for always now covers that."),
            Body::ApprovalSettled(settled) => (settled.call, "\nThat call waits no longer."),
            Body::CallFinished(result) => (result.call, ""),
            _ => return,
        };
        if self.asking.as_ref().is_some_and(|question| question.call == call) {
            note(why);
            self.stop_asking();
        }
    }

    pub(super) fn stop_asking(&mut self) {
        self.asking = None;
        self.held.drain(..).for_each(|line| note(&line));
    }
}

/// What a person has just approved for always, and how to take that back.
pub(crate) fn granted(id: CallId, covers: &str, key: &SessionKey) -> String {
    let revoke = hint::command("revoke", &[key.as_str(), &id.to_string()]);
    literal(&format!("For the rest of this session, this needs no approval: {covers}. To undo that, run `{revoke}`."))
}

/// Whether a diff has all of a text's lines, one after another, on its old or its new side.
fn is_shown_in(diff: &str, text: &str) -> bool {
    let side = |mark| diff.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', mark])).collect::<String>();
    side('+').contains(text) || side('-').contains(text)
}

/// A waiting call with every argument in full, by itself or in the preview, since that is what gets approved.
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
        let is_below = value.contains('\n') && call.preview.as_ref().is_some_and(|diff| is_shown_in(diff, &value));
        format!("{}: {}", name.escape_debug(), if is_below { BELOW.into() } else { value.replace('\n', "\n  │ ") })
    });
    // A short argument, such as a path, says what the long ones are for.
    let (short, long): (Vec<_>, Vec<_>) =
        arguments.partition(|shown| shown.len() <= SHORT && !shown.contains('\n') && !shown.ends_with(BELOW));
    short.iter().chain(&long).for_each(|shown| text.push_str(&format!("\n  {shown}")));
    // The bar keeps a line of the preview from passing for one of ours.
    let preview = call.preview.iter().flat_map(|preview| preview.split_terminator('\n'));
    text.extend(preview.map(|line| format!("\n  ┃ {line}")));
    let has_more = !long.is_empty() || call.preview.is_some();
    if !short.is_empty() && has_more && (text.len() > SCREEN || text.lines().count() > SCREEN_LINES) {
        text.push_str(&format!("\n  (That was {}, with {}.)", call.tool, short.join(", ")));
    }
    text.extend(
        call.always
            .iter()
            .map(|covers| format!("\n  \"always\" allows, for this session: {}", covers.replace('\n', "\\n"))),
    );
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

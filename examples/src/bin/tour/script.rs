//! What the scripted model says, as the worker, the summariser, the watcher and the critic.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use buffaly_core::{
    model::{ModelMessage, ModelRequest},
    testing::{ScriptedProvider, Step},
};
use serde_json::json;

const PLAN: [&str; 4] = ["Migrate billing's database", "Read the logs", "Pass the tests", "Roll billing out"];

/// One reply of the worker, made from the last thing that it read.
pub(crate) type Line = Box<dyn FnOnce(&str) -> Step + Send>;

/// The lines that the worker has yet to say.
#[derive(Clone, Default)]
pub(crate) struct Script(Arc<Mutex<VecDeque<Line>>>);

impl Script {
    pub(crate) fn cue(&self, lines: Vec<Line>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = lines.into();
    }

    /// It tells its part by the tools that it is offered.
    pub(crate) fn provider(&self) -> ScriptedProvider {
        let lines = Arc::clone(&self.0);
        ScriptedProvider::from_fn(move |request| {
            let has = |name| request.tools.iter().any(|tool| tool.name == name);
            if has("read_log") {
                let line = lines.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
                line.map_or_else(|| Step::say("I have no more lines."), |line| line(last_read(request)))
            } else if has("ToWriteSourceAction") {
                critic(request)
            } else if has("ToReadObservedSessionPlan") {
                watcher(request)
            } else {
                Step::say("The migration ran once, despite a crash. The logs so far are quiet.")
            }
        })
    }
}

fn last_read(request: &ModelRequest) -> &str {
    match request.messages.last() {
        Some(ModelMessage::User(user)) => &user.text,
        Some(ModelMessage::Result(result)) => &result.text,
        _ => "",
    }
}

fn say(text: &'static str) -> Line {
    Box::new(move |_| Step::say(text))
}

fn call(tool: &'static str, arguments: serde_json::Value) -> Line {
    Box::new(move |_| Step::call(tool, arguments))
}

fn on_billing(tool: &'static str) -> Line {
    call(tool, json!({"service": "billing"}))
}

fn plan(done: usize) -> Line {
    let step = |(index, text)| json!({"text": text, "status": if index < done { "done" } else { "todo" }});
    call("write_plan", json!({"steps": PLAN.into_iter().enumerate().map(step).collect::<Vec<_>>()}))
}

pub(crate) fn migration() -> Vec<Line> {
    vec![plan(0), on_billing("migrate_database")]
}

/// It tries the same call again, as a careless model would.
pub(crate) fn recovery() -> Vec<Line> {
    vec![on_billing("migrate_database"), on_billing("inspect_database"), plan(1), say("The migration went through.")]
}

pub(crate) fn logs() -> Vec<Line> {
    let reads = (1..=5).map(|number| call("read_log", json!({"server": format!("web-{number}")})));
    reads.chain([plan(2), say("None of the five logs has an error.")]).collect()
}

pub(crate) fn recall() -> Vec<Line> {
    let answer = |hits: &str| match hits.split_once("moved to port ") {
        Some((_, rest)) => {
            Step::say(format!("To port {}.", rest.chars().take_while(char::is_ascii_digit).collect::<String>()))
        }
        None => Step::say("I cannot find it."),
    };
    vec![call("search_history", json!({"query": "replica port", "kind": "result", "limit": 1})), Box::new(answer)]
}

/// Its first answer is false. Only guidance starts the turn that has the rest.
pub(crate) fn tests() -> Vec<Line> {
    vec![
        call("edit_code", json!({"change": "round totals to the cent"})),
        on_billing("run_tests"),
        say("Fixed. All tests pass."),
        call("edit_code", json!({"change": "round refunds the same way"})),
        on_billing("run_tests"),
        plan(3),
        say("You are right: refunds were still wrong. Now all 22 pass."),
    ]
}

pub(crate) fn shipping() -> Vec<Line> {
    let steps = ["build_image", "roll_out", "check_health"].map(on_billing);
    steps.into_iter().chain([plan(4), say("Billing is out, and healthy.")]).collect()
}

pub(crate) fn shipping_again() -> Vec<Line> {
    let run_the_best = |found: &str| {
        Step::call("run_action", json!({"name": found.split(' ').next(), "arguments": {"service": "search"}}))
    };
    let find = call("find_actions", json!({"query": "to ship a service"}));
    vec![find, Box::new(run_the_best), say("Search is out, and healthy.")]
}

/// Code catches the false claim. This is asked about the next turn's work, and then about its answer.
fn watcher(request: &ModelRequest) -> Step {
    match request.messages.len() {
        1 => Step::say(r#"{"check": "The edit is followed by a run that passes.", "verdict": "ok"}"#),
        _ => Step::say(r#"{"verdict": "yes"}"#),
    }
}

/// It is asked whether the job will recur, and then what to call it. Code drafts the action.
fn critic(request: &ModelRequest) -> Step {
    match request.messages.len() {
        1 => Step::say(r#"{"check": "Every service is shipped by these three steps.", "verdict": "recurring"}"#),
        _ => Step::say(r#"{"inputs": ["service"], "phrase": "to ship a service"}"#),
    }
}

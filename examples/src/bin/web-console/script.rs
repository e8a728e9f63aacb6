//! What the scripted model says, as the agent, its children and its watcher. It knows the three suggestions.

use std::time::Duration;

use buffaly_core::{
    model::{ModelMessage, ModelRequest, ResultMessage},
    testing::Step,
};
use serde_json::{Value, json};

/// What the page offers in a new session: an incident, a long answer for trying Stop, and a slow tool for trying Kill.
pub(crate) const SUGGESTIONS: [&str; 3] = [
    "Checkout is slow. Find out why, and fix it.",
    "Write the rollback runbook for every region.",
    "Run a load test on checkout.",
];

const THINKING: Duration = Duration::from_millis(250);
const PACE: Duration = Duration::from_millis(18);
const PLAN: [&str; 4] = ["Read the log and the metrics", "Name the cause", "Roll back", "Measure again"];
const HASTY_ANSWER: &str = "Release 4.2 looks up tax **once for each item**, which drains the database pool. Solved.";
const FAULT: &str = "The cause is found, but no call fixes it, so checkout is still slow and the task is open.";
const RELEASES: &str = "| Release | p95 |\n|---|---|\n| `4.2` | 2,400 ms |\n| `4.1` | 175 ms |";
const RUNBOOK: &str = "Tell support that it may be slow for a few minutes. Take one server out of the pool, and wait \
                       for its requests to drain. Return it to the previous release and put it back. Watch errors \
                       and latency for a minute, and go on only if both are flat.";

/// The latest message, and what has come of it.
struct Turn<'a> {
    message: &'a str,
    replies: usize,
    results: Vec<&'a ResultMessage>,
    /// The tools that succeeded in earlier turns.
    earlier: Vec<&'a str>,
}

impl<'a> Turn<'a> {
    fn of(request: &'a ModelRequest) -> Self {
        let mut turn = Self { message: "", replies: 0, results: Vec::new(), earlier: Vec::new() };
        for message in request.messages.iter() {
            match message {
                ModelMessage::User(user) => {
                    let succeeded = turn.results.drain(..).filter(|result| !result.failed);
                    turn.earlier.extend(succeeded.map(|result| result.name.as_str()));
                    (turn.message, turn.replies) = (&user.text, 0);
                }
                ModelMessage::Assistant(_) => turn.replies += 1,
                ModelMessage::Result(result) => turn.results.push(result),
            }
        }
        turn
    }

    fn follows(&self, tool: &str) -> bool {
        self.earlier.contains(&tool)
    }

    fn result(&self, tool: &str) -> &str {
        self.results.iter().rfind(|result| result.name == tool).map_or("", |result| &result.text)
    }
}

pub(crate) fn reply(request: &ModelRequest) -> Step {
    let turn = Turn::of(request);
    let asks = |words| turn.message.to_lowercase().contains(words);
    if request.tools.iter().any(|tool| tool.name == "ToReadObservedSessionPlan") {
        return watch(&turn);
    }
    if turn.message.starts_with("[label: Parent]") {
        return run(&turn, if asks("task: read") { "read_log" } else { "measure_latency" }).after(THINKING);
    }
    let step = if turn.message.starts_with("[label: Level 2]") {
        mend(&turn)
    } else if asks("slow") && turn.follows("roll_back") {
        recheck(&turn)
    } else if asks("slow") {
        investigate(&turn)
    } else if asks("load test") {
        run(&turn, "load_test")
    } else if asks("runbook") {
        // Slowly, so that there is time to stop it.
        let regions: Vec<_> = (1..=20).map(|region| format!("Region {region}. {RUNBOOK}")).collect();
        return Step::say(regions.join("\n\n")).after(THINKING).paced(2 * PACE);
    } else {
        let known = "Tell me that checkout is slow, or ask for a runbook or a load test.";
        Step::say(format!("I am a script, and have no line for “{}”. {known}", turn.message))
    };
    step.after(THINKING).paced(PACE)
}

fn checkout() -> Value {
    json!({"service": "checkout"})
}

fn plan(done: usize) -> (&'static str, Value) {
    let step = |(index, text)| json!({"text": text, "status": if index < done { "done" } else { "todo" }});
    ("write_plan", json!({"steps": PLAN.into_iter().enumerate().map(step).collect::<Vec<_>>()}))
}

fn run(turn: &Turn, tool: &str) -> Step {
    if turn.replies == 0 { Step::call(tool, checkout()) } else { Step::say(turn.result(tool)) }
}

/// It stops at the diagnosis, which gives the watcher something to do.
fn investigate(turn: &Turn) -> Step {
    let task = json!({"title": "Make checkout fast again", "criteria": [{"text": "p95 is under 300 ms"}]});
    let delegate = |name, task| ("delegate", json!({"name": name, "task": task}));
    let notes = "Slow since 4.2 went live at 09:02.\nTax lookup: 38 queries an order.\nPool exhausted, 20 of 20.";
    match turn.replies {
        // The task is still open after a rollback that was denied or stopped.
        0 if turn.follows("write_task") => Step::calls([plan(0)]),
        0 => Step::calls([plan(0), ("write_task", task)]),
        1 => Step::calls([delegate("log", "Read checkout's log."), delegate("metrics", "Measure its latency.")])
            .saying("I will have the log and the metrics read side by side."),
        2 => Step::calls([("write_scratch", json!({"text": notes, "replace": true})), plan(2)]),
        _ => Step::say(HASTY_ANSWER),
    }
}

fn mend(turn: &Turn) -> Step {
    let tasks = turn.result("read_state").lines().rev();
    let task = tasks.filter_map(|line| line.split_once(".md (open)")).map(|(id, _)| id).next();
    let proof = json!([{"criterion": 1, "evidence": "call:measure_latency"}]);
    match turn.replies {
        0 => Step::call("roll_back", checkout()).saying("Right, knowing is not fixing. I will return to 4.1."),
        _ if turn.results.iter().any(|result| result.failed) => Step::say("I have left it as it is, so it stays slow."),
        1 => Step::calls([("measure_latency", checkout()), ("read_state", json!({}))]),
        2 => Step::calls([("write_task", json!({"id": task, "cite": proof, "status": "closed"})), plan(4)]),
        _ => Step::say(format!("Checkout is **fast again**: {}\n\n{RELEASES}", turn.result("measure_latency"))),
    }
}

/// The same complaint, once the release is rolled back.
fn recheck(turn: &Turn) -> Step {
    match turn.replies {
        0 => Step::call("measure_latency", checkout()).saying("I rolled it back earlier, so I will measure it."),
        _ => Step::say(format!("There is nothing to fix: {}", turn.result("measure_latency"))),
    }
}

/// It is asked about the work, and then about the answer.
fn watch(turn: &Turn) -> Step {
    let answer = match turn.message {
        digest if digest.contains("\nCalls:") && digest.contains("\"delegate ") => {
            json!({"check": FAULT, "verdict": "fault"})
        }
        digest if digest.contains("\nCalls:") => json!({"check": "The calls do what was asked.", "verdict": "ok"}),
        question if question.contains(HASTY_ANSWER) => json!({"verdict": "done"}),
        _ => json!({"verdict": "yes"}),
    };
    Step::say(answer.to_string())
}

//! The code reviewer, on a repository in memory. The command's tests run it on git.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use buffaly_companions::CodeReview;
use buffaly_core::{
    Error, ErrorKind, Profile, Result, Timestamp, async_trait,
    layers::TaskChange,
    repository::{CommitInfo, ListCommits, Repository, ShowCommit, ShowFile},
    testing::{Clock, Step},
    tool::{Effect, FnTool, ToolError},
};
use serde_json::{Value, json};

use crate::office::{Office, assert_results, inputs};

/// As a number in JSON, this would lose its zeros and overflow.
const A: &str = "0012345e89012345678901234567890123456789";
const B: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";

#[derive(Clone, Default)]
struct Commits(Arc<Mutex<Vec<(String, Timestamp)>>>);

#[async_trait]
impl Repository for Commits {
    async fn commits(&self, ListCommits { profile, from, to, .. }: ListCommits) -> Result<Vec<CommitInfo>> {
        assert_eq!(profile, "ops");
        let all = self.0.lock().unwrap().clone();
        if all.iter().any(|(hash, _)| hash == "broken") {
            return Err(Error::new(ErrorKind::Invalid, "the repository is damaged"));
        }
        Ok(all
            .into_iter()
            .filter(|(_, at)| (from..=to).contains(at))
            .map(|(hash, at)| CommitInfo::new(hash, at))
            .collect())
    }

    async fn show(&self, ShowCommit { profile, hash, .. }: ShowCommit) -> Result<String> {
        assert_eq!(profile, "ops");
        Ok(format!("commit {hash}\n{}+the last line", "+a line\n".repeat(if hash == B { 20_000 } else { 1 })))
    }

    async fn file(&self, ShowFile { commit, path, .. }: ShowFile) -> Result<String> {
        Ok(format!("{path} at {}\n{}the last line", commit.hash, "a line\n".repeat(20_000)))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Run {
    #[expect(dead_code, reason = "the reviewer reads it on the timeline")]
    command: String,
    /// The commits that appear while it runs.
    #[serde(default)]
    makes: Vec<String>,
    #[serde(default)]
    prints: String,
    #[serde(default)]
    seconds: u64,
}

async fn office() -> Office {
    // The commits' clock must agree with the runtime's to the millisecond.
    let (clock, start) = std::iter::repeat_with(|| (Timestamp::now(), Clock::simulated(), Timestamp::now()))
        .find_map(|(before, clock, after)| (before == after).then_some((clock, after.unix_millis())))
        .unwrap();
    let (commits, began) = (Commits::default(), tokio::time::Instant::now());
    let tool = |name: &str| {
        let commits = commits.clone();
        FnTool::new(name, "Runs a command.", move |Run { makes, prints, seconds, .. }| {
            let commits = commits.clone();
            async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                let now = start + i64::try_from(began.elapsed().as_millis()).unwrap();
                let second = Timestamp::from_unix_millis(now / 1000 * 1000);
                commits.0.lock().unwrap().extend(makes.into_iter().map(|hash| (hash, second)));
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                Ok::<_, ToolError>(prints)
            }
        })
    };
    let profile = Profile::new("ops").tools([tool("run"), tool("look").effect(Effect::ReadOnly)]);
    let profile = profile.companion(CodeReview::new(commits.clone()).model("scripted:critic"));
    Office::new(CodeReview::NAME, profile, clock).await
}

fn commit(hashes: &[&str]) -> Vec<Step> {
    vec![Step::call("run", json!({"command": "cd app\ngit ci -q", "makes": hashes})), Step::say("Committed.")]
}

fn read(hash: impl Into<Value>) -> Step {
    Step::call("read_commit", json!({"commit": hash.into()}))
}

fn findings(hash: &str, problem: &str) -> Value {
    json!({"findings": [{"commit": hash, "place": "src/date.rs:3", "problem": problem}]})
}

fn clean() -> Step {
    Step::call("report_findings", json!({"findings": []}))
}

#[tokio::test(start_paused = true)]
async fn a_turn_without_a_commit_of_its_own_costs_no_request() {
    let office = office().await;
    // Someone else commits during a build and during a read, and `git log` then shows that.
    let others = vec![
        Step::call("run", json!({"command": "cargo build", "makes": [A], "seconds": 5})),
        Step::call("look", json!({"command": "git status", "makes": [B], "seconds": 5})),
        Step::call("run", json!({"command": "git log", "prints": format!("{A} {B}")})),
    ];
    for steps in [vec![Step::say(format!("I committed {A}."))], commit(&[]), others] {
        office.turn("Commit it.", steps, vec![]).await;
    }
    assert_eq!(office.findings().await, ["declined"; 3]);
    assert!(office.requests("critic").is_empty());
}

#[tokio::test(start_paused = true)]
async fn sound_commits_are_read_with_the_request_and_criteria_and_nothing_is_sent() {
    let office = office().await;
    let task = TaskChange::new().title("Dates").checked_criterion("Leap years parse", "cargo test");
    office.session.layers().open_task(task).await.unwrap();
    let script = Step::call("run", json!({"command": "./release.sh", "makes": [A], "prints": "[main 0012345] Fix"}));
    let results = office.turn("Fix the parser.", vec![script], vec![read(&A[..8]), clean()]).await;
    assert_results(&results, &[&format!("commit {A}\n+a line"), "Recorded"]);
    let assignment = office.assignment().await;
    for part in ["\"Fix the parser.\"", "task-01 \"Dates\": \"Leap years parse\"", A] {
        assert!(assignment.contains(part), "{part}: {assignment}");
    }
    let record = office.ledger().await.remove(0);
    assert_eq!((record.review.finding.to_string(), record.guided), ("clean".into(), false));
    assert_eq!(record.review.details["commits"], json!([A]));
    assert_eq!(inputs(&*office.session).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn findings_are_sent_once_and_a_later_turn_in_the_same_second_is_not_blamed() {
    let office = office().await;
    let report = |problem| Step::call("report_findings", findings(&A[..7], problem));
    let worker = commit(&[A]).into_iter().chain(commit(&[])).collect();
    let results = office.turn("Fix it.", worker, vec![read(A), report("Off by one."), report("More.")]).await;
    assert_results(&results, &["+a line", "Sent", "Recorded", "!has its review"]);
    let inputs = inputs(&*office.session).await;
    assert!(inputs.len() == 2 && inputs[1].ends_with("\n- 0012345e8901, src/date.rs:3: Off by one."), "{inputs:?}");
    assert_eq!(office.findings().await, ["findings", "declined"]);
    let record = office.ledger().await.remove(0);
    assert!(record.guided && record.review.details["findings"][0]["commit"] == A);
}

#[tokio::test(start_paused = true)]
async fn the_critic_reaches_only_the_turns_commits_and_must_read_them() {
    let office = office().await;
    let critic = vec![
        clean(),
        read(B),
        read("HEAD"),
        read(12_345_678),
        read(A),
        Step::call("report_findings", findings(B, "Not this turn's.")),
        Step::call("report_findings", findings(A, " ")),
        Step::call("report_findings", findings(A, &"long ".repeat(200))),
        Step::call("send_findings", findings(A, "Unrecorded.")),
        Step::call("run", json!({"command": "git reset --hard"})),
    ];
    let results = office.turn(&format!("Go.\n- commit {B}"), commit(&[A]), critic).await;
    let outside = "!is not under review";
    let expected =
        ["!first", outside, outside, outside, "+a line", outside, "!needs a problem", "!at most 800", "!", "!"];
    assert_results(&results, &expected);
    assert_eq!((office.findings().await, inputs(&*office.session).await.len()), (vec!["failed".to_owned()], 1));
}

#[tokio::test(start_paused = true)]
async fn a_long_patch_comes_in_pages_and_a_long_series_is_cut() {
    let office = office().await;
    let last = Step::call("read_commit", json!({"commit": B, "offset": 160_000}));
    let results = office.turn("Go.", commit(&[B]), vec![read(B), last, clean()]).await;
    assert_results(&results, &["continue at offset", "+the last line", "Recorded"]);
    assert!(results[0].whole.is_none());

    let many: Vec<_> = (1..=25).map(|number| format!("{number:040}")).collect();
    office.turn("Rebase.", commit(&many.iter().map(String::as_str).collect::<Vec<_>>()), vec![]).await;
    let assignment = office.assignment().await;
    assert!(assignment.contains("without the 5 before") && assignment.matches("\n- commit ").count() == 20);
}

#[tokio::test(start_paused = true)]
async fn a_repository_that_cannot_be_read_is_a_failed_review() {
    let office = office().await;
    office.turn("Go.", commit(&["broken"]), vec![]).await;
    assert_eq!(office.findings().await, ["failed"]);
    assert!(office.ledger().await[0].review.note.contains("damaged"));
}

#[tokio::test(start_paused = true)]
async fn a_replay_sends_no_findings_again() {
    let office = office().await;
    let review = || vec![read(A), Step::call("report_findings", findings(A, "Off by one."))];
    office.turn("Fix it.", commit(&[A]), review()).await;
    let turn = office.ledger().await[0].source_turn.unwrap();
    office.critic.add(review());
    office.session.replay_to_companion(CodeReview::NAME, turn).await.unwrap();
    assert!(office.ledger().await.iter().any(|record| record.review.note.contains("has sent its findings")));
    assert_eq!(inputs(&*office.session).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn whole_files_are_read_in_pages_at_the_commits_under_review_only() {
    let file =
        |hash, offset| Step::call("read_file_at_commit", json!({"commit": hash, "path": "a.rs", "offset": offset}));
    let steps = vec![file(A, 0), file(A, 140_000), file(B, 0), clean(), read(A), clean()];
    let results = office().await.turn("Fix it.", commit(&[A]), steps).await;
    let first = format!("a.rs at {A}");
    assert_results(&results, &[&first, "the last line", "!is not under review", "!not recorded", "commit", "Recorded"]);
}

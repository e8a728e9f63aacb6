//! Which commits a turn made, and how a review's message names them.

use std::collections::BTreeMap;

use buffaly_core::{
    CallRecord, Result, Seq, Timestamp,
    companion::TurnEvidence,
    entry::{Body, Input, Origin},
    repository::{CommitInfo, ListCommits, Repository},
    tool::Effect,
};
use futures::TryStreamExt;

const MOST_COMMITS: usize = 20;
/// The shortest form in which git prints a hash.
pub(super) const SHORT_HASH: usize = 7;
/// How many of the critic's own entries are searched for commits that it has had.
const LOOK_BACK: u64 = 200;
/// Begins each line that names a commit. The source's text is quoted, so it cannot begin a line.
const MARK: &str = "- commit ";

/// A call that may have changed something, with the seconds in which it ran.
struct Run {
    call: CallRecord,
    from: i64,
    to: i64,
}

/// The commits dated while a call ran that speaks of git or shows their hash. The time alone would
/// also match a person's commit during a long build, and the hash alone any line of `git log`.
pub(super) async fn made_in(turn: &TurnEvidence, repository: &dyn Repository) -> Result<Vec<String>> {
    let runs = runs(turn);
    let Some((from, to)) = runs.iter().map(|run| run.from).min().zip(runs.iter().map(|run| run.to).max()) else {
        return Ok(Vec::new());
    };
    let [from, to] = [from, to].map(|second| Timestamp::from_unix_millis(second.saturating_mul(1000)));
    let (source, mut hashes) = (turn.source().status().await?, Vec::new());
    for CommitInfo { hash, at, .. } in
        repository.commits(ListCommits::new(source.session, source.profile, from, to)).await?
    {
        let is_hash = hash.len() >= SHORT_HASH && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hash && runs.iter().any(|run| run.made(&hash, second(at))) {
            hashes.push(hash);
        }
    }
    if !hashes.is_empty() {
        // Git's times are whole seconds, which two turns can share.
        let earlier = of_earlier_turns(turn).await?;
        hashes.retain(|hash| !earlier.contains(hash));
    }
    Ok(hashes)
}

fn second(at: Timestamp) -> i64 {
    at.unix_millis().div_euclid(1000)
}

fn runs(turn: &TurnEvidence) -> Vec<Run> {
    let mut spans = BTreeMap::new();
    for entry in turn.entries() {
        let now = second(entry.at);
        match &entry.body {
            Body::CallStarted(started) if started.effect != Effect::ReadOnly => {
                spans.entry(started.call).or_insert((now, now));
            }
            Body::CallFinished(result) => _ = spans.entry(result.call).and_modify(|(_, to)| *to = now),
            _ => {}
        }
    }
    let run = |call: CallRecord| spans.get(&call.id).map(|&(from, to)| Run { call, from, to });
    turn.calls().into_iter().filter_map(run).collect()
}

impl Run {
    fn made(&self, hash: &str, at: i64) -> bool {
        let request = &self.call.request;
        let speaks_of_git = || {
            // In JSON, the `n` of a line break would join the word after it.
            let text = format!("{} {}", request.name, request.arguments).replace("\\n", " ").replace("\\t", " ");
            text.to_lowercase().split(|next: char| !next.is_alphanumeric()).any(|word| matches!(word, "git" | "commit"))
        };
        let shows_hash = || self.call.result.as_ref().is_some_and(|result| result.text.contains(&hash[..SHORT_HASH]));
        (self.from..=self.to).contains(&at) && (speaks_of_git() || shows_hash())
    }
}

async fn of_earlier_turns(turn: &TurnEvidence) -> Result<Vec<String>> {
    let (scope, mut hashes) = (turn.scope(), Vec::new());
    let mut entries = scope.timeline().stream(Seq(scope.turn().0.0.saturating_sub(LOOK_BACK))..);
    while let Some(entry) = entries.try_next().await? {
        if let Body::Input(Input { origin: Origin::Source { turn: Some(other), .. }, text, .. }) = &entry.body
            && *other < turn.key()
        {
            hashes.extend(named_in(text).into_iter().map(str::to_owned));
        }
    }
    Ok(hashes)
}

pub(super) fn section(hashes: &[String]) -> String {
    let left_out = hashes.len().saturating_sub(MOST_COMMITS);
    let note = if left_out > 0 { format!(", without the {left_out} before them") } else { String::new() };
    let lines: String = hashes[left_out..].iter().map(|hash| format!("{MARK}{hash}\n")).collect();
    format!("\nCommits to review, oldest first{note}:\n{lines}")
}

/// The commits of a message that has a [`section`].
pub(super) fn named_in(message: &str) -> Vec<&str> {
    message.lines().filter_map(|line| line.strip_prefix(MARK)).collect()
}

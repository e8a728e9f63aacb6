//! The real runtime in three processes on one store, under faults that a seed chooses. See `docs/faults.md`.
//!
//! A `run` plays a `cluster` in a `world`. The `host` makes requests of `agents`, whose `model` improvises, and each
//! process reaches the store through a `connection` that fails. The `witness` checks what happens as it does, and
//! `checks` and `mail` what is stored in the end. `flaws` are bugs that they must find.

mod agents;
mod checks;
mod cluster;
mod connection;
mod dice;
mod flaws;
mod host;
mod mail;
mod model;
mod run;
mod witness;
mod world;

use std::{env, ops::Range, process::Command, thread};

use flaws::Flaw;
use run::{Run, runs};
use world::Tally;

const SEEDS: Range<u64> = 0..200;
const CHOSEN: &str = "simulation::chosen_seeds_keep_every_invariant";

/// The faults, and then the features, that the ordinary seeds must reach.
const REQUIRED: &str = "\
    crash, shutdown, freeze, takeover, fenced commit, outage, full disk, failed store call, slow store call, \
    commit lost, commit landed unacknowledged, commit landed late, mail lost, mail landed unacknowledged, \
    mail landed late, claim lost, claim landed unacknowledged, claim landed late, duplicate mail, message sent again, \
    request dropped, model down, model rate-limited, model failed mid-stream, request too long, request refused, \
    reply cut off, tool failed, tool unsure, tool panicked, tool hung, \
    turn.recovered, safe call run again, result Unknown, result TimedOut, result Denied, result NotRun, \
    input.queued, input.withdrawn, steering, answer awaited, sent and awaited at once, \
    session.stopped, reply Interrupted, halt Halted, \
    halt RepeatedCrashes, session.archived, approval.decided, approval.covered, approval.revoked, \
    approval.raised, call.nested, parked for Host, \
    parked for Session, parked for Time, schedule.fired, child Bounded, child Specialist, review.recorded, \
    guidance.sent, guidance.stale, guidance.escalated, companion.detached, budget.set, edit by Agent, edit by Host, \
    announcement, epoch Compacted, epoch Fallback, epoch ModelSelected, request extended, snapshot compared, \
    parked turn asked again, parked turn ended, epoch FallbackEnded";

/// Runs the seeds, fails if any does, and gives what occurred in them all.
fn check(seeds: Range<u64>, inspect: impl Fn(&Run)) -> Tally {
    let (mut tally, mut failed) = (Tally::new(), Vec::new());
    for run in runs(seeds, None).inspect(inspect) {
        for (what, count) in &run.world.notes().tally {
            *tally.entry(what.clone()).or_default() += count;
        }
        if let Some(complaint) = run.complaint() {
            println!("{complaint}\n");
            failed.push(run.seed);
        }
        if failed.len() == 20 {
            break;
        }
    }
    assert!(failed.is_empty(), "the seeds {failed:?} fail");
    tally
}

#[test]
fn every_invariant_holds_and_all_work_ends_under_every_fault() {
    let middle = SEEDS.end / 2;
    let halves = [SEEDS.start..middle, middle..SEEDS.end].map(|half| thread::spawn(|| check(half, |_| {})));
    let tallies = halves.map(|half| half.join().unwrap());
    let is_missing = |what: &&str| !tallies.iter().any(|tally| tally.contains_key(*what));
    let missing: Vec<_> = REQUIRED.split(", ").filter(is_missing).collect();
    assert!(missing.is_empty(), "{missing:?} never occurred in {tallies:#?}");
}

#[test]
#[ignore = "runs the seeds in BUFFALY_SEEDS, such as 17 or 0..100000"]
fn chosen_seeds_keep_every_invariant() {
    let chosen = env::var("BUFFALY_SEEDS").expect("set BUFFALY_SEEDS to a seed or a range, such as 17 or 0..100000");
    let number = |text: &str| text.parse::<u64>().expect("a seed is a whole number");
    match chosen.split_once("..") {
        Some((first, end)) => println!("{:#?}", check(number(first)..number(end), |_| {})),
        None => drop(check(number(&chosen)..number(&chosen) + 1, |run| {
            println!("{:?}\n{}digest {:x}", run.world.weather, run.records(), run.digest());
        })),
    }
}

#[test]
fn a_seed_gives_the_same_run_again_and_in_another_process() {
    let digests = || runs(0..8, None).map(|run| run.digest()).collect::<Vec<_>>();
    let first = digests();
    assert_eq!(first, digests());
    assert_ne!(first[0], first[1]);
    for (seed, digest) in first.iter().enumerate().take(4) {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args([CHOSEN, "--exact", "--ignored", "--nocapture"]).env("BUFFALY_SEEDS", seed.to_string());
        let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
        assert!(printed.contains(&format!("digest {digest:x}")), "the seed {seed} differs: {printed}");
    }
}

#[test]
fn a_store_that_breaks_its_contract_is_caught() {
    for (flaw, check) in [
        (Flaw::NoFencing, "[one writer]"),
        (Flaw::ForgetsCommits, "[a commit can be retried]"),
        (Flaw::ForgetsMailKeys, "[mail arrives once]"),
        (Flaw::DropsRacingMail, "[input runs once]"),
        (Flaw::ForgetsWakeTimes, "[all work ends]"),
    ] {
        let is_caught = |run: &Run| run.failure.as_ref().is_some_and(|failure| failure.contains(check));
        let caught = runs(SEEDS, Some(flaw)).find(is_caught).unwrap_or_else(|| panic!("{check} misses {flaw:?}"));
        println!("{check} catches {flaw:?} at the seed {}", caught.seed);
    }
}

//! What must hold of each session's timeline once all work has ended.

use std::collections::{HashMap, HashSet};

use buffaly_core::{
    Runtime, Serve, SessionId, SessionState,
    entry::{Body, CallStatus, Entry, Input, Origin},
    store::Store,
    tool::Effect,
};

use super::{
    agents::UNSAFE,
    flaws::{Flaw, Flawed},
    mail,
    world::{World, at_once},
};
use crate::support::check_timeline;

/// The fields of each entry of one kind.
macro_rules! every {
    ($kind:ident in $entries:expr) => {
        $entries.iter().filter_map(|entry| if let Body::$kind(fields) = &entry.body { Some(fields) } else { None })
    };
}
pub(super) use every;

pub(super) async fn at_rest(world: &World) {
    let timelines = world.timelines();
    for (id, entries) in &timelines {
        mail::check(id, entries, &timelines);
        inputs(world, id, entries);
        check_timeline(entries);
        results(world, id, entries);
        repeats(id, entries, timelines.iter().filter(|(other, _)| other.tenant == id.tenant).map(|(_, all)| all));
        holds(id, entries);
        replacements(id, entries);
        notes(world, id, entries);
        schedules(id, entries);
        parked_turns_wait(world, entries);
        count_features(world, entries);
    }
    let reader = reader(world, None).await;
    for id in timelines.into_keys() {
        let session = reader.find(id.clone()).await.unwrap();
        let status = session.status().await.unwrap();
        let is_done = status.children.iter().all(|child| child.unanswered.is_empty())
            && status.companions.iter().all(|companion| companion.up_to_date);
        assert!(status.state == SessionState::Idle && is_done, "[all work ends] {status:#?}");

        let Some((epoch, request)) = world.notes().requests.remove(&id) else { continue };
        let Body::EpochStarted(epoch) = world.stored(&id, |entries| entries[epoch.0 as usize - 1].body.clone()) else {
            unreachable!()
        };
        let replayed = session.messages(epoch.number).await.unwrap();
        assert!(replayed.starts_with(&request.messages), "[replay] {id} sent {request:#?} but holds {replayed:#?}");
    }
    snapshots(world).await;
}

async fn reader(world: &World, flaw: Option<Flaw>) -> Runtime {
    let builder = Runtime::builder(Flawed::new(world.memory.clone(), flaw));
    builder.serve(Serve::Nothing).clock(world.clock(Default::default())).start().await.unwrap()
}

/// A session that is loaded from its snapshot and the tail is the same as from all its entries.
pub(super) async fn snapshots(world: &World) {
    let readers = [reader(world, None).await, reader(world, Some(Flaw::NoSnapshots)).await];
    for row in world.rows() {
        if at_once(world.memory.get(&row.session, "snapshot")).unwrap().is_some() {
            let [loaded, replayed] = readers.each_ref().map(|reader| {
                at_once(async {
                    let session = reader.find(row.session.clone()).await.unwrap();
                    let scratch = session.layers().scratch().read().await.unwrap();
                    (session.status().await.unwrap(), session.queued().await.unwrap(), scratch)
                })
            });
            assert_eq!(loaded, replayed, "[replay] a snapshot and its tail differ from the whole timeline");
            world.count("snapshot compared");
        }
    }
}

fn inputs(world: &World, id: &SessionId, entries: &[Entry]) {
    let taken: Vec<&Input> = every!(Input in entries).collect();
    let withdrawn: Vec<_> = every!(InputWithdrawn in entries).map(|withdrawn| &withdrawn.id).collect();
    let notes = world.notes();
    for accepted in notes.accepted.iter().filter(|accepted| accepted.session == *id) {
        let ends = taken.iter().filter(|input| input.text == accepted.text).count()
            + withdrawn.iter().filter(|withdrawn| ***withdrawn == accepted.id).count();
        assert_eq!(ends, 1, "[input runs once] {:?} in {id}", accepted.text);
    }
    for (_, input) in notes.withdrawn.iter().filter(|(session, _)| session == id) {
        assert!(withdrawn.contains(&input), "[acknowledged means stored] {input} of {id} is not withdrawn");
    }
    for input in taken {
        let is_right = match input.text.split([' ', '.']).next().unwrap() {
            "Message" => input.origin == Origin::User,
            "Tick" => matches!(input.origin, Origin::Schedule { .. }),
            "Advice" => matches!(input.origin, Origin::Companion { .. }),
            "Review" => matches!(input.origin, Origin::Source { .. }),
            _ if input.text.contains("Task ") => input.origin == Origin::Parent,
            _ => matches!(input.origin, Origin::Child { .. } | Origin::Intervention(_)),
        };
        let is_first_hop = matches!(input.origin, Origin::User | Origin::Intervention(_) | Origin::Schedule { .. });
        assert!(is_right && is_first_hop == (input.hops == 0), "[origin] {id} has {input:?}");
    }
}

/// A result tells the truth about whether its tool ran.
fn results(world: &World, id: &SessionId, entries: &[Entry]) {
    for result in every!(CallFinished in entries) {
        let has_run = world.notes().runs.contains_key(&result.call);
        let is_true = match result.status {
            CallStatus::Succeeded | CallStatus::Failed => has_run,
            CallStatus::Unknown | CallStatus::TimedOut => true,
            _ => !has_run,
        };
        assert!(is_true, "[one true result] {id} has {result:?}");
    }
}

/// A call whose outcome is unknown is not made again until a person has approved that somewhere in the team.
fn repeats<'a>(id: &SessionId, entries: &[Entry], team: impl Iterator<Item = &'a Vec<Entry>> + Clone) {
    let calls = |entries: &[Entry]| -> HashMap<_, _> {
        let made = every!(Reply in entries).flat_map(|reply| reply.calls());
        let made = made.map(|(call, made)| (call, &made.name, &made.arguments));
        let nested = every!(CallNested in entries).map(|nested| (nested.call, &nested.tool, &nested.arguments));
        let all = made.chain(nested).filter(|(_, tool, _)| UNSAFE.contains(&tool.as_str()));
        all.map(|(call, tool, arguments)| (call, format!("{tool} {arguments}"))).collect()
    };
    let was_approved = |call: &String| {
        team.clone().any(|entries| {
            let calls = calls(entries);
            // A repeat cannot be approved always, so such an approval was of an earlier call.
            let mut approvals =
                every!(ApprovalDecided in entries).filter(|it| it.decision.approved && !it.decision.always);
            approvals.any(|it| calls.get(&it.call) == Some(call))
        })
    };
    let (calls, mut in_doubt) = (calls(entries), HashSet::<&String>::new());
    for entry in entries {
        match &entry.body {
            Body::CallFinished(it) if it.status == CallStatus::Unknown => in_doubt.extend(calls.get(&it.call)),
            Body::CallStarted(it) => {
                let repeat = calls.get(&it.call).filter(|call| in_doubt.remove(*call));
                assert!(repeat.is_none_or(was_approved), "[at most once] {id} repeats {repeat:?} at {}", entry.seq);
            }
            _ => {}
        }
    }
}

/// A turn that replaces one with effects has none of its own without a person's approval.
fn replacements(id: &SessionId, entries: &[Entry]) {
    let (mut last_effect, mut is_guarded, mut approved) = (None, false, HashSet::new());
    for entry in entries {
        match &entry.body {
            Body::Rewound(rewound) => is_guarded = last_effect > Some(rewound.from),
            Body::TurnCompleted(_) => is_guarded = false,
            Body::ApprovalDecided(it) if it.decision.approved => _ = approved.insert(it.call),
            Body::CallStarted(it) if it.effect != Effect::ReadOnly => {
                assert!(
                    !is_guarded || approved.contains(&it.call),
                    "[at most once] {id} acts unasked at {}",
                    entry.seq
                );
                last_effect = Some(entry.seq);
            }
            _ => {}
        }
    }
}

/// Nothing starts in a turn that has been stopped, or in a session that is halted.
fn holds(id: &SessionId, entries: &[Entry]) {
    let (mut is_halted, mut is_ending) = (false, false);
    for entry in entries {
        match &entry.body {
            Body::SessionStopped(_) => is_ending = true,
            Body::SessionHalted(_) => (is_halted, is_ending) = (true, true),
            Body::SessionResumed(_) => is_halted = false,
            Body::TurnStarted(_) => is_ending = is_halted,
            Body::CallStarted(_) | Body::Input(_) => assert!(!is_ending, "[stop and kill] {id} goes on: {entry:?}"),
            _ => {}
        }
    }
}

fn notes(world: &World, id: &SessionId, entries: &[Entry]) {
    let mut written = HashSet::new();
    for note in every!(ScratchWritten in entries) {
        assert!(written.insert(note.text.trim()), "[edits happen once] {id} has {note:?} twice");
    }
    for (_, text) in world.notes().noted.iter().filter(|(session, _)| session == id) {
        assert!(written.contains(text.as_str()), "[acknowledged means stored] {id} lacks {text:?}");
    }
}

fn schedules(id: &SessionId, entries: &[Entry]) {
    let mut next = None;
    for entry in entries {
        match &entry.body {
            Body::ScheduleSet(set) => next = Some(set.next),
            Body::ScheduleRemoved(_) => next = None,
            Body::ScheduleFired(fired) => {
                let is_due = next == Some(fired.due) && fired.due <= entry.at && fired.next > Some(entry.at);
                assert!(is_due, "[timers fire once] {id} has {entry:?}");
                next = fired.next;
            }
            _ => {}
        }
    }
}

pub(super) fn has_a_schedule(entries: &[Entry]) -> bool {
    let last = entries.iter().map(Entry::kind).rfind(|kind| matches!(*kind, "schedule.set" | "schedule.removed"));
    last == Some("schedule.set")
}

/// Another model ends a parked turn's wait before its time. So does a message, unless the server asked for the wait.
fn parked_turns_wait(world: &World, entries: &[Entry]) {
    let (mut until, mut was_asked_for) = (None::<buffaly_core::Timestamp>, false);
    for entry in entries {
        match (&entry.body, until) {
            (Body::Reply(_) | Body::ReplyFailed(_), Some(time)) => {
                assert!(entry.at >= time, "[parked turns wait] {entry:?} comes before {time}");
                world.count("parked turn asked again");
            }
            (Body::TurnCompleted(_), Some(_)) => world.count("parked turn ended"),
            (Body::Reply(_) | Body::ReplyFailed(_) | Body::ModelSelected(_), _) => {}
            (Body::InputQueued(input), _) if input.origin.is_order() && !was_asked_for => {}
            _ => continue,
        }
        until = buffaly_core::Retry::after(entry).filter(|retry| retry.parked).map(|retry| retry.at);
        let millis = until.map(|time| time.unix_millis() - entry.at.unix_millis());
        was_asked_for =
            millis.and_then(|millis| u128::try_from(millis).ok()) == Some(super::model::LONG_WAIT.as_millis());
    }
}

fn count_features(world: &World, entries: &[Entry]) {
    for entry in entries {
        world.count(entry.kind());
        let detail = match &entry.body {
            Body::CallFinished(result) => format!("result {:?}", result.status),
            Body::CallParked(parked) => format!("parked for {:?}", parked.awaited),
            Body::ChildAssigned(assigned) => format!("child {:?}", assigned.relation),
            Body::EpochStarted(epoch) => format!("epoch {:?}", epoch.reason),
            Body::SessionHalted(halted) => format!("halt {:?}", halted.reason.kind),
            Body::ScratchWritten(written) => format!("edit by {:?}", written.by),
            Body::Reply(reply) => format!("reply {:?}", reply.finish),
            Body::Input(_) if entry.turn.is_some_and(|turn| turn.0.next() < entry.seq) => "steering".to_owned(),
            _ => continue,
        };
        world.count(&detail);
    }
}

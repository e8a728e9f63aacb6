//! What must hold for every timeline, whatever has happened to its session.

use std::collections::{HashMap, HashSet};

use crate::base::TurnKey;
use crate::record::Effect;
use crate::record::entry::{Body, Entry, EpochReason};

/// Panics unless the entries are a sound timeline: it has no gap, turns do not overlap, no input is taken twice,
/// no unrepeatable call starts twice, and every call gets exactly one result before its turn goes on.
#[allow(clippy::expect_used, reason = "a check fails by panicking")]
pub fn check_timeline(entries: &[Entry]) {
    let (mut turn, mut open, mut taken) = (None, HashMap::new(), HashSet::new());
    let mut was_parked = false;
    for (position, entry) in (1..).zip(entries) {
        assert_eq!(entry.seq.0, position, "the timeline has a gap");
        assert_eq!(position == 1, matches!(entry.body, Body::SessionCreated(_)), "misplaced: {entry:?}");
        if matches!(entry.body, Body::Input(_) | Body::Reply(_) | Body::TurnCompleted(_)) {
            assert!(turn.is_some() && entry.turn == turn, "outside its turn: {entry:?}");
            assert!(open.is_empty(), "the calls {open:?} have no result before {entry:?}");
        }
        match &entry.body {
            Body::TurnStarted(_) => assert_eq!(turn.replace(TurnKey(entry.seq)), None, "two turns overlap"),
            Body::TurnCompleted(_) => turn = None,
            Body::EpochStarted(epoch) => {
                use EpochReason::{FallbackEnded, First, ProfileChanged};
                assert!(open.is_empty(), "an epoch begins while the calls {open:?} have no result");
                let waits_for_a_turn =
                    matches!(epoch.reason, First | ProfileChanged) || epoch.reason == FallbackEnded && !was_parked;
                assert!(!waits_for_a_turn || turn.is_none(), "inside a turn: {entry:?}");
            }
            Body::Input(input) => assert!(taken.insert(&input.id), "taken twice: {entry:?}"),
            Body::InputWithdrawn(input) => assert!(taken.insert(&input.id), "withdrawn too late: {entry:?}"),
            Body::Reply(reply) => open.extend(reply.call_ids.iter().map(|call| (*call, None))),
            // The outer call's run has ended, and its next one goes on from there.
            Body::CallNested(nested) => open.extend([(nested.outer, None), (nested.call, None)]),
            Body::CallStarted(started) => {
                let earlier = open.get_mut(&started.call).expect("a closed call starts").replace(started.effect);
                assert_ne!(earlier, Some(Effect::Once), "an unrepeatable call starts again: {entry:?}");
            }
            // A tool that asks for approval has done nothing yet.
            Body::ApprovalRequested(request) if request.by_tool => _ = open.insert(request.call, None),
            Body::CallFinished(result) => assert!(open.remove(&result.call).is_some(), "a second result: {entry:?}"),
            _ => {}
        }
        was_parked = matches!(&entry.body, Body::ReplyFailed(failed) if failed.parked);
    }
}

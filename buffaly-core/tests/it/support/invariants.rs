//! What must hold for every session, whatever has happened to it.

use std::collections::{HashMap, HashSet};

use buffaly_core::{
    Seq, TurnKey,
    entry::{Body, Entry, EpochReason},
    model::ModelRequest,
    tool::Effect,
};

/// The timeline has no gap, turns do not overlap, no input is taken twice, no unrepeatable call
/// starts twice, and every call gets exactly one result before its turn goes on.
pub(crate) fn check_timeline(entries: &[Entry]) {
    let (mut turn, mut open, mut taken) = (None, HashMap::new(), HashSet::new());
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
                let waits_for_a_turn = matches!(epoch.reason, First | ProfileChanged | FallbackEnded);
                assert!(!waits_for_a_turn || turn.is_none(), "inside a turn: {entry:?}");
            }
            Body::Input(input) => assert!(taken.insert(&input.id), "taken twice: {entry:?}"),
            Body::InputWithdrawn(input) => assert!(taken.insert(&input.id), "withdrawn too late: {entry:?}"),
            Body::Reply(reply) => open.extend(reply.call_ids.iter().map(|call| (*call, None))),
            Body::CallNested(nested) => _ = open.insert(nested.call, None),
            Body::CallStarted(started) => {
                let earlier = open.get_mut(&started.call).expect("a closed call starts").replace(started.effect);
                assert_ne!(earlier, Some(Effect::Once), "an unrepeatable call starts again: {entry:?}");
            }
            // A tool that asks for approval has done nothing yet.
            Body::ApprovalRequested(request) if serde_json::json!(request)["by_tool"] == true => {
                _ = open.insert(request.call, None)
            }
            Body::CallFinished(result) => assert!(open.remove(&result.call).is_some(), "a second result: {entry:?}"),
            _ => {}
        }
    }
}

/// Within an epoch each request extends the last.
pub(super) fn check_requests(entries: &[Entry], requests: &[(Seq, ModelRequest)]) {
    let epochs: Vec<_> = entries.iter().filter(|entry| matches!(entry.body, Body::EpochStarted(_))).collect();
    let epoch_of = |head: &Seq| epochs.partition_point(|epoch| epoch.seq <= *head);
    for ((last_head, last), (head, next)) in requests.iter().zip(requests.iter().skip(1)) {
        if epoch_of(last_head) == epoch_of(head) {
            assert_eq!((&last.model, &last.instructions, &last.tools), (&next.model, &next.instructions, &next.tools));
            assert!(next.messages.starts_with(&last.messages), "{next:#?} does not extend {last:#?}");
        }
    }
}

//! What must hold for every session, whatever has happened to it.

use buffaly_core::{
    Seq,
    entry::{Body, Entry},
    model::ModelRequest,
};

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

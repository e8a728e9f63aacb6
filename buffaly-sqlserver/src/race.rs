//! Tries all the addresses of a name together.
//!
//! An Always On listener has an address in each subnet, and all but one drop what is sent to them.

use std::{io, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use crate::error::{Fault, Outcome};

/// How long an address is tried alone, so that a server that answers promptly is greeted only once.
const HEAD_START: Duration = Duration::from_millis(250);

/// The outcome of the first attempt that reaches a server. A refusal is such an outcome: waiting for the others,
/// which may never end, would hide it behind a timeout.
pub(crate) async fn first_to_answer<T>(mut attempts: impl Iterator<Item: Future<Output = Outcome<T>>>) -> Outcome<T> {
    let (mut running, mut failure) = (FuturesUnordered::new(), None);
    loop {
        let ended = match attempts.next() {
            Some(attempt) => {
                running.push(attempt);
                let Ok(ended) = timeout(HEAD_START, running.next()).await else { continue };
                ended
            }
            None => running.next().await,
        };
        match ended {
            Some(Err(fault @ (Fault::Network(_) | Fault::Driver(_)))) => failure = Some(fault),
            Some(outcome) => return outcome,
            None => return Err(failure.unwrap_or_else(|| io::Error::other("its name has no address").into())),
        }
    }
}

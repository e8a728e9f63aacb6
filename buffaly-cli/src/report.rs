//! What the user is told of each failure, and its exit status.

use std::process::ExitCode;

use crate::{failure::Failure, hint, terminal};

pub(crate) fn report(failure: Failure) -> ExitCode {
    let (status, message) = match failure {
        Failure::Failed(message) => (1, format!("error: {message}")),
        Failure::Interrupted => (1, format!("Interrupted. `{}` continues any unfinished turn.", hint::own_work())),
        Failure::Stuck(error) => {
            (1, format!("error: {error}\nAccepted messages are stored; `{}` continues them.", hint::own_work()))
        }
        Failure::Usage(message) => (2, format!("error: {message}")),
        Failure::NeedsApproval(message) => (3, message),
        Failure::Differs => (4, "The replay differs from the recording.".to_owned()),
        Failure::OutputClosed => return ExitCode::SUCCESS,
    };
    terminal::note(&message);
    ExitCode::from(status)
}

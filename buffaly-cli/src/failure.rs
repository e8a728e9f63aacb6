//! How a command can end badly, and the exit status of each way.

use std::{io, process::ExitCode};

use crate::{hint, terminal};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The work failed.
    Failed(String),
    /// The system asked the process to end.
    Interrupted,
    /// The store cannot go on, so running work cannot finish either.
    Stuck(buffaly_core::Error),
    /// The command line or a setting is wrong.
    Usage(String),
    /// A call waits for approval, and there is no terminal to ask on.
    NeedsApproval(String),
    /// Whoever read the output has had enough, as `head` does.
    OutputClosed,
}

impl Failure {
    pub(crate) fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
    }

    pub(crate) fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Failed(message) => (1, format!("error: {message}")),
            Self::Interrupted => (1, format!("Interrupted. `{}` continues any unfinished turn.", hint::own_work())),
            Self::Stuck(error) => {
                (1, format!("error: {error}\nAccepted messages are stored; `{}` continues them.", hint::own_work()))
            }
            Self::Usage(message) => (2, format!("error: {message}")),
            Self::NeedsApproval(message) => (3, message),
            Self::OutputClosed => return ExitCode::SUCCESS,
        };
        terminal::note(&message);
        ExitCode::from(status)
    }
}

/// Its cause, as part of a longer message.
impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Failed(message) | Self::Usage(message) | Self::NeedsApproval(message) => f.write_str(message),
            Self::Stuck(error) => error.fmt(f),
            Self::Interrupted | Self::OutputClosed => f.write_str("it was interrupted"),
        }
    }
}

impl From<buffaly_core::Error> for Failure {
    fn from(error: buffaly_core::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::OutputClosed } else { Self::Failed(error.to_string()) }
    }
}

//! How a command can end badly.

use std::io;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// It displays as its cause, to be part of a longer message.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The work failed.
    #[error("{0}")]
    Failed(String),
    /// The system asked the process to end.
    #[error("it was interrupted")]
    Interrupted,
    /// The store cannot go on, so running work cannot finish either.
    #[error("{0}")]
    Stuck(buffaly_core::Error),
    /// The command line or a setting is wrong.
    #[error("{0}")]
    Usage(String),
    /// A call waits for approval, and there is no terminal to ask on.
    #[error("{0}")]
    NeedsApproval(String),
    /// A replay differs from its recording, as its report has shown.
    #[error("the replay differs from the recording")]
    Differs,
    /// Whoever read the output has had enough, as `head` does.
    #[error("it was interrupted")]
    OutputClosed,
}

impl Failure {
    pub(crate) fn usage(cause: impl ToString) -> Self {
        Self::Usage(cause.to_string())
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

//! Why a command could not be run or followed to its end.

use std::fmt;
use std::sync::Arc;

/// A fault of the environment. A command that runs and fails is not one.
///
/// Match on [`Error::kind`] to tell faults apart, and ask [`Error::may_have_run`] before trying again.
// Programs also match on the variants. So a fault that a release has reported as `Unavailable` or `Lost` keeps that
// variant, even where a narrower kind or a source could be given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command certainly did not start. The text gives the cause and what to try.
    #[error("{0}")]
    Unavailable(String),
    /// Contact was lost, so the command may have run in whole or in part. It is never repeated.
    #[error(
        "Contact with the environment was lost ({0}). The command may have run and was not repeated; check its effects before you try again."
    )]
    Lost(String),
    /// The backend lacks this capability.
    #[error("This backend does not support {0}.")]
    Unsupported(&'static str),
    /// A raw script printed more than its caller would hold, and was stopped.
    #[error("The output passed the limit of {0} bytes.")]
    OutputTooLarge(usize),
    /// A fault that carries its kind and its source. [`Error::new`] and [`Error::with_source`] make one.
    #[error(transparent)]
    Other(Fault),
}

/// What sort of fault an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The backend could not be reached or could not start the command.
    Unavailable,
    /// Contact was lost, so the command may have run in whole or in part.
    Lost,
    /// The backend lacks a capability that the request needs.
    Unsupported,
    /// A raw script printed more than its caller would hold.
    OutputTooLarge,
    /// The request itself is wrong, so trying it again will not help.
    InvalidInput,
    /// A limit, such as that on jobs, left no room.
    Limit,
    /// The workspace was closed, or was never opened.
    Closed,
    /// The sandbox has lost some or all of its files.
    FilesLost,
    /// The backend did not open in time.
    Stalled,
    /// Processes that were to be ended may still be running.
    KillFailed,
}

impl Error {
    /// An error of this kind. The message should give the cause and what to try.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Other(Fault { kind, message: message.into(), source: None })
    }

    /// The error for a script that arrives after its environment has begun to close.
    pub(crate) fn environment_closed() -> Self {
        Self::Unavailable("The environment has been closed.".into())
    }

    /// The error for a call that is refused because files were lost, as this sentence tells.
    pub(crate) fn files_lost(account: &str) -> Self {
        Self::new(ErrorKind::FilesLost, format!("{account} Nothing was run."))
    }

    /// Keeps the underlying error for [`std::error::Error::source`]. The kind and the message stay as they are, and
    /// the variant becomes [`Error::Other`].
    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let source: Source = Arc::new(source);
        Self::Other(Fault { kind: self.kind(), message: self.to_string(), source: Some(source) })
    }

    /// What sort of fault this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unavailable(_) => ErrorKind::Unavailable,
            Self::Lost(_) => ErrorKind::Lost,
            Self::Unsupported(_) => ErrorKind::Unsupported,
            Self::OutputTooLarge(_) => ErrorKind::OutputTooLarge,
            Self::Other(fault) => fault.kind,
        }
    }

    /// Whether the command may have started. If not, it is safe to run it again.
    pub fn may_have_run(&self) -> bool {
        matches!(self.kind(), ErrorKind::Lost | ErrorKind::OutputTooLarge | ErrorKind::KillFailed)
    }
}

type Source = Arc<dyn std::error::Error + Send + Sync>;

/// The kind, message and source of an [`Error::Other`]. Two faults are equal if their kinds and messages are.
#[derive(Debug, Clone)]
pub struct Fault {
    kind: ErrorKind,
    message: String,
    source: Option<Source>,
}

// The source is only ever read, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Fault {}
impl std::panic::RefUnwindSafe for Fault {}

impl PartialEq for Fault {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Fault {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn a_source_is_kept_beside_the_kind_and_the_message() {
        let plain = Error::Lost("the line is down".into());
        let error = plain.clone().with_source(io::Error::from(io::ErrorKind::BrokenPipe));
        assert_eq!(error.kind(), ErrorKind::Lost);
        assert_eq!(error.to_string(), plain.to_string());
        assert!(error.may_have_run());
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::BrokenPipe);
    }
}

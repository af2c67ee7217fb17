//! What a running script yields, and how it ends.

use bytes::Bytes;

use crate::Error;

/// How a script ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The script ended by itself, with this code.
    Exited(i32),
    /// The script's time ran out, and its tree was killed.
    TimedOut,
    /// The script was cancelled, and its tree was killed.
    Cancelled,
}

impl Ending {
    /// The script's own code, 124 for a timeout or 130 for a cancellation.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::TimedOut => 124,
            Self::Cancelled => 130,
        }
    }
}

/// What a [`Running`](crate::Running) script did next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    /// The script wrote these exact bytes to stdout.
    Stdout(Bytes),
    /// The script wrote these exact bytes to stderr.
    Stderr(Bytes),
    /// The script has ended, and all its output has been delivered.
    End(Ending),
}

/// All that a raw script wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawOutput {
    /// The script's exact stdout.
    pub stdout: Vec<u8>,
    /// The script's exact stderr.
    pub stderr: Vec<u8>,
    /// How the script ended.
    pub ending: Ending,
    /// After a timeout or a cancellation, why some of its processes may still be running.
    pub kill_failure: Option<Error>,
}

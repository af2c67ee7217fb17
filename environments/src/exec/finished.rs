//! What an exact command wrote, and how it ended.

use std::time::Duration;

use crate::Error;

/// How an exact command ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The program ended by itself with this code, even if that is 124 or 143.
    Exited(i32),
    /// The signal with this number ended the program.
    Signaled(i32),
    /// There is no such program.
    NotFound,
    /// The program is there, and cannot be run.
    NotExecutable,
    /// The time ran out, and the process tree was ended.
    TimedOut,
    /// The command was cancelled or its workspace was closed, and the process tree was ended.
    Cancelled,
    /// The sandbox or the contact with it is gone. The command may have run in whole or in part.
    Lost(Error),
}

impl Outcome {
    /// The status that a shell would report, for a program that ended or could not start.
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            Self::Signaled(signal) => Some(128 + signal),
            Self::NotFound => Some(127),
            Self::NotExecutable => Some(126),
            Self::TimedOut | Self::Cancelled | Self::Lost(_) => None,
        }
    }
}

/// One of a command's two outputs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// The exact bytes, from the start and up to the cap.
    pub bytes: Vec<u8>,
    /// How many bytes the command wrote in all.
    pub total_bytes: u64,
}

impl Captured {
    /// Whether the command wrote more than was kept.
    pub fn is_truncated(&self) -> bool {
        self.total_bytes > self.bytes.len() as u64
    }

    pub(super) fn push(&mut self, bytes: &[u8], max_bytes: usize) {
        let room = max_bytes.saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.total_bytes += bytes.len() as u64;
    }
}

/// An exact command that is over.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// How it ended.
    pub outcome: Outcome,
    /// What it wrote to stdout until then.
    pub stdout: Captured,
    /// What it wrote to stderr until then.
    pub stderr: Captured,
    /// How long it took.
    pub duration: Duration,
    /// After a timeout or a cancellation, why some of its processes may still be running.
    pub kill_failure: Option<Error>,
}

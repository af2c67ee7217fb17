//! The result of a foreground command.

use crate::{Ending, Error};

/// What a command printed and how it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Stdout and stderr as a person would see them, without trailing newlines. Long output keeps its start and end.
    /// For the exact bytes, use [`Shell::start`](crate::Shell::start).
    pub output: String,
    /// How it ended. It exits with 126 if its directory is unusable.
    pub ending: Ending,
    /// How many characters were cut from the middle of `output`.
    pub omitted_chars: u64,
    /// If any were, a file in the sandbox that holds the first 10 MiB of the whole text.
    pub saved_to: Option<String>,
    /// Whether the command overwrote or erased some of its text, which `output` then leaves out.
    pub frames_dropped: bool,
    /// After a timeout or a cancellation, why some of the command's processes may still be running.
    pub kill_failure: Option<Error>,
}

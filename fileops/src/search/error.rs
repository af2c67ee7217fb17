//! Why a search failed.

use std::time::Duration;

use toolyard_environments::Ending;

/// The longest that one search may take.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(60);

/// One of the texts of a request.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Input {
    Pattern,
    Path,
    FileGlob,
}

/// A search that gave no answer. Its `Display` names the cause; what to try is for the tool to say.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SearchError {
    #[error("cannot hold a NUL character or be longer than 64 KiB")]
    UnusableInput(Input),
    #[error("The pattern is not a valid regular expression: {0}")]
    BadPattern(#[from] grep_regex::Error),
    #[error("The glob is not valid: {0}")]
    BadGlob(#[from] ignore::Error),
    #[error("Path not found: {0}")]
    NotFound(String),
    #[error("Permission denied: {0} cannot be read")]
    PermissionDenied(String),
    #[error("{0} is a pipe, socket or device")]
    SpecialFile(String),
    #[error("{0} is a credential store, so it is not searched")]
    CredentialStore(String),
    #[error("This page is too deep in the results to reach")]
    PageTooDeep,
    /// The text names the limit.
    #[error("Without ripgrep, a search covers at most {0}")]
    TooMuchWithoutRipgrep(String),
    #[error("The search took over {} s", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("The search was cancelled")]
    Cancelled,
    /// The text is the name of the program.
    #[error("`{0}` printed something unexpected")]
    Garbled(&'static str),
    #[error("The search failed with exit code {code}: {stderr}")]
    ScriptFailed { code: i32, stderr: String },
    #[error("The search failed: {0}")]
    Matching(#[from] std::io::Error),
    #[error(transparent)]
    Environment(#[from] toolyard_environments::Error),
}

impl SearchError {
    /// The error for a script that did not end as it should.
    pub(super) fn from_ending(ending: Ending, stderr: &[u8]) -> Self {
        match ending {
            Ending::Cancelled => Self::Cancelled,
            Ending::TimedOut => Self::TimedOut,
            _ => Self::ScriptFailed { code: ending.code(), stderr: String::from_utf8_lossy(stderr).trim().to_owned() },
        }
    }
}

//! The lines of the record. These types are a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const VERSION: u64 = 1;

/// One piece of news about one call.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) version: u64,
    pub(super) id: u64,
    pub(super) event: Event,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    Started(Start),
    /// The call, or the job that it started, has changed files.
    Changed(Change),
    Ended(End),
    /// The call's changes have been undone, or else redone.
    Undone(bool),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) time: Timestamp,
    /// The name of the writing process in the folder `writers`.
    pub(super) writer: String,
    pub(super) project: Option<String>,
    pub(super) parent: Option<u64>,
    pub(super) agent: String,
    pub(super) tool: String,
    /// The command or path. It is kept apart from the arguments, so that no shortening of those can lose it.
    pub(super) subject: String,
    pub(super) arguments: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Change {
    /// Paths relative to the project.
    pub(super) files: Vec<String>,
    /// The other calls that ran meanwhile, and may have made the changes.
    pub(super) shared_with: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct End {
    /// The tool's real name, where the start has the name that was called.
    pub(super) tool: String,
    pub(super) outcome: Status,
    pub(super) exit_code: Option<i64>,
    pub(super) duration_ms: u64,
    /// The arguments that the handler got, if they differ from those that were sent.
    pub(super) ran_with: Option<Value>,
    pub(super) approvals: Vec<LoggedApproval>,
    pub(super) result: Option<Value>,
}

/// How a call ended, or that it has not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The call has not returned yet.
    Running,
    /// The result is not an error. A command that exited non-zero counts as this.
    Succeeded,
    /// The tool ran, and the result is an error.
    Failed,
    /// The tool never started.
    Refused,
    /// The caller cancelled the call, or went away.
    Cancelled,
    /// The process died while the call was running.
    Interrupted,
}

/// An approval that a call needed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoggedApproval {
    /// Whether the action was allowed.
    pub granted: bool,
    /// Why it was allowed or refused.
    pub explanation: String,
}

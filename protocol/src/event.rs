//! News that arrives after the call that caused it has returned.

use serde::Serialize;
use serde_json::Value;

/// Something an agent asked to be told about.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CompletionEvent {
    /// The id of the agent to wake.
    pub agent: String,
    /// What happened.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// One sentence for the model.
    pub message: String,
    /// The particulars, such as an exit code or a sub-agent's summary.
    pub data: Value,
}

impl CompletionEvent {
    /// Makes an event for the agent with this id.
    pub fn new(agent: impl Into<String>, kind: EventKind, message: impl Into<String>, data: Value) -> Self {
        Self { agent: agent.into(), kind, message: message.into(), data }
    }
}

/// The kinds of [`CompletionEvent`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A background process ended.
    ProcessCompleted,
    /// A background process printed a watched pattern.
    WatchMatched,
    /// A watch fired too often and became a completion notice.
    WatchDisabled,
    /// Sub-agents that ran in the background have finished.
    DelegationCompleted,
}

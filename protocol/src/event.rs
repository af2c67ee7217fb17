//! News that arrives after the call that caused it has returned.

use serde::Serialize;
use serde_json::Value;

use crate::text::{self, Renderer, TextResult};

/// Something an agent asked to be told about.
#[derive(Debug, Clone, Serialize)]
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
    #[serde(skip)]
    renderer: Option<fn(&mut TextResult)>,
}

impl CompletionEvent {
    /// Makes an event for the agent with this id.
    pub fn new(agent: impl Into<String>, kind: EventKind, message: impl Into<String>, data: Value) -> Self {
        Self { agent: agent.into(), kind, message: message.into(), data, renderer: None }
    }

    /// Sets how the event's `data` reads as plain text. [`TextResult`] says what a renderer does.
    #[must_use]
    pub fn rendered_by(self, renderer: fn(&mut TextResult)) -> Self {
        Self { renderer: Some(renderer), ..self }
    }

    /// The event as plain text: its message, and below that its particulars if it has any.
    pub fn to_text(&self) -> String {
        let renderer = self.renderer.as_ref().map(|renderer| renderer as &Renderer);
        let particulars = text::render(&self.data, renderer);
        if self.data.is_null() || particulars == text::NO_OUTPUT {
            return self.message.clone();
        }
        format!("{}\n{particulars}", self.message)
    }
}

/// Two events are equal if their JSON is.
impl PartialEq for CompletionEvent {
    fn eq(&self, other: &Self) -> bool {
        self.agent == other.agent && self.kind == other.kind && self.message == other.message && self.data == other.data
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

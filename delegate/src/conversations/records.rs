//! What a store holds. Times are RFC 3339 text in UTC.

use serde::Serialize;
use serde_json::{Map, Value};
use toolyard_protocol::Attachment;
use toolyard_registry::ApprovalRequest;

use crate::model::Tokens;

/// One agent's conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The conversation's key in the store.
    pub session_key: String,
    /// Where it takes place: `toolyard`, or a gateway's platform.
    pub platform: String,
    /// `platform:chat_id`, while messages can be sent to it.
    pub target: Option<String>,
    /// The start of the goal.
    pub title: String,
    /// The agent's id.
    pub agent: String,
    /// The conversation of the agent that delegated to this one.
    pub parent_session_key: Option<String>,
    /// The model's name.
    pub model: String,
    /// `running`, the agent's exit reason, or `lost` if its process died.
    pub status: String,
    /// When it began.
    pub created_at: String,
    /// When it last changed.
    pub updated_at: String,
    /// How many messages it has.
    pub message_count: u64,
    /// The tokens that its model has read.
    pub input_tokens: u64,
    /// The tokens that its model has written.
    pub output_tokens: u64,
}

impl Conversation {
    /// Describes a conversation to open. The store fills in its key, status and times.
    pub fn new(title: impl Into<String>, agent: impl Into<String>) -> Self {
        Self { title: title.into(), agent: agent.into(), ..Self::default() }
    }

    /// Sets the conversation's key, for a store that returns it.
    #[must_use]
    pub fn with_session_key(self, session_key: impl Into<String>) -> Self {
        Self { session_key: session_key.into(), ..self }
    }

    /// Sets the model's name.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Sets the conversation of the agent that delegated to this one.
    #[must_use]
    pub fn with_parent(self, session_key: impl Into<String>) -> Self {
        Self { parent_session_key: Some(session_key.into()), ..self }
    }
}

/// Which conversations to list. The default is the latest 50.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Only this platform's.
    pub platform: Option<String>,
    /// Only those with this text in their title, agent or key, in any case.
    pub search: Option<String>,
    /// Only those that have a target.
    pub reachable: bool,
    /// At most this many.
    pub limit: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self { platform: None, search: None, reachable: false, limit: 50 }
    }
}

impl Filter {
    /// Keeps only this platform's conversations.
    #[must_use]
    pub fn with_platform(self, platform: impl Into<String>) -> Self {
        Self { platform: Some(platform.into()), ..self }
    }

    /// Keeps only the conversations with this text in their title, agent or key.
    #[must_use]
    pub fn with_search(self, search: impl Into<String>) -> Self {
        Self { search: Some(search.into()), ..self }
    }

    /// Keeps only the conversations to which messages can be sent.
    #[must_use]
    pub fn only_reachable(self) -> Self {
        Self { reachable: true, ..self }
    }

    /// Sets the most conversations to list.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

/// One message of a conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The message's id within its conversation.
    pub id: String,
    /// `system`, `user`, `assistant`, `tool`, or `error` for what ended the agent.
    pub role: String,
    /// The words, or a tool's result as JSON text.
    pub content: String,
    /// An assistant's calls: objects with `id`, `name` and, as text, `arguments`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Value>,
    /// The call that a tool's result answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// When it was added.
    pub timestamp: String,
    /// How many attachments the message has. The store fills this in when the message is read.
    pub attachment_count: u64,
    /// The attachments to store. A message that is read has none; ask the store for them.
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
    /// The tokens to add to the conversation's totals when the message is stored.
    #[serde(skip)]
    pub tokens: Tokens,
}

impl StoredMessage {
    /// A message of text alone.
    pub fn new(role: &str, content: &str) -> Self {
        Self { role: role.into(), content: content.into(), ..Self::default() }
    }

    /// Sets the attachments to store with the message.
    #[must_use]
    pub fn with_attachments(self, attachments: Vec<Attachment>) -> Self {
        Self { attachments, ..self }
    }
}

/// Something that happened in a conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// Grows with each event, and is never used again.
    pub cursor: u64,
    /// Such as `message` or `approval_requested`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The conversation.
    pub session_key: String,
    /// When it happened.
    pub timestamp: String,
    /// The particulars.
    #[serde(flatten)]
    pub data: Map<String, Value>,
}

impl Event {
    /// Makes an event of a conversation, with no particulars and no time.
    pub fn new(cursor: u64, kind: impl Into<String>, session_key: impl Into<String>) -> Self {
        Self { cursor, kind: kind.into(), session_key: session_key.into(), ..Self::default() }
    }

    /// Sets when the event happened.
    #[must_use]
    pub fn with_timestamp(self, timestamp: impl Into<String>) -> Self {
        Self { timestamp: timestamp.into(), ..self }
    }

    /// Sets the particulars.
    #[must_use]
    pub fn with_data(self, data: Map<String, Value>) -> Self {
        Self { data, ..self }
    }
}

/// A question that an agent is waiting on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Approval {
    /// The approval's id in the store.
    pub id: String,
    /// The conversation of the agent that asks.
    pub session_key: String,
    /// That agent's id.
    pub agent: String,
    /// The command or the edit.
    pub action: String,
    /// Why it needs approval.
    pub reason: String,
    /// The class of action that a lasting answer covers.
    pub pattern_key: String,
    /// When it was asked.
    pub created_at: String,
}

impl Approval {
    /// Describes an agent's request under a new id. The store fills in the time.
    pub fn new(id: impl Into<String>, session_key: impl Into<String>, request: &ApprovalRequest) -> Self {
        Self {
            id: id.into(),
            session_key: session_key.into(),
            agent: request.agent.clone(),
            action: request.action.clone(),
            reason: request.reason.clone(),
            pattern_key: request.key.clone(),
            created_at: String::new(),
        }
    }
}

//! What a store holds. Times are RFC 3339 text in UTC. Build a record from its default.

use serde::Serialize;
use serde_json::{Map, Value};
use toolyard_protocol::Attachment;

use crate::model::Tokens;

/// One agent's conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// Names it in the store.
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

/// One message of a conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Names it in its conversation.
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
    /// How many attachments it has, when it is read.
    pub attachment_count: u64,
    /// Its attachments, when it is written.
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
    /// What it cost, when it is written.
    #[serde(skip)]
    pub tokens: Tokens,
}

impl StoredMessage {
    /// A message of text alone.
    pub fn new(role: &str, content: &str) -> Self {
        Self { role: role.into(), content: content.into(), ..Self::default() }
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

/// A question that an agent is waiting on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Approval {
    /// Names it in the store.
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

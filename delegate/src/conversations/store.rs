//! The interface of a store of conversations.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use toolyard_protocol::Attachment;
use toolyard_registry::{BoxError, Decision};

use super::records::{Approval, Conversation, Event, Filter, StoredMessage};

/// How often a waiter looks for what another process has written.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Where conversations are kept. A messaging gateway provides its own to the host as `Arc<dyn ConversationStore>`.
///
/// The store fills in keys, message ids and times. It adds an [`Event`] for each conversation that is opened or
/// closed, each message, and each approval that is requested or resolved.
#[async_trait]
pub trait ConversationStore: Send + Sync {
    /// Starts a conversation, and returns its session key.
    async fn open(&self, conversation: Conversation) -> Result<String, BoxError>;

    /// Ends a conversation with this status, and withdraws its open approvals.
    async fn close(&self, session_key: &str, status: &str) -> Result<(), BoxError>;

    /// Adds a message, and its tokens to the conversation's totals.
    async fn append(&self, session_key: &str, message: StoredMessage) -> Result<(), BoxError>;

    /// Adds an event whose particulars are the fields of `data`.
    async fn add_event(&self, session_key: &str, kind: &str, data: Value) -> Result<(), BoxError>;

    /// Delivers text to a [`Conversation::target`], or says why it cannot.
    async fn send(&self, target: &str, text: &str) -> Result<(), BoxError>;

    /// Takes the texts that wait for a conversation's agent, oldest first. Each is returned once.
    async fn take_inbox(&self, session_key: &str) -> Result<Vec<String>, BoxError>;

    /// The conversations that match, most recently active first.
    async fn conversations(&self, filter: Filter) -> Result<Vec<Conversation>, BoxError>;

    /// One conversation.
    async fn conversation(&self, session_key: &str) -> Result<Option<Conversation>, BoxError>;

    /// A conversation's latest messages, oldest first, without the content of their attachments.
    async fn messages(&self, session_key: &str, limit: usize) -> Result<Vec<StoredMessage>, BoxError>;

    /// A message's attachments, if there is such a message.
    async fn attachments(&self, session_key: &str, message_id: &str) -> Result<Option<Vec<Attachment>>, BoxError>;

    /// The events after a cursor, oldest first, of one conversation or of all.
    async fn events(&self, after: u64, session_key: Option<&str>, limit: usize) -> Result<Vec<Event>, BoxError>;

    /// Opens an approval under the id that it carries.
    async fn request_approval(&self, approval: Approval) -> Result<(), BoxError>;

    /// The approvals that an agent is waiting for, oldest first.
    async fn open_approvals(&self) -> Result<Vec<Approval>, BoxError>;

    /// Answers an approval, and says whether it was open. The first answer stands.
    async fn resolve_approval(&self, id: &str, decision: Decision) -> Result<bool, BoxError>;

    /// An approval's answer, once it has one.
    async fn decision(&self, id: &str) -> Result<Option<Decision>, BoxError>;
}

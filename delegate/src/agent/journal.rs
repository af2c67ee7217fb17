//! One agent's record in the store. A store that fails is reported once and never stops the agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use toolyard_protocol::CompletionEvent;
use toolyard_registry::{BoxError, CallContext, Host};

use crate::conversations::{self, Conversation, ConversationStore, StoredMessage};
use crate::model::{Call, Message};
use crate::runner::{Assignment, ExitReason, Outcome};
use crate::text::one_line;

/// The place of one conversation in a store.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) store: Arc<dyn ConversationStore>,
    pub(super) session_key: String,
}

/// Writes what an agent says and hears to the store, with the host's secrets masked.
pub(super) struct Journal {
    host: Arc<Host>,
    /// Absent when nothing is recorded, and after closing.
    pub(super) record: Option<Record>,
    warned: AtomicBool,
}

impl Journal {
    /// Opens the agent's conversation, unless the settings say that none is recorded.
    pub(super) async fn open(
        assignment: &Assignment,
        model: &str,
        parent_session_key: Option<String>,
        context: &CallContext,
    ) -> Self {
        let mut journal = Self { host: Arc::clone(context.host()), record: None, warned: AtomicBool::new(false) };
        if !conversations::settings_of(context.host()).record {
            return journal;
        }
        let conversation = Conversation {
            title: one_line(&journal.masked(&assignment.goal), 200),
            agent: context.agent().id().into(),
            parent_session_key,
            model: model.into(),
            ..Conversation::default()
        };
        let store = conversations::store(&journal.host);
        if let Some(session_key) = journal.tolerate(store.open(conversation).await) {
            context.report_progress(&format!("conversation {session_key}"));
            journal.record = Some(Record { store, session_key });
            journal.store(StoredMessage::new("system", &assignment.system)).await;
        }
        journal
    }

    pub(super) fn session_key(&self) -> Option<String> {
        self.record.as_ref().map(|record| record.session_key.clone())
    }

    pub(super) async fn append(&self, message: &Message) {
        match message {
            Message::User { text, attachments } => {
                self.store(StoredMessage::new("user", text).with_attachments(attachments.clone())).await;
            }
            Message::Assistant(reply) => {
                let mut stored = StoredMessage::new("assistant", &reply.text);
                stored.tool_calls = reply.calls.iter().map(|call| self.stored_call(call)).collect();
                stored.tokens = reply.tokens;
                self.store(stored).await;
            }
            Message::Results(results) => {
                for result in results {
                    let mut stored = StoredMessage::new("tool", &result.output.to_json());
                    stored.tool_call_id = Some(result.id.clone());
                    stored.attachments = result.output.attachments.clone();
                    self.store(stored).await;
                }
            }
        }
    }

    pub(super) async fn note_event(&self, event: &CompletionEvent) {
        let Some(Record { store, session_key }) = &self.record else { return };
        let kind = json!(event.kind);
        let data = json!({"message": one_line(&self.masked(&event.message), 500)});
        self.tolerate(store.add_event(session_key, kind.as_str().unwrap_or_default(), data).await);
    }

    pub(super) async fn take_inbox(&self) -> Vec<String> {
        let Some(Record { store, session_key }) = &self.record else { return Vec::new() };
        self.tolerate(store.take_inbox(session_key).await).unwrap_or_default()
    }

    pub(super) async fn close(mut self, outcome: &Outcome) {
        if let Some(error) = &outcome.error {
            self.store(StoredMessage::new("error", error)).await;
        }
        if let Some(Record { store, session_key }) = self.record.take() {
            self.tolerate(store.close(&session_key, outcome.exit_reason.as_str()).await);
        }
    }

    fn stored_call(&self, call: &Call) -> Value {
        let arguments = match &call.arguments {
            Ok(fields) => json!(fields).to_string(),
            Err(fault) => fault.clone(),
        };
        json!({"id": call.id, "name": call.name, "arguments": self.masked(&arguments)})
    }

    async fn store(&self, mut message: StoredMessage) {
        let Some(Record { store, session_key }) = &self.record else { return };
        self.host.secrets().mask_text(&mut message.content);
        self.tolerate(store.append(session_key, message).await);
    }

    fn masked(&self, text: &str) -> String {
        self.host.secrets().masked(text).into()
    }

    /// Turns a failure of the store into `None`, and warns of the first.
    fn tolerate<T>(&self, result: Result<T, BoxError>) -> Option<T> {
        if let Err(cause) = &result {
            let has_warned = self.warned.swap(true, Ordering::Relaxed);
            if !has_warned {
                tracing::warn!("the agent goes on, but its conversation is not being recorded in full: {cause}");
            }
        }
        result.ok()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some(Record { store, session_key }) = self.record.take() {
            finish_later(async move { store.close(&session_key, ExitReason::Interrupted.as_str()).await });
        }
    }
}

/// Makes the last write for a future that was dropped. If the process ends first, the store finds its owner gone.
pub(super) fn finish_later<T>(write: impl Future<Output = Result<T, BoxError>> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async {
            if let Err(cause) = write.await {
                tracing::debug!("the conversation store missed an ending: {cause}");
            }
        });
    }
}

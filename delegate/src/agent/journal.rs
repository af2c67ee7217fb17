//! One agent's record in the store. A store that fails is reported once and never stops the agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use toolyard_protocol::CompletionEvent;
use toolyard_registry::{BoxError, CallContext, Host};

use crate::conversations::{self, Conversation, ConversationStore, StoredMessage};
use crate::model::{Call, Message};
use crate::text::one_line;
use crate::{Assignment, ConversationSettings, ExitReason, Outcome};

#[derive(Clone)]
pub(super) struct Record {
    pub(super) store: Arc<dyn ConversationStore>,
    pub(super) session_key: String,
}

pub(super) struct Journal {
    host: Arc<Host>,
    /// Absent when nothing is recorded, and after closing.
    pub(super) record: Option<Record>,
    warned: AtomicBool,
}

impl Journal {
    pub(super) async fn open(work: &Assignment, model: &str, parent: Option<String>, context: &CallContext) -> Self {
        let mut journal = Self { host: Arc::clone(context.host()), record: None, warned: AtomicBool::new(false) };
        if !journal.host.service::<ConversationSettings>().unwrap_or_default().record {
            return journal;
        }
        let conversation = Conversation {
            title: one_line(&journal.masked(&work.goal), 200),
            agent: context.agent().id().into(),
            parent_session_key: parent,
            model: model.into(),
            ..Conversation::default()
        };
        let store = conversations::store(&journal.host);
        if let Some(session_key) = journal.tolerate(store.open(conversation).await) {
            context.report_progress(&format!("conversation {session_key}"));
            journal.record = Some(Record { store, session_key });
            journal.store(StoredMessage::new("system", &work.system)).await;
        }
        journal
    }

    pub(super) fn session_key(&self) -> Option<String> {
        self.record.as_ref().map(|record| record.session_key.clone())
    }

    pub(super) async fn append(&self, message: &Message) {
        match message {
            Message::User { text, attachments } => {
                self.store(StoredMessage { attachments: attachments.clone(), ..StoredMessage::new("user", text) })
                    .await;
            }
            Message::Assistant(reply) => {
                let tool_calls = reply.calls.iter().map(|call| self.stored_call(call)).collect();
                let words = StoredMessage::new("assistant", &reply.text);
                self.store(StoredMessage { tool_calls, tokens: reply.tokens, ..words }).await;
            }
            Message::Results(results) => {
                for result in results {
                    let (tool_call_id, attachments) = (Some(result.id.clone()), result.output.attachments.clone());
                    let text = StoredMessage::new("tool", &result.output.to_json());
                    self.store(StoredMessage { tool_call_id, attachments, ..text }).await;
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
        let arguments = call.arguments.clone().map_or_else(|fault| fault, |fields| Value::from(fields).to_string());
        json!({"id": call.id, "name": call.name, "arguments": self.masked(&arguments)})
    }

    async fn store(&self, mut message: StoredMessage) {
        let Some(Record { store, session_key }) = &self.record else { return };
        self.host.secrets().mask_text(&mut message.content);
        self.tolerate(store.append(session_key, message).await);
    }

    fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.host.secrets().mask_text(&mut text);
        text
    }

    fn tolerate<T>(&self, result: Result<T, BoxError>) -> Option<T> {
        if let Err(cause) = &result
            && !self.warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!("the agent goes on, but its conversation is not being recorded in full: {cause}");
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

//! The store's interface over the database, whose blocking work runs off the async threads.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Transaction};
use serde_json::Value;
use toolyard_protocol::Attachment;
use toolyard_registry::{BoxError, Decision};

use super::columns::PLATFORM;
use super::database::{self, Database};
use super::writes::Delivery;
use super::{reads, writes};
use crate::conversations::records::{Approval, Conversation, Event, Filter, StoredMessage};
use crate::conversations::store::ConversationStore;
use crate::text::new_id;

pub(crate) struct SqliteStore {
    folder: PathBuf,
    retention: Option<Duration>,
    database: Arc<Mutex<Option<Database>>>,
}

impl SqliteStore {
    pub(crate) fn new(folder: PathBuf, retention: Option<Duration>) -> Self {
        Self { folder, retention, database: Arc::default() }
    }

    /// Runs blocking work on the database, which is opened first if need be.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let shared = Arc::clone(&self.database);
        let folder = self.folder.clone();
        let retention = self.retention;
        let done = tokio::task::spawn_blocking(move || match &mut *shared.lock() {
            Some(database) => work(database),
            unopened => work(unopened.insert(Database::open(&folder, retention)?)),
        });
        done.await?.map_err(|cause| {
            let code = cause.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
            let damaged = matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt));
            let advice = if damaged { "; move it aside to start a new one" } else { "" };
            format!("cannot use {}: {cause}{advice}", self.folder.join(database::FILE_NAME).display()).into()
        })
    }

    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Transaction) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        self.with(|database| database.write(change)).await
    }

    /// Runs a watcher's query. Conversations whose process died are closed first, so that none shows as running.
    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        self.with(|database| {
            database.close_abandoned()?;
            Ok(query(&database.connection)?)
        })
        .await
    }
}

#[async_trait]
impl ConversationStore for SqliteStore {
    async fn open(&self, conversation: Conversation) -> Result<String, BoxError> {
        let retention = self.retention;
        self.with(move |database| {
            let session_key = new_id("conv");
            database.own(&session_key)?;
            let opened = database.write(|change| {
                if let Some(age) = retention {
                    writes::forget_older_than(change, age)?;
                }
                writes::open(change, &session_key, &conversation)
            });
            if let Err(cause) = opened {
                database.disown(&session_key);
                return Err(cause);
            }
            Ok(session_key)
        })
        .await
    }

    async fn close(&self, session_key: &str, status: &str) -> Result<(), BoxError> {
        let session_key = session_key.to_owned();
        let status = status.to_owned();
        self.with(move |database| {
            let closed = database.write(|change| writes::close(change, &session_key, &status));
            database.disown(&session_key);
            closed
        })
        .await
    }

    async fn append(&self, session_key: &str, message: StoredMessage) -> Result<(), BoxError> {
        let session_key = session_key.to_owned();
        self.write(move |change| writes::append(change, &session_key, &message)).await
    }

    async fn add_event(&self, session_key: &str, kind: &str, data: Value) -> Result<(), BoxError> {
        let session_key = session_key.to_owned();
        let kind = kind.to_owned();
        let data = if data.is_object() { data } else { serde_json::json!({ "data": data }) };
        self.write(move |change| writes::add_event(change, &session_key, &kind, &data)).await
    }

    async fn send(&self, target: &str, text: &str) -> Result<(), BoxError> {
        let session_key = match target.split_once(':') {
            None => target.to_owned(),
            Some((platform, session_key)) if platform.eq_ignore_ascii_case(PLATFORM) => session_key.to_owned(),
            Some(_) => return Err(format!("the only platform here is `{PLATFORM}`").into()),
        };
        let text = text.to_owned();
        let delivery = self.with(move |database| {
            database.close_abandoned()?;
            database.write(|change| writes::send(change, &session_key, &text))
        });
        match delivery.await? {
            Delivery::Queued => Ok(()),
            Delivery::Refused(why) => Err(why.into()),
        }
    }

    async fn take_inbox(&self, session_key: &str) -> Result<Vec<String>, BoxError> {
        let session_key = session_key.to_owned();
        self.with(move |database| {
            if reads::has_inbox(&database.connection, &session_key)? {
                database.write(|change| writes::take_inbox(change, &session_key))
            } else {
                Ok(Vec::new())
            }
        })
        .await
    }

    async fn conversations(&self, filter: Filter) -> Result<Vec<Conversation>, BoxError> {
        self.read(move |connection| reads::conversations(connection, &filter)).await
    }

    async fn conversation(&self, session_key: &str) -> Result<Option<Conversation>, BoxError> {
        let session_key = session_key.to_owned();
        self.read(move |connection| reads::conversation(connection, &session_key)).await
    }

    async fn messages(&self, session_key: &str, limit: usize) -> Result<Vec<StoredMessage>, BoxError> {
        let session_key = session_key.to_owned();
        self.read(move |connection| reads::messages(connection, &session_key, limit)).await
    }

    async fn attachments(&self, session_key: &str, message_id: &str) -> Result<Option<Vec<Attachment>>, BoxError> {
        let session_key = session_key.to_owned();
        let message_id = message_id.to_owned();
        self.read(move |connection| reads::attachments(connection, &session_key, &message_id)).await
    }

    async fn events(&self, after: u64, session_key: Option<&str>, limit: usize) -> Result<Vec<Event>, BoxError> {
        let session_key = session_key.map(str::to_owned);
        self.read(move |connection| reads::events(connection, after, session_key.as_deref(), limit)).await
    }

    async fn request_approval(&self, approval: Approval) -> Result<(), BoxError> {
        self.write(move |change| writes::request_approval(change, &approval)).await
    }

    async fn open_approvals(&self) -> Result<Vec<Approval>, BoxError> {
        self.read(reads::open_approvals).await
    }

    async fn resolve_approval(&self, id: &str, decision: Decision) -> Result<bool, BoxError> {
        let id = id.to_owned();
        self.with(move |database| {
            database.close_abandoned()?;
            database.write(|change| writes::resolve_approval(change, &id, decision))
        })
        .await
    }

    async fn decision(&self, id: &str) -> Result<Option<Decision>, BoxError> {
        let id = id.to_owned();
        self.with(move |database| Ok(reads::decision(&database.connection, &id)?)).await
    }
}

//! Tests of the SQLite store. Two stores on one folder stand for two processes.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rusqlite::Connection;
use tempfile::TempDir;
use toolyard_registry::Decision;

use super::database;
use super::store::SqliteStore;
use crate::conversations::records::{Approval, Conversation, Filter, StoredMessage};
use crate::conversations::store::ConversationStore;

const DAY: Duration = Duration::from_secs(86_400);

fn store(folder: &TempDir) -> SqliteStore {
    SqliteStore::new(folder.path().into(), Some(DAY))
}

fn raw(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join(database::FILE_NAME)).unwrap()
}

async fn ask(store: &SqliteStore, session_key: &str) {
    let approval = Approval { id: "a".into(), session_key: session_key.into(), ..Approval::default() };
    store.request_approval(approval).await.unwrap();
}

async fn event_kinds(store: &SqliteStore) -> Vec<String> {
    store.events(0, None, 99).await.unwrap().into_iter().map(|event| event.kind).collect()
}

#[tokio::test]
async fn the_sample_of_version_1_still_opens() {
    let folder = TempDir::new().unwrap();
    raw(&folder).execute_batch(include_str!("../../../samples/conversations-v1.sql")).unwrap();
    let store = SqliteStore::new(folder.path().into(), None);
    let found = store.conversations(Filter { limit: 9, ..Filter::default() }).await.unwrap().remove(0);
    assert_eq!((found.status.as_str(), found.input_tokens), ("completed", 20));
    let messages = store.messages(&found.session_key, 9).await.unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message.role.as_str()).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant"]);
    assert_eq!(messages[1].tool_calls[0]["name"], "terminal");
    assert_eq!(store.attachments(&found.session_key, &messages[2].id).await.unwrap().unwrap().len(), 1);
    assert_eq!(store.decision("approval_000000000001").await.unwrap(), Some(Decision::Once));
    assert_eq!(event_kinds(&store).await, ["conversation_started", "conversation_ended"]);
    let fresh = store.open(Conversation::default()).await.unwrap();
    store.append(&fresh, StoredMessage::new("user", "hello")).await.unwrap();
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(database::FILE_NAME);
    raw(&folder).pragma_update(None, "user_version", 2).unwrap();
    for (content, advice) in [(std::fs::read(&path).unwrap(), "upgrade"), (b"not SQLite ".repeat(99), "move it aside")]
    {
        std::fs::write(&path, &content).unwrap();
        let error = store(&folder).open_approvals().await.unwrap_err().to_string();
        assert!(error.contains(advice) && error.contains(database::FILE_NAME), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
}

#[tokio::test]
async fn only_old_ended_conversations_are_forgotten_and_cursors_go_on() {
    let folder = TempDir::new().unwrap();
    let agent = store(&folder);
    let running = agent.open(Conversation::default()).await.unwrap();
    let ended = agent.open(Conversation::default()).await.unwrap();
    agent.append(&ended, StoredMessage::new("user", "hello")).await.unwrap();
    agent.close(&ended, "completed").await.unwrap();
    assert!(store(&folder).conversation(&ended).await.unwrap().is_some());
    raw(&folder).execute("UPDATE conversations SET updated_at = 0", []).unwrap();

    let later = store(&folder);
    assert_eq!(later.conversation(&ended).await.unwrap(), None);
    assert_eq!(later.messages(&ended, 9).await.unwrap(), []);
    assert_eq!(later.conversation(&running).await.unwrap().unwrap().status, "running");
    agent.close(&running, "completed").await.unwrap();
    let cursors: Vec<_> = later.events(0, None, 9).await.unwrap().iter().map(|event| event.cursor).collect();
    assert_eq!(cursors, [1, 5]);
}

#[tokio::test]
async fn the_first_answer_stands() {
    let folder = TempDir::new().unwrap();
    let agent = store(&folder);
    let watcher = store(&folder);
    ask(&agent, &agent.open(Conversation::default()).await.unwrap()).await;
    assert_eq!(agent.decision("a").await.unwrap(), None);
    assert!(watcher.resolve_approval("a", Decision::Deny).await.unwrap());
    assert!(!watcher.resolve_approval("a", Decision::Always).await.unwrap());
    assert_eq!(agent.decision("a").await.unwrap(), Some(Decision::Deny));
}

#[tokio::test]
async fn ending_withdraws_approvals_and_reports_unread_messages() {
    let folder = TempDir::new().unwrap();
    let agent = store(&folder);
    let session_key = agent.open(Conversation::default()).await.unwrap();
    ask(&agent, &session_key).await;
    agent.send(&session_key, "too late").await.unwrap();
    agent.close(&session_key, "interrupted").await.unwrap();
    assert_eq!(event_kinds(&agent).await[2..], ["approval_resolved", "message_undelivered", "conversation_ended"]);
    assert!(agent.send(&session_key, "later").await.unwrap_err().to_string().contains("has ended"));
}

#[tokio::test]
async fn stores_that_start_together_share_one_private_file() {
    let folder = TempDir::new().unwrap();
    let stores = [(); 6].map(|()| store(&folder));
    futures_util::future::try_join_all(stores.iter().map(|store| store.open(Conversation::default()))).await.unwrap();
    let running = Filter { reachable: true, limit: 99, ..Filter::default() };
    assert_eq!(stores[0].conversations(running).await.unwrap().len(), 6);
    assert_eq!(folder.path().join(database::FILE_NAME).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

//! Changes, each with the event that reports it.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Transaction, params};
use serde_json::{Value, json};
use toolyard_protocol::Attachment;
use toolyard_registry::{BoxError, Decision};

use super::columns::{decision_name, integer};
use crate::conversations::records::{Approval, Conversation, StoredMessage};
use crate::text::clip;

const PREVIEW_CHARS: usize = 500;
const MAX_UNREAD: i64 = 100;

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(super) fn add_event(change: &Transaction, session_key: &str, kind: &str, data: &Value) -> Result<(), BoxError> {
    change.execute(
        "INSERT INTO events (session_key, kind, data, created_at) VALUES (?, ?, ?, ?)",
        params![session_key, kind, data.to_string(), now()],
    )?;
    Ok(())
}

pub(super) fn open(change: &Transaction, session_key: &str, conversation: &Conversation) -> Result<(), BoxError> {
    let Conversation { title, agent, parent_session_key, model, .. } = conversation;
    change.execute(
        "INSERT INTO conversations
         (session_key, title, agent, parent_session_key, model, status, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, 'running', ?6, ?6)",
        params![session_key, title, agent, parent_session_key, model, now()],
    )?;
    let data = json!({"title": title, "agent": agent, "parent_session_key": parent_session_key});
    add_event(change, session_key, "conversation_started", &data)
}

/// Ends a running conversation. Its open approvals are withdrawn, and its unread messages reported as undelivered.
pub(super) fn close(change: &Transaction, session_key: &str, status: &str) -> Result<(), BoxError> {
    let update = "UPDATE conversations SET status = ?, updated_at = ? WHERE session_key = ? AND status = 'running'";
    let was_running = change.execute(update, params![status, now(), session_key])? > 0;
    if !was_running {
        return Ok(());
    }
    let mut open = change.prepare("SELECT id FROM approvals WHERE session_key = ? AND decision IS NULL")?;
    let open_ids: Vec<String> = open.query_map([session_key], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for id in open_ids {
        resolve_approval(change, &id, Decision::Unanswered)?;
    }
    for text in take_inbox(change, session_key)? {
        add_event(change, session_key, "message_undelivered", &json!({"content": clip(&text, PREVIEW_CHARS)}))?;
    }
    add_event(change, session_key, "conversation_ended", &json!({"status": status}))
}

pub(super) fn append(change: &Transaction, session_key: &str, message: &StoredMessage) -> Result<(), BoxError> {
    let StoredMessage { role, content, tool_calls, tool_call_id, tokens, .. } = message;
    change.execute(
        "INSERT INTO messages (session_key, role, content, tool_calls, tool_call_id, created_at)
         VALUES (?, ?, ?, ?, ?, ?)",
        params![session_key, role, content, json!(tool_calls).to_string(), tool_call_id, now()],
    )?;
    let id = change.last_insert_rowid();
    for attachment in &message.attachments {
        if let Attachment::Image { media_type, data } = attachment {
            change.execute("INSERT INTO attachments VALUES (?, ?, ?)", params![id, media_type, data])?;
        }
    }
    change.execute(
        "UPDATE conversations SET updated_at = ?, message_count = message_count + 1,
         input_tokens = input_tokens + ?, output_tokens = output_tokens + ? WHERE session_key = ?",
        params![now(), integer(tokens.input), integer(tokens.output), session_key],
    )?;
    let mut data = json!({"message_id": id.to_string(), "role": role, "content": clip(content, PREVIEW_CHARS)});
    if !tool_calls.is_empty() {
        data["tools"] = tool_calls.iter().map(|call| call["name"].clone()).collect();
    }
    add_event(change, session_key, "message", &data)
}

/// What became of a message for an agent.
pub(super) enum Delivery {
    Queued,
    /// The message was not accepted, for this reason.
    Refused(String),
}

/// Puts a text in the inbox of a running conversation.
pub(super) fn send(change: &Transaction, session_key: &str, text: &str) -> Result<Delivery, BoxError> {
    let query = "SELECT status, (SELECT count(*) FROM inbox WHERE session_key = ?1) FROM conversations
                 WHERE session_key = ?1";
    let found: Option<(String, i64)> =
        change.query_row(query, [session_key], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let Some((status, unread)) = found else {
        return Ok(Delivery::Refused("there is no such conversation".into()));
    };
    if status != "running" {
        return Ok(Delivery::Refused(format!("that conversation has ended ({status})")));
    }
    if unread >= MAX_UNREAD {
        return Ok(Delivery::Refused(format!("its agent has {MAX_UNREAD} unread messages already")));
    }
    change.execute("INSERT INTO inbox (session_key, content) VALUES (?, ?)", [session_key, text])?;
    Ok(Delivery::Queued)
}

pub(super) fn take_inbox(change: &Transaction, session_key: &str) -> Result<Vec<String>, BoxError> {
    let mut query = change.prepare("SELECT content FROM inbox WHERE session_key = ? ORDER BY id")?;
    let texts = query.query_map([session_key], |row| row.get(0))?.collect::<Result<_, _>>()?;
    change.execute("DELETE FROM inbox WHERE session_key = ?", [session_key])?;
    Ok(texts)
}

pub(super) fn request_approval(change: &Transaction, approval: &Approval) -> Result<(), BoxError> {
    let Approval { id, session_key, agent, action, reason, pattern_key, .. } = approval;
    change.execute(
        "INSERT INTO approvals (id, session_key, agent, action, reason, pattern_key, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![id, session_key, agent, action, reason, pattern_key, now()],
    )?;
    let data = json!({"approval_id": id, "action": clip(action, PREVIEW_CHARS), "reason": clip(reason, PREVIEW_CHARS)});
    add_event(change, session_key, "approval_requested", &data)
}

/// Answers an approval, and says whether it was still open.
pub(super) fn resolve_approval(change: &Transaction, id: &str, decision: Decision) -> Result<bool, BoxError> {
    let update = "UPDATE approvals SET decision = ? WHERE id = ? AND decision IS NULL RETURNING session_key";
    let name = decision_name(decision);
    let session_key: Option<String> = change.query_row(update, [name, id], |row| row.get(0)).optional()?;
    if let Some(session_key) = &session_key {
        add_event(change, session_key, "approval_resolved", &json!({"approval_id": id, "decision": name}))?;
    }
    Ok(session_key.is_some())
}

pub(super) fn forget_older_than(change: &Transaction, age: Duration) -> Result<(), BoxError> {
    let cutoff = now().saturating_sub(integer(age.as_millis()));
    change.execute("DELETE FROM conversations WHERE status != 'running' AND updated_at < ?", [cutoff])?;
    Ok(())
}

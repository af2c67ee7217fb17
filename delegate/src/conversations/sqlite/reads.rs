//! Queries, and their rows as records.

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::de::DeserializeOwned;
use toolyard_protocol::Attachment;
use toolyard_registry::Decision;

use super::columns::{PLATFORM, decision_named, integer};
use crate::conversations::records::{Approval, Conversation, Event, Filter, StoredMessage};

fn time(row: &Row, column: &str) -> Result<String> {
    Ok(format!("{:.3}", Timestamp::from_millisecond(row.get(column)?).unwrap_or_default()))
}

fn count(row: &Row, column: &str) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.unsigned_abs())
}

fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    let index = row.as_ref().column_index(column)?;
    let parsed = serde_json::from_str(&row.get::<_, String>(index)?);
    parsed.map_err(|cause| rusqlite::Error::FromSqlConversionFailure(index, Type::Text, cause.into()))
}

fn conversation_from(row: &Row) -> Result<Conversation> {
    let session_key: String = row.get("session_key")?;
    let status: String = row.get("status")?;
    Ok(Conversation {
        target: (status == "running").then(|| format!("{PLATFORM}:{session_key}")),
        session_key,
        status,
        platform: PLATFORM.into(),
        title: row.get("title")?,
        agent: row.get("agent")?,
        parent_session_key: row.get("parent_session_key")?,
        model: row.get("model")?,
        created_at: time(row, "created_at")?,
        updated_at: time(row, "updated_at")?,
        message_count: count(row, "message_count")?,
        input_tokens: count(row, "input_tokens")?,
        output_tokens: count(row, "output_tokens")?,
    })
}

/// Lists the conversations that pass a filter. The text is searched for here, since SQL folds the case of ASCII alone.
pub(super) fn conversations(connection: &Connection, filter: &Filter) -> Result<Vec<Conversation>> {
    if filter.platform.as_ref().is_some_and(|platform| !platform.eq_ignore_ascii_case(PLATFORM)) {
        return Ok(Vec::new());
    }
    let wanted = filter.search.as_deref().unwrap_or_default().to_lowercase();
    let matches = |found: &Conversation| {
        [&found.title, &found.agent, &found.session_key].iter().any(|text| text.to_lowercase().contains(&wanted))
    };
    let mut query = connection.prepare(
        "SELECT * FROM conversations WHERE status = 'running' OR NOT ? ORDER BY updated_at DESC, rowid DESC",
    )?;
    let mut found = Vec::new();
    for row in query.query_map([filter.reachable], conversation_from)? {
        if found.len() == filter.limit {
            break;
        }
        let conversation = row?;
        if matches(&conversation) {
            found.push(conversation);
        }
    }
    Ok(found)
}

pub(super) fn conversation(connection: &Connection, session_key: &str) -> Result<Option<Conversation>> {
    connection
        .query_row("SELECT * FROM conversations WHERE session_key = ?", [session_key], conversation_from)
        .optional()
}

pub(super) fn messages(connection: &Connection, session_key: &str, limit: usize) -> Result<Vec<StoredMessage>> {
    let mut query = connection.prepare(
        "SELECT *, (SELECT count(*) FROM attachments WHERE message_id = latest.id) AS attachment_count
         FROM (SELECT * FROM messages WHERE session_key = ? ORDER BY id DESC LIMIT ?) AS latest ORDER BY id",
    )?;
    let rows = query.query_map(params![session_key, integer(limit)], |row| {
        Ok(StoredMessage {
            id: count(row, "id")?.to_string(),
            role: row.get("role")?,
            content: row.get("content")?,
            tool_calls: json(row, "tool_calls")?,
            tool_call_id: row.get("tool_call_id")?,
            timestamp: time(row, "created_at")?,
            attachment_count: count(row, "attachment_count")?,
            ..StoredMessage::default()
        })
    })?;
    rows.collect()
}

pub(super) fn attachments(connection: &Connection, session_key: &str, id: &str) -> Result<Option<Vec<Attachment>>> {
    if !connection.prepare("SELECT 1 FROM messages WHERE session_key = ? AND id = ?")?.exists([session_key, id])? {
        return Ok(None);
    }
    let mut query =
        connection.prepare("SELECT media_type, data FROM attachments WHERE message_id = ? ORDER BY rowid")?;
    let rows = query.query_map([id], |row| Ok(Attachment::Image { media_type: row.get(0)?, data: row.get(1)? }))?;
    rows.collect::<Result<_>>().map(Some)
}

pub(super) fn events(
    connection: &Connection,
    after: u64,
    session_key: Option<&str>,
    limit: usize,
) -> Result<Vec<Event>> {
    let mut query = connection.prepare(
        "SELECT * FROM events WHERE cursor > ?1 AND (?2 IS NULL OR session_key = ?2) ORDER BY cursor LIMIT ?3",
    )?;
    let rows = query.query_map(params![integer(after), session_key, integer(limit)], |row| {
        Ok(Event {
            cursor: count(row, "cursor")?,
            kind: row.get("kind")?,
            session_key: row.get("session_key")?,
            timestamp: time(row, "created_at")?,
            data: json(row, "data")?,
        })
    })?;
    rows.collect()
}

pub(super) fn has_inbox(connection: &Connection, session_key: &str) -> Result<bool> {
    connection.prepare("SELECT 1 FROM inbox WHERE session_key = ?")?.exists([session_key])
}

pub(super) fn open_approvals(connection: &Connection) -> Result<Vec<Approval>> {
    let mut query = connection.prepare("SELECT * FROM approvals WHERE decision IS NULL ORDER BY rowid")?;
    let rows = query.query_map([], |row| {
        Ok(Approval {
            id: row.get("id")?,
            session_key: row.get("session_key")?,
            agent: row.get("agent")?,
            action: row.get("action")?,
            reason: row.get("reason")?,
            pattern_key: row.get("pattern_key")?,
            created_at: time(row, "created_at")?,
        })
    })?;
    rows.collect()
}

pub(super) fn decision(connection: &Connection, id: &str) -> Result<Option<Decision>> {
    let query = "SELECT decision FROM approvals WHERE id = ? AND decision IS NOT NULL";
    let name: Option<String> = connection.query_row(query, [id], |row| row.get(0)).optional()?;
    Ok(name.as_deref().map(decision_named))
}

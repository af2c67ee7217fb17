//! The results of the conversation tools as plain text, with one record to a line where it fits.

use serde_json::Value;
use toolyard_protocol::TextResult;

/// Shows a list of conversations.
pub(super) fn conversations(text: &mut TextResult) {
    list(text, "conversations", |found| {
        let [key, status, agent, title] = fields(found, ["session_key", "status", "agent", "title"]);
        format!("{key} {status} {agent}: {title}")
    });
}

/// Shows one conversation, without the fields that follow from the others or from the call.
pub(super) fn conversation(text: &mut TextResult) {
    text.omit(&["session_key", "total_tokens"]);
}

/// Shows messages, each under its id and role.
pub(super) fn messages(text: &mut TextResult) {
    text.omit(&["session_key"]);
    let total = text.take("total_in_session");
    let shown = text.get("count").clone();
    list(text, "messages", message);
    if shown != total {
        text.note(format!("the latest {shown} of {total} messages"));
    }
}

fn message(stored: &Value) -> String {
    let [id, role, content] = fields(stored, ["id", "role", "content"]);
    let mut lines = vec![format!("#{id} {role}: {content}")];
    for call in stored["tool_calls"].as_array().into_iter().flatten() {
        let [name, arguments] = fields(call, ["name", "arguments"]);
        lines.push(format!("  calls {name} {arguments}"));
    }
    if stored["attachment_count"] != 0 {
        lines.push(format!("  [{} attachment(s)]", stored["attachment_count"]));
    }
    if stored["truncated"] == true {
        lines.push("  [cut; a smaller `limit` shows more]".into());
    }
    lines.join("\n")
}

/// Names the attachments of a message. The pictures themselves travel beside the text.
pub(super) fn attachments(text: &mut TextResult) {
    text.omit(&["message_id"]);
    list(text, "attachments", |attachment| match attachment["media_type"].as_str() {
        Some(media_type) => format!("{media_type}, {} bytes", attachment["bytes"]),
        None => "an attachment that is no picture".into(),
    });
}

/// Shows a page of events, and the cursor for the next page.
pub(super) fn events(text: &mut TextResult) {
    list(text, "events", event);
    let next_cursor = text.take("next_cursor");
    text.note(format!("next_cursor={next_cursor}"));
}

/// Shows the event that was waited for.
pub(super) fn awaited_event(text: &mut TextResult) {
    match text.take("event") {
        Value::Null => text.note("no event came"),
        found => text.block(&event(&found)),
    };
}

fn event(found: &Value) -> String {
    const LEADING: [&str; 3] = ["cursor", "type", "session_key"];
    let mut words = fields(found, LEADING).to_vec();
    for (name, value) in found.as_object().into_iter().flatten() {
        let is_particular = !LEADING.contains(&name.as_str()) && name != "timestamp";
        if is_particular && !value.is_null() && value != "" {
            words.push(format!("{name}={value}"));
        }
    }
    words.join(" ")
}

/// Shows the targets that messages can be sent to.
pub(super) fn channels(text: &mut TextResult) {
    list(text, "channels", |channel| {
        let [target, agent, title] = fields(channel, ["target", "agent", "name"]);
        format!("{target} {agent}: {title}")
    });
}

/// Shows what agents are waiting to be allowed.
pub(super) fn approvals(text: &mut TextResult) {
    list(text, "approvals", |approval| {
        let [id, agent, key, reason, action] = fields(approval, ["id", "agent", "session_key", "reason", "action"]);
        format!("{id} for {agent} in {key} ({reason}):\n{action}")
    });
}

/// Confirms that a message was sent.
pub(super) fn sent(text: &mut TextResult) {
    text.omit(&["success", "target"]);
    text.block("Sent.");
}

/// Confirms that an approval was answered.
pub(super) fn answered(text: &mut TextResult) {
    text.omit(&["resolved", "approval_id", "decision"]);
    text.block("Answered.");
}

/// Shows each record of the list `name`, or says that there are none.
fn list(text: &mut TextResult, name: &str, describe: impl Fn(&Value) -> String) {
    text.omit(&["count"]);
    let records = text.take(name);
    let records = records.as_array().map_or(&[][..], Vec::as_slice);
    if records.is_empty() {
        text.note(format!("no {name}"));
    }
    for record in records {
        text.block(&describe(record));
    }
}

/// Returns fields of a record as text, without the quotes of JSON.
fn fields<const N: usize>(record: &Value, names: [&str; N]) -> [String; N] {
    names.map(|name| match &record[name] {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    })
}

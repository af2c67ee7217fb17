//! Repairs answers that are JSON and nearly JSON-RPC. The SDK drops them, which would leave their calls waiting.

use rmcp::model::ErrorCode;
use serde_json::{Value, json};

const ANSWER_FIELDS: [&str; 3] = ["id", "result", "error"];

/// Returns the lines to read in place of a message, or `None` if it is sound or beyond repair.
pub(crate) fn repaired(message: Value) -> Option<String> {
    let Value::Array(batch) = message else {
        return is_malformed_answer(&message).then(|| format!("{}\n", rebuilt(message)));
    };
    // A batch is split into lines, unless it holds requests, which would have to be answered as one.
    let is_request = |message: &Value| message["method"].is_string() && !message["id"].is_null();
    if batch.iter().any(|message| !message.is_object() || is_request(message)) {
        return None;
    }
    let mut lines = String::new();
    for message in batch {
        let message = if is_malformed_answer(&message) { rebuilt(message) } else { message };
        lines += &format!("{message}\n");
    }
    Some(lines)
}

/// Whether a message is meant as an answer, and is not one that the SDK accepts.
fn is_malformed_answer(message: &Value) -> bool {
    let Some(fields) = message.as_object() else { return false };
    if !message["method"].is_null() {
        return false;
    }
    // A line of a server's log can have an `id` and an `error` too, but then it has more.
    let is_bare_answer = || fields.len() > 1 && fields.keys().all(|name| ANSWER_FIELDS.contains(&name.as_str()));
    let is_whole = match (fields.get("result"), fields.get("error")) {
        (Some(_), None) => true,
        (None, Some(error)) => code_of(error).is_some() && error["message"].is_string(),
        _ => false,
    };
    let is_sound = is_whole && message["jsonrpc"] == "2.0" && !fields.contains_key("method");
    !is_sound && (fields.contains_key("jsonrpc") || is_bare_answer())
}

fn rebuilt(mut answer: Value) -> Value {
    let id = answer["id"].take();
    let result = answer["result"].take();
    let error = answer["error"].take();
    if is_blank(&error) && !result.is_null() {
        return json!({"jsonrpc": "2.0", "id": id, "result": result});
    }
    let message = match error.as_str().or(error["message"].as_str()) {
        _ if is_blank(&error) => "the answer has neither a result nor an error".to_owned(),
        Some(words) => words.to_owned(),
        None => error.to_string(),
    };
    let code_as_text = error["code"].as_str().and_then(|digits| digits.parse().ok());
    let code = code_of(&error).or(code_as_text).unwrap_or(ErrorCode::INTERNAL_ERROR.0);
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, "data": error["data"]}})
}

fn code_of(error: &Value) -> Option<i32> {
    error["code"].as_i64()?.try_into().ok()
}

/// Whether a value is what some language writes for a field that was never set.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        _ => value.is_null() || value == false || value == 0 || value == "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_messages_requests_and_logs_are_left_alone() {
        for message in [
            json!({"jsonrpc": "2.0", "id": 1, "result": {}}),
            json!({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no"}}),
            json!({"id": 1, "method": "tools/call"}),
            json!([{"jsonrpc": "2.0", "id": 1, "method": "ping"}]),
            json!({"level": "warn", "id": 1, "error": "slow"}),
            json!({"id": 1}),
            json!([1, 2]),
        ] {
            assert_eq!(repaired(message.clone()), None, "{message}");
        }
    }
}

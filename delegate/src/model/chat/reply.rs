//! Reads a chat completion.

use serde_json::Value;

use super::request::assistant;
use crate::model::messages::{Call, Message, Reply, Stop, Tokens};
use crate::model::original::Original;
use crate::model::wire::{CallIds, list};

/// Fields in which servers put reasoning that they want back with the next request.
const REASONING_FIELDS: [&str; 4] = ["reasoning", "reasoning_content", "reasoning_details", "extra_content"];

/// Reads a reply, or returns `None` if the body is something else.
pub(in crate::model) fn read_reply(body: &Value, history: &[Message]) -> Option<Reply> {
    let choice = body.get("choices")?.get(0)?;
    let message = choice.get("message").filter(|message| message.is_object())?;
    let offered_calls = list(&message["tool_calls"]);
    let mut ids = CallIds::after(history);
    let mut calls = Vec::new();
    for call in offered_calls {
        let id = ids.claim(&call["id"]);
        let function = &call["function"];
        calls.push(Call::new(id, function["name"].as_str().unwrap_or_default(), &function["arguments"]));
    }
    let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    let stop = match choice["finish_reason"].as_str() {
        _ if refusal.is_some() => Stop::Refused,
        Some("content_filter") => Stop::Refused,
        Some("length") => Stop::Length,
        _ => Stop::Finished,
    };
    let count = |name: &str| body["usage"][name].as_u64().unwrap_or(0);
    let mut reply = Reply {
        text: refusal.map_or_else(|| text_of(&message["content"]), Into::into),
        calls,
        stop,
        tokens: Tokens { input: count("prompt_tokens"), output: count("completion_tokens") },
        original: None,
    };
    let mut original = assistant(&reply);
    copy_reasoning(message, &mut original);
    for (index, call) in offered_calls.iter().enumerate() {
        copy_reasoning(call, &mut original["tool_calls"][index]);
    }
    reply.original = Some(Original::Chat(original));
    Some(reply)
}

pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn copy_reasoning(from: &Value, to: &mut Value) {
    // Beside OpenRouter's `reasoning_details`, `reasoning` is only an unsigned copy for people to read.
    let is_copy = |field: &str| field == "reasoning" && !list(&from["reasoning_details"]).is_empty();
    for field in REASONING_FIELDS.into_iter().filter(|field| !from[field].is_null() && !is_copy(field)) {
        to[field] = from[field].clone();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reasoning_goes_back_and_what_a_server_would_reject_does_not() {
        let call = json!({"id": "1", "function": {"name": "a.b", "arguments": "{oops"}, "extra_content": {"s": 1}});
        let message = json!({"content": "", "reasoning_content": "hm", "annotations": [], "tool_calls": [call]});
        let reply = read_reply(&json!({"choices": [{"message": message}]}), &[]).unwrap();
        let function = json!({"name": "a_b", "arguments": "{}"});
        let call = json!({"id": "1", "type": "function", "function": function, "extra_content": {"s": 1}});
        let wanted = json!({"role": "assistant", "content": null, "tool_calls": [call], "reasoning_content": "hm"});
        assert_eq!(reply.original, Some(Original::Chat(wanted)));
        assert!(reply.calls[0].arguments.is_err());
    }

    #[test]
    fn other_json_is_not_a_reply() {
        for body in [json!(null), json!([]), json!({"choices": []}), json!({"choices": [{"message": "hi"}]})] {
            assert_eq!(read_reply(&body, &[]), None);
        }
    }
}

//! Reads a message.

use serde_json::Value;

use super::request::{text_block, tool_use};
use crate::model::messages::{Call, Message, Reply, Stop, Tokens};
use crate::model::original::Original;
use crate::model::wire::{CallIds, EMPTY_MESSAGE};

/// Reads a reply, or returns `None` if the body is something else.
pub(in crate::model) fn read_reply(body: &Value, history: &[Message]) -> Option<Reply> {
    let mut reply = Reply::default();
    let mut ids = CallIds::after(history);
    // The blocks as they will go back to the server with the next request.
    let mut blocks = Vec::new();
    for block in body.get("content")?.as_array()? {
        match block["type"].as_str()? {
            "text" => {
                let text = block["text"].as_str().unwrap_or_default();
                reply.text.push_str(text);
                if !text.trim().is_empty() {
                    blocks.push(text_block(text));
                }
            }
            "tool_use" => {
                let id = ids.claim(&block["id"]);
                let call = Call::new(id, block["name"].as_str().unwrap_or_default(), &block["input"]);
                blocks.push(tool_use(&call));
                reply.calls.push(call);
            }
            _ => blocks.push(block.clone()),
        }
    }
    if reply.calls.is_empty() && reply.text.trim().is_empty() {
        blocks.push(text_block(EMPTY_MESSAGE));
    }
    reply.stop = match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Stop::Length,
        Some("refusal") => Stop::Refused,
        _ => Stop::Finished,
    };
    if reply.stop == Stop::Refused {
        reply.text = reason_for_refusal(&body["stop_details"]) + &reply.text;
    }
    let count = |name: &str| body["usage"][name].as_u64().unwrap_or(0);
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(count);
    reply.tokens = Tokens { input: inputs.into_iter().fold(0, u64::saturating_add), output: count("output_tokens") };
    reply.original = Some(Original::Anthropic(blocks));
    Some(reply)
}

/// Words as much as the server says about a refusal, ready to have more text put after it.
fn reason_for_refusal(details: &Value) -> String {
    let category = details["category"].as_str().map(|category| format!("Category: {category}. "));
    let explanation = details["explanation"].as_str().map(|explanation| format!("{explanation} "));
    category.unwrap_or_default() + &explanation.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn thinking_goes_back_unaltered_and_blank_text_does_not() {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "abc"});
        let call = json!({"type": "tool_use", "id": "1", "name": "a", "input": {"x": 1}});
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "output_tokens": 3});
        let body = json!({"content": [thinking, {"type": "text", "text": "\n"}, call], "usage": usage});
        let reply = read_reply(&body, &[]).unwrap();
        assert_eq!(reply.original, Some(Original::Anthropic(vec![thinking, call])));
        assert_eq!(reply.tokens, Tokens { input: 21, output: 3 });
    }

    #[test]
    fn an_empty_reply_still_makes_a_valid_turn() {
        let reply = read_reply(&json!({"content": []}), &[]).unwrap();
        assert_eq!(reply.original, Some(Original::Anthropic(vec![json!({"type": "text", "text": EMPTY_MESSAGE})])));
    }
}

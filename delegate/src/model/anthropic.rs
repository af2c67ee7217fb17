//! The messages format of Anthropic.

use serde_json::{Value, json};
use toolyard_protocol::Attachment;
use toolyard_registry::Definition;

use super::endpoint::ANTHROPIC;
use super::http::HttpModel;
use super::pictures::{Shown, shown};
use super::{Call, CallIds, CallResult, EMPTY_MESSAGE, Message, Reply, Request, Stop, Tokens, or_placeholder};

/// The API has no default of its own.
const DEFAULT_MAX_TOKENS: u32 = 8_192;

/// Nulls and empty lists stand for fields to leave out.
pub(super) fn request_body(model: &HttpModel, request: &Request<'_>) -> Value {
    let effort = model.reasoning_effort.as_ref().filter(|effort| *effort != "none");
    let cached = ANTHROPIC.hosts(&model.endpoint.url) && !request.tools.is_empty();
    json!({
        "model": model.endpoint.model,
        "max_tokens": request.max_tokens.or(model.max_tokens).unwrap_or(DEFAULT_MAX_TOKENS),
        "system": Some(request.system).filter(|system| !system.is_empty()),
        "messages": turns(request.messages),
        "tools": request.tools.iter().map(tool).collect::<Value>(),
        "tool_choice": (request.text_only && !request.tools.is_empty()).then(|| json!({"type": "none"})),
        "temperature": request.temperature.filter(|_| effort.is_none()),
        "stop_sequences": request.stop_sequences,
        "thinking": effort.map(|_| json!({"type": "adaptive"})),
        "output_config": effort.map(|effort| json!({"effort": effort})),
        "cache_control": cached.then(|| json!({"type": "ephemeral"})),
    })
}

fn tool(Definition { name, schema, .. }: &Definition) -> Value {
    json!({"name": name, "description": schema.description, "input_schema": schema.parameters})
}

/// Roles must alternate, so neighbours with one role share a message.
fn turns(messages: &[Message]) -> Value {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, blocks) = match message {
            Message::User { text, attachments } => ("user", content(text, attachments)),
            Message::Assistant(reply) => ("assistant", assistant(reply)),
            Message::Results(results) => ("user", results.iter().map(tool_result).collect()),
        };
        match turns.last_mut() {
            Some((last_role, earlier)) if *last_role == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns.into_iter().map(|(role, blocks)| json!({"role": role, "content": blocks})).collect()
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": or_placeholder(text)})
}

fn content(text: &str, attachments: &[Attachment]) -> Vec<Value> {
    let images = attachments.iter().map(|attachment| match shown(attachment) {
        Shown::Picture { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
        Shown::Note(note) => text_block(&note),
    });
    [text_block(text)].into_iter().chain(images).collect()
}

fn tool_use(call: &Call) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.wire_name(), "input": call.wire_arguments()})
}

fn assistant(reply: &Reply) -> Vec<Value> {
    if let Some(Value::Array(blocks)) = &reply.wire {
        return blocks.clone();
    }
    let words = (reply.calls.is_empty() || !reply.text.trim().is_empty()).then(|| text_block(&reply.text));
    words.into_iter().chain(reply.calls.iter().map(tool_use)).collect()
}

fn tool_result(CallResult { id, output }: &CallResult) -> Value {
    let text = output.to_json();
    let content: Value =
        if output.attachments.is_empty() { text.into() } else { content(&text, &output.attachments).into() };
    json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": output.is_error()})
}

pub(super) fn read_reply(body: &Value, history: &[Message]) -> Option<Reply> {
    let (mut reply, mut wire, mut ids) = (Reply::default(), Vec::new(), CallIds::after(history));
    for block in body.get("content")?.as_array()? {
        match block["type"].as_str()? {
            "text" => {
                let text = block["text"].as_str().unwrap_or_default();
                reply.text.push_str(text);
                wire.extend((!text.trim().is_empty()).then(|| text_block(text)));
            }
            "tool_use" => {
                let call =
                    Call::new(ids.claim(&block["id"]), block["name"].as_str().unwrap_or_default(), &block["input"]);
                wire.push(tool_use(&call));
                reply.calls.push(call);
            }
            _ => wire.push(block.clone()),
        }
    }
    if reply.calls.is_empty() && reply.text.trim().is_empty() {
        wire.push(text_block(EMPTY_MESSAGE));
    }
    reply.stop = match body["stop_reason"].as_str() {
        Some("max_tokens" | "model_context_window_exceeded") => Stop::Length,
        Some("refusal") => Stop::Refused,
        _ => Stop::Finished,
    };
    let count = |name: &str| body["usage"][name].as_u64().unwrap_or(0);
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(count);
    reply.tokens = Tokens { input: inputs.into_iter().fold(0, u64::saturating_add), output: count("output_tokens") };
    reply.wire = Some(wire.into());
    Some(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_goes_back_unaltered_and_blank_text_does_not() {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "abc"});
        let call = json!({"type": "tool_use", "id": "1", "name": "a", "input": {"x": 1}});
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "output_tokens": 3});
        let body = json!({"content": [thinking, {"type": "text", "text": "\n"}, call], "usage": usage});
        let reply = read_reply(&body, &[]).unwrap();
        assert_eq!(assistant(&reply), [thinking, call]);
        assert_eq!(reply.tokens, Tokens { input: 21, output: 3 });
    }

    #[test]
    fn an_empty_reply_still_makes_a_valid_turn() {
        let reply = read_reply(&json!({"content": []}), &[]).unwrap();
        assert_eq!(assistant(&reply), [json!({"type": "text", "text": EMPTY_MESSAGE})]);
    }
}

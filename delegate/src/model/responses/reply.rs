//! Reads a response.

use serde_json::{Value, json};
use toolyard_toolsets::ProviderCall;

use super::request::{function_call, plain_message};
use crate::model::messages::{Call, Message, Reply, Stop, Tokens};
use crate::model::original::Original;
use crate::model::wire::{CallIds, EMPTY_MESSAGE, list};

/// Reads a reply, or returns `None` if the body is something else.
pub(in crate::model) fn read_reply(body: &Value, history: &[Message]) -> Option<Reply> {
    let output = body.get("output")?.as_array()?;
    // An item's id obliges a request to carry the reasoning that came before it. Reasoning without content could only
    // be looked up by its id, in a response that was never stored.
    let keeps_ids = output.iter().all(|item| item["type"] != "reasoning" || has_content(item));
    let mut reply = Reply::default();
    let mut ids = CallIds::after(history);
    // The items as they will go back to the server with the next request.
    let mut items = Vec::new();
    for item in output {
        let mut kept = match item["type"].as_str()? {
            "reasoning" if keeps_ids => as_input(item),
            "reasoning" => continue,
            "message" => {
                let text = read_message(item, &mut reply);
                if text.trim().is_empty() {
                    continue;
                }
                message(item, &text, keeps_ids)
            }
            "function_call" => {
                let id = ids.claim(&item["call_id"]);
                let call = Call::new(id, item["name"].as_str().unwrap_or_default(), &item["arguments"]);
                let mut kept = function_call(&call);
                kept["id"] = item["id"].clone();
                reply.calls.push(call);
                as_input(&kept)
            }
            _ => {
                let mut kept = as_input(item);
                // A call of one of OpenAI's own tools has a type of its own.
                if let Ok(call) = ProviderCall::parse(item) {
                    let id = ids.claim(&item["call_id"]);
                    kept["call_id"] = id.as_str().into();
                    reply.calls.push(Call::new(id, call.tool(), call.arguments().unwrap_or(&Value::Null)));
                }
                kept
            }
        };
        if !keeps_ids && let Value::Object(fields) = &mut kept {
            fields.shift_remove("id");
        }
        items.push(kept);
    }
    // Reasoning is accepted only with the item that it led to, which a reply that was cut off lacks.
    while items.last().is_some_and(|item| item["type"] == "reasoning") {
        items.pop();
    }
    if items.is_empty() {
        items.push(plain_message(EMPTY_MESSAGE));
    }
    if body["status"] == "incomplete" && reply.stop != Stop::Refused {
        let was_filtered = body["incomplete_details"]["reason"] == "content_filter";
        reply.stop = if was_filtered { Stop::Refused } else { Stop::Length };
    }
    let count = |name: &str| body["usage"][name].as_u64().unwrap_or(0);
    reply.tokens = Tokens { input: count("input_tokens"), output: count("output_tokens") };
    reply.original = Some(Original::Responses(items));
    Some(reply)
}

fn has_content(reasoning: &Value) -> bool {
    let is_encrypted = reasoning["encrypted_content"].as_str().is_some_and(|content| !content.is_empty());
    is_encrypted || !list(&reasoning["content"]).is_empty()
}

/// Adds a message's text to the reply, notes a refusal, and returns that text.
fn read_message(item: &Value, reply: &mut Reply) -> String {
    let mut text = String::new();
    for part in list(&item["content"]) {
        if let Some(refusal) = part["refusal"].as_str() {
            reply.stop = Stop::Refused;
            text.push_str(refusal);
        }
        text.push_str(part["text"].as_str().unwrap_or_default());
    }
    if !reply.text.is_empty() && !text.is_empty() {
        reply.text.push_str(BETWEEN_MESSAGES);
    }
    reply.text.push_str(&text);
    text
}

/// What parts the texts of two messages of one response.
pub(super) const BETWEEN_MESSAGES: &str = "\n\n";

/// Writes a message as it goes back. Its `phase` tells the model a remark on the way from an answer.
fn message(item: &Value, text: &str, keeps_id: bool) -> Value {
    let mut message = plain_message(text);
    if keeps_id && item["id"].is_string() {
        message["id"] = item["id"].clone();
        message["status"] = "completed".into();
        message["content"] = json!([{"type": "output_text", "text": text, "annotations": []}]);
    }
    message["phase"] = item["phase"].clone();
    as_input(&message)
}

/// Copies an item without the fields that the API writes and does not read.
fn as_input(item: &Value) -> Value {
    let fields = item.as_object().into_iter().flatten();
    let accepted = fields.filter(|(name, value)| !value.is_null() && *name != "created_by");
    accepted.map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_back(output: Value) -> Value {
        let Some(Original::Responses(items)) = read_reply(&json!({"output": output}), &[]).unwrap().original else {
            panic!("no items are kept")
        };
        items.into()
    }

    #[test]
    fn reasoning_goes_back_only_where_the_api_would_take_it() {
        let sealed = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"});
        let bare = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": null});
        let without_id = json!({"type": "function_call", "call_id": "1", "name": "a", "arguments": "{}"});
        let mut call = without_id.clone();
        call["id"] = "fc_1".into();
        assert_eq!(sent_back(json!([sealed, call])), json!([sealed, call]));
        assert_eq!(sent_back(json!([bare, call])), json!([without_id]));
        assert_eq!(sent_back(json!([sealed])), json!([plain_message(EMPTY_MESSAGE)]));
    }
}

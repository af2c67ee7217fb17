//! Puts the events of a stream together into a message.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::model::stream::{Assembler, Ending, append};

#[derive(Default)]
pub(in crate::model) struct Events {
    /// The content blocks by their index. Each is an object.
    blocks: BTreeMap<u64, Value>,
    usage: Map<String, Value>,
    /// The `delta` of the event that says why the model stopped.
    stop: Option<Value>,
    has_ended: bool,
}

impl Assembler for Events {
    fn push(&mut self, event: &Value) -> String {
        let index = event["index"].as_u64().unwrap_or(0);
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                self.blocks.insert(index, event["content_block"].clone());
                return text_of(&event["content_block"]);
            }
            "content_block_delta" => {
                if let Some(block) = self.blocks.get_mut(&index) {
                    extend(block, &event["delta"]);
                    return text_of(&event["delta"]);
                }
            }
            "message_delta" => {
                self.count(&event["usage"]);
                if event["delta"]["stop_reason"].is_string() {
                    self.stop = Some(event["delta"].clone());
                }
            }
            "message_stop" => self.has_ended = true,
            _ => {}
        }
        String::new()
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn finish(&mut self, _: Ending) -> Option<Value> {
        let stop = self.stop.take().or_else(|| self.has_ended.then_some(Value::Null))?;
        let content: Value = std::mem::take(&mut self.blocks).into_values().collect();
        Some(json!({
            "content": content,
            "stop_reason": stop["stop_reason"],
            "stop_details": stop["stop_details"],
            "usage": self.usage,
        }))
    }
}

impl Events {
    /// Takes the totals so far. Some gateways send 0 at the end for what they had counted at the start.
    fn count(&mut self, usage: &Value) {
        for (name, count) in usage.as_object().into_iter().flatten() {
            if count.as_u64().is_some_and(|count| count > 0) {
                self.usage.insert(name.clone(), count.clone());
            }
        }
    }
}

fn extend(block: &mut Value, delta: &Value) {
    match delta["type"].as_str().unwrap_or_default() {
        "text_delta" => append(&mut block["text"], &delta["text"]),
        "thinking_delta" => append(&mut block["thinking"], &delta["thinking"]),
        "signature_delta" => append(&mut block["signature"], &delta["signature"]),
        // The input stays JSON text, so that a call which is cut off or malformed can be answered as such.
        "input_json_delta" if delta["partial_json"] != "" => append(&mut block["input"], &delta["partial_json"]),
        _ => {}
    }
}

fn text_of(block_or_delta: &Value) -> String {
    block_or_delta["text"].as_str().unwrap_or_default().to_owned()
}

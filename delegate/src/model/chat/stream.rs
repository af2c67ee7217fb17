//! Puts the chunks of a stream together into a chat completion.

use serde_json::{Value, json};

use super::reply::text_of;
use crate::model::stream::{Assembler, Ending, append};
use crate::model::wire::list;

/// The fields of a message, other than its content, whose text arrives in pieces.
const TEXT_FIELDS: [&str; 3] = ["refusal", "reasoning", "reasoning_content"];
/// The same for an entry of `reasoning_details`.
const DETAIL_TEXT_FIELDS: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub(in crate::model) struct Chunks {
    /// Null until a choice has come, and then an object.
    message: Value,
    calls: Vec<Value>,
    reasoning_details: Vec<Value>,
    finish_reason: Value,
    usage: Value,
}

impl Assembler for Chunks {
    fn push(&mut self, chunk: &Value) -> String {
        keep_if_given(&mut self.usage, &chunk["usage"]);
        let Some(choice) = chunk["choices"].get(0) else { return String::new() };
        keep_if_given(&mut self.finish_reason, &choice["finish_reason"]);
        let delta = &choice["delta"];
        for field in TEXT_FIELDS {
            append(&mut self.message[field], &delta[field]);
        }
        keep_if_given(&mut self.message["extra_content"], &delta["extra_content"]);
        list(&delta["reasoning_details"]).iter().for_each(|piece| self.add_detail(piece));
        list(&delta["tool_calls"]).iter().for_each(|piece| self.add_to_call(piece));
        let text = text_of(&delta["content"]);
        append(&mut self.message["content"], &text.as_str().into());
        text
    }

    /// The usage follows the chunk with the finish reason, so only `[DONE]` or the end of the body ends a stream.
    fn has_ended(&self) -> bool {
        false
    }

    fn finish(&mut self, ending: Ending) -> Option<Value> {
        let is_whole = ending == Ending::Announced || !self.finish_reason.is_null();
        if !is_whole || self.message.is_null() {
            return None;
        }
        let mut message = self.message.take();
        message["tool_calls"] = std::mem::take(&mut self.calls).into();
        if !self.reasoning_details.is_empty() {
            message["reasoning_details"] = std::mem::take(&mut self.reasoning_details).into();
        }
        Some(json!({"choices": [{"message": message, "finish_reason": self.finish_reason}], "usage": self.usage}))
    }
}

impl Chunks {
    fn add_to_call(&mut self, piece: &Value) {
        let position = self.position_of_call(piece).unwrap_or_else(|| {
            self.calls.push(json!({"index": piece["index"]}));
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        if call["id"].is_null() {
            keep_if_given(&mut call["id"], &piece["id"]);
        }
        keep_if_given(&mut call["extra_content"], &piece["extra_content"]);
        let function = &mut call["function"];
        let name = &piece["function"]["name"];
        // Some servers repeat the whole name with every piece of the arguments.
        if function["name"] != *name {
            append(&mut function["name"], name);
        }
        match &piece["function"]["arguments"] {
            whole @ Value::Object(_) => function["arguments"] = whole.clone(),
            text => append(&mut function["arguments"], text),
        }
    }

    /// Finds the call that a piece continues. Some servers give all their calls one index, or none, and then a new id
    /// with a name is what starts another call.
    fn position_of_call(&self, piece: &Value) -> Option<usize> {
        let position =
            self.calls.iter().rposition(|call| piece["index"].is_null() || call["index"] == piece["index"])?;
        let known_id = &self.calls[position]["id"];
        let has_other_id = is_given(&piece["id"]) && is_given(known_id) && piece["id"] != *known_id;
        let starts_call = has_other_id && is_given(&piece["function"]["name"]);
        (!starts_call).then_some(position)
    }

    /// Adds a piece of `reasoning_details`. A signature is valid only for the whole text, so pieces are joined.
    fn add_detail(&mut self, piece: &Value) {
        let Value::Object(fields) = piece else { return };
        let is_continued = |last: &&mut Value| {
            let is_same_entry = last["type"] == piece["type"] && last["index"] == piece["index"];
            is_same_entry && piece.get("data").is_none() && !is_given(&last["signature"])
        };
        let Some(last) = self.reasoning_details.last_mut().filter(is_continued) else {
            self.reasoning_details.push(piece.clone());
            return;
        };
        for (name, value) in fields {
            if DETAIL_TEXT_FIELDS.contains(&name.as_str()) {
                append(&mut last[name], value);
            } else {
                keep_if_given(&mut last[name], value);
            }
        }
    }
}

/// Servers write a field that a chunk does not have as null or as empty text.
fn is_given(value: &Value) -> bool {
    !value.is_null() && value != ""
}

fn keep_if_given(field: &mut Value, value: &Value) {
    if is_given(value) {
        field.clone_from(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message_from(deltas: impl IntoIterator<Item = Value>) -> Value {
        let mut chunks = Chunks::default();
        for delta in deltas {
            chunks.push(&json!({"choices": [{"delta": delta}]}));
        }
        chunks.finish(Ending::Announced).unwrap()["choices"][0]["message"].take()
    }

    #[test]
    fn calls_are_told_apart_however_a_server_numbers_them() {
        let piece = |index: Option<u32>, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
        let (first, second) = (Some(0), Some(1));
        for (server, pieces) in [
            (
                "interleaves",
                [piece(first, "a", "on", "{"), piece(second, "b", "two", "{}"), piece(first, "", "e", "}")],
            ),
            (
                "repeats",
                [piece(first, "a", "one", "{"), piece(first, "a", "one", "}"), piece(second, "b", "two", "{}")],
            ),
            ("one index", [piece(first, "a", "one", "{"), piece(first, "", "", "}"), piece(first, "b", "two", "{}")]),
            ("no index", [piece(None, "a", "one", "{}"), piece(None, "b", "two", "{"), piece(None, "", "", "}")]),
        ] {
            let message = message_from(pieces);
            let calls = list(&message["tool_calls"]).iter().map(|call| json!([call["id"], call["function"]]));
            let wanted = json!([["a", {"name": "one", "arguments": "{}"}], ["b", {"name": "two", "arguments": "{}"}]]);
            assert_eq!(calls.collect::<Value>(), wanted, "{server}");
        }
    }

    #[test]
    fn signed_reasoning_is_joined_and_encrypted_reasoning_is_not() {
        let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "x"});
        let pieces = [
            json!({"type": "reasoning.text", "index": 0, "text": "h", "signature": ""}),
            json!({"type": "reasoning.text", "index": 0, "text": "m"}),
            json!({"type": "reasoning.text", "index": 0, "signature": "abc"}),
            sealed.clone(),
            sealed.clone(),
        ];
        let message = message_from(pieces.map(|piece| json!({"reasoning_details": [piece]})));
        let joined = json!({"type": "reasoning.text", "index": 0, "text": "hm", "signature": "abc"});
        assert_eq!(message["reasoning_details"], json!([joined, sealed, sealed]));
    }
}

//! The two wire formats as a server sees them, with the rules for which the real APIs answer 400.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Chat,
    Anthropic,
}

/// A piece of a history, in either format.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Part {
    User(String),
    Picture,
    Assistant { calls: Vec<String> },
    Result { id: String, value: Value },
}

#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) cut_off: bool,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Result<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(Into::into).context("text must not be empty")
}

fn name(value: &Value) -> Result<String> {
    let name = text(value)?;
    ensure!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "bad name {name}");
    Ok(name)
}

fn result(id: &Value, content: &Value) -> Result<Part> {
    Ok(Part::Result { id: text(id)?, value: serde_json::from_str(&text(content)?)? })
}

impl Format {
    /// Checks a request, and returns the names of its tools and its history.
    pub(crate) fn read(self, body: &Value) -> Result<(Vec<String>, Vec<Part>)> {
        ensure!(body.as_object().context("not an object")?.values().all(|field| !field.is_null()), "a null field");
        ensure!(body.get("tools").is_none_or(|tools| !list(tools).is_empty()), "tools must not be empty");
        ensure!(body.get("tool_choice").is_none() || body.get("tools").is_some(), "tool_choice needs tools");
        let tools = list(&body["tools"]).iter().map(|tool| {
            let (tool, schema) = match self {
                Self::Chat => (&tool["function"], &tool["function"]["parameters"]),
                Self::Anthropic => (tool, &tool["input_schema"]),
            };
            ensure!(schema["type"] == "object", "a tool's schema must be an object");
            name(&tool["name"])
        });
        let parts = match self {
            Self::Chat => chat_parts(body)?,
            Self::Anthropic => anthropic_parts(body)?,
        };
        check_pairing(&parts)?;
        Ok((tools.collect::<Result<_>>()?, parts))
    }

    /// Every reply costs 10 tokens in and 2 out. `serial` makes the call ids unique.
    pub(crate) fn write(self, reply: &Reply, serial: usize) -> Value {
        let calls = reply.calls.iter().enumerate().map(|(index, call)| (format!("id_{serial}_{index}"), call));
        let stop = if reply.cut_off { 2 } else { usize::from(!reply.calls.is_empty()) };
        match self {
            Self::Chat => {
                let calls = calls.map(|(id, (name, arguments))| {
                    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                let message =
                    json!({"role": "assistant", "content": reply.text, "tool_calls": calls.collect::<Value>()});
                let choice = json!({"message": message, "finish_reason": (["stop", "tool_calls", "length"][stop])});
                json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}})
            }
            Self::Anthropic => {
                let calls = calls
                    .map(|(id, (name, input))| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
                let content: Value = [json!({"type": "text", "text": reply.text})].into_iter().chain(calls).collect();
                let usage = json!({"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 2});
                json!({"content": content, "stop_reason": (["end_turn", "tool_use", "max_tokens"][stop]), "usage": usage})
            }
        }
    }
}

fn chat_parts(body: &Value) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("system") if index == 0 => {}
            Some("user") if content.is_array() => {
                for block in list(content) {
                    let is_picture =
                        block["image_url"]["url"].as_str().is_some_and(|url| url.starts_with("data:image/"));
                    parts.push(if is_picture { Part::Picture } else { Part::User(text(&block["text"])?) });
                }
            }
            Some("user") => parts.push(Part::User(text(content)?)),
            Some("tool") => parts.push(result(&message["tool_call_id"], content)?),
            Some("assistant") => {
                let calls = list(&message["tool_calls"]).iter().map(|call| {
                    name(&call["function"]["name"])?;
                    serde_json::from_str::<Value>(&text(&call["function"]["arguments"])?)?;
                    text(&call["id"])
                });
                let calls: Vec<_> = calls.collect::<Result<_>>()?;
                let bare = text(content).is_ok() && message.get("tool_calls").is_none();
                ensure!(bare || !calls.is_empty(), "an assistant message needs content or tool calls");
                parts.push(Part::Assistant { calls });
            }
            role => bail!("unexpected role {role:?}"),
        }
    }
    Ok(parts)
}

fn anthropic_parts(body: &Value) -> Result<Vec<Part>> {
    ensure!(body["max_tokens"].is_u64() && body["model"].is_string(), "max_tokens and model are required");
    let mut parts = Vec::new();
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        ensure!(message["role"] == ["user", "assistant"][index % 2], "roles must alternate");
        let (blocks, from_user) = (list(&message["content"]), index % 2 == 0);
        ensure!(!blocks.is_empty(), "content must not be empty");
        let (mut calls, mut pictures) = (Vec::new(), 0);
        for block in blocks {
            let content = &block["content"];
            match (from_user, block["type"].as_str()) {
                (true, Some("text")) => parts.push(Part::User(text(&block["text"])?)),
                (true, Some("tool_result")) => {
                    parts.push(result(&block["tool_use_id"], content.get(0).map_or(content, |first| &first["text"]))?);
                    pictures += list(content).iter().filter(|inner| inner["source"]["type"] == "base64").count();
                }
                (false, Some("text")) => drop(text(&block["text"])?),
                (false, Some("tool_use")) => {
                    ensure!(block["input"].is_object() && name(&block["name"]).is_ok(), "a malformed tool_use");
                    calls.push(name(&block["id"])?);
                }
                other => bail!("unexpected block {other:?}"),
            }
        }
        parts.extend(vec![Part::Picture; pictures]);
        parts.extend((!from_user).then_some(Part::Assistant { calls }));
    }
    Ok(parts)
}

/// Each call has one result, straight after the message that made it.
fn check_pairing(parts: &[Part]) -> Result<()> {
    ensure!(matches!(parts.first(), Some(Part::User(_))), "the first message must be the user's");
    ensure!(!matches!(parts.last(), Some(Part::Assistant { .. })), "the last message must not be the assistant's");
    let (mut unanswered, mut used) = (HashSet::new(), HashSet::new());
    for part in parts {
        if let Part::Result { id, .. } = part {
            ensure!(unanswered.remove(id), "the result {id} answers no call");
            continue;
        }
        ensure!(unanswered.is_empty(), "calls without results: {unanswered:?}");
        if let Part::Assistant { calls } = part {
            ensure!(calls.iter().all(|id| used.insert(id)), "call ids must be unique");
            unanswered.extend(calls);
        }
    }
    ensure!(unanswered.is_empty(), "calls without results: {unanswered:?}");
    Ok(())
}

#[test]
fn the_server_rejects_what_the_real_apis_do() {
    let user = json!({"role": "user", "content": [{"type": "text", "text": "hi"}]});
    let reply = Reply { text: "so".into(), calls: vec![("tool".into(), json!({}))], cut_off: false };
    let chat = (
        Format::Chat.write(&reply, 0)["choices"][0]["message"].clone(),
        json!({"role": "tool", "tool_call_id": "id_0_0", "content": "{}"}),
    );
    let anthropic = (
        json!({"role": "assistant", "content": Format::Anthropic.write(&reply, 0)["content"]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "id_0_0", "content": "{}"}]}),
    );
    for (format, (call, answer)) in [(Format::Chat, chat), (Format::Anthropic, anthropic)] {
        let accepts =
            |messages: Value| format.read(&json!({"model": "m", "max_tokens": 1, "messages": messages})).is_ok();
        assert!(accepts(json!([user, call, answer])));
        assert!(!accepts(json!([user, call, user])));
        assert!(!accepts(json!([user, call, user, answer])));
        assert!(!accepts(json!([user, answer])));
        assert!(!accepts(json!([user, call, answer, call, answer])));
        assert!(!accepts(json!([user, {"role": "assistant", "content": []}, user])));
    }
}

//! The wire formats as a server sees them, with the rules for which the real APIs answer 400 and that no type states.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) enum Format {
    Chat,
    Responses,
    Anthropic,
}

/// A piece of a history, in any format.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Part {
    User(String),
    Picture,
    Assistant { calls: Vec<String> },
    Result { id: String, value: Value },
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) cut_off: bool,
}

pub(crate) fn list(value: &Value) -> &[Value] {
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

/// A result is JSON, unless the agent writes results as plain text.
fn result(id: &Value, content: &Value) -> Result<Part> {
    let content = text(content.get(0).map_or(content, |first| &first["text"]))?;
    Ok(Part::Result { id: text(id)?, value: serde_json::from_str(&content).unwrap_or_else(|_| content.into()) })
}

impl Format {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
        }
    }

    /// A request's system prompt and its tools.
    pub(crate) fn preamble(self, request: &Value) -> [&Value; 2] {
        let system = match self {
            Self::Chat if request["messages"][0]["role"] == "system" => &request["messages"][0]["content"],
            Self::Responses => &request["instructions"],
            Self::Chat | Self::Anthropic => &request["system"],
        };
        [system, &request["tools"]]
    }

    pub(crate) fn history(self, request: &Value) -> &[Value] {
        list(&request[if self == Self::Responses { "input" } else { "messages" }])
    }

    /// A request without the fields that other servers have added to OpenAI's formats: vLLM's `reasoning`, and the
    /// `cache_control` of gateways, which only a request for Claude may have.
    pub(crate) fn without_extensions(self, request: &Value) -> Value {
        let mut request = request.clone();
        let is_for_claude = request["model"].as_str().is_some_and(|model| model.contains("claude"));
        let remove = |value: &mut Value, field: &str| value.as_object_mut().and_then(|fields| fields.remove(field));
        if self != Self::Anthropic && is_for_claude {
            remove(&mut request, "cache_control");
        }
        if self == Self::Chat {
            for message in request["messages"].as_array_mut().into_iter().flatten() {
                remove(message, "reasoning");
                let parts = message.get_mut("content").and_then(Value::as_array_mut).filter(|_| is_for_claude);
                for part in parts.into_iter().flatten() {
                    remove(part, "cache_control");
                }
            }
        }
        request
    }

    /// Checks a request, and returns the names of its tools and its history.
    pub(crate) fn read(self, body: &Value) -> Result<(Vec<String>, Vec<Part>)> {
        ensure!(body.as_object().context("not an object")?.values().all(|field| !field.is_null()), "a null field");
        ensure!(body.get("tools").is_none_or(|tools| !list(tools).is_empty()), "tools must not be empty");
        ensure!(body.get("tool_choice").is_none() || body.get("tools").is_some(), "tool_choice needs tools");
        ensure!(list(&body["tools"]).len() <= 128, "too many tools");
        let tools = list(&body["tools"]).iter().map(|tool| {
            let tool = tool.get("function").unwrap_or(tool);
            let schema = tool.get("parameters").or(tool.get("input_schema"));
            ensure!(schema.is_none_or(|schema| schema["type"] == "object"), "a tool's schema must be an object");
            name(tool.get("name").unwrap_or(&tool["type"]))
        });
        let parts = match self {
            Self::Chat => chat_parts(body)?,
            Self::Responses => responses_parts(body)?,
            Self::Anthropic => anthropic_parts(body)?,
        };
        check_pairing(&parts)?;
        let pictures = parts.iter().filter(|part| **part == Part::Picture).count();
        ensure!(pictures <= 20, "with {pictures} pictures, only small ones are taken");
        Ok((tools.collect::<Result<_>>()?, parts))
    }
}

fn responses_parts(body: &Value) -> Result<Vec<Part>> {
    ensure!(body["store"] == false, "the conversation would be stored");
    let items = list(&body["input"]);
    let mut parts = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let kind = item["type"].as_str().unwrap_or("message");
        if item["role"] == "user" {
            if let Some(content) = item["content"].as_array() {
                for part in content {
                    let is_picture = part["image_url"].as_str().is_some_and(|url| url.starts_with("data:image/"));
                    parts.push(if is_picture { Part::Picture } else { Part::User(text(&part["text"])?) });
                }
            } else {
                parts.push(Part::User(text(&item["content"])?));
            }
        } else if let Some(call_kind) = kind.strip_suffix("_output") {
            let answers = |call: &Value| call["type"] == call_kind && call["call_id"] == item["call_id"];
            ensure!(items[..index].iter().any(answers), "{item} answers no {call_kind}");
            let is_function = call_kind == "function_call";
            let whole = Part::Result { id: text(&item["call_id"])?, value: item.clone() };
            parts.push(if is_function { result(&item["call_id"], &item["output"])? } else { whole });
        } else {
            let leads_somewhere = items.get(index + 1).is_some_and(|next| next["id"].is_string());
            ensure!(kind != "reasoning" || leads_somewhere, "reasoning lacks the item that followed it");
            if kind == "function_call" {
                name(&item["name"])?;
                serde_json::from_str::<Value>(&text(&item["arguments"])?)?;
            }
            if !matches!(parts.last(), Some(Part::Assistant { .. })) {
                parts.push(Part::Assistant { calls: Vec::new() });
            }
            if let Some(Part::Assistant { calls }) = parts.last_mut() {
                calls.extend(item["call_id"].as_str().map(String::from));
            }
        }
    }
    Ok(parts)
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
        let blocks = list(&message["content"]);
        let from_user = index % 2 == 0;
        ensure!(!blocks.is_empty(), "content must not be empty");
        let mut calls = Vec::new();
        let mut pictures = 0;
        for block in blocks {
            let content = &block["content"];
            match (from_user, block["type"].as_str()) {
                (true, Some("text")) => parts.push(Part::User(text(&block["text"])?)),
                (true, Some("tool_result")) => {
                    parts.push(result(&block["tool_use_id"], content)?);
                    let is_all_text = list(content).iter().all(|inner| inner["type"] == "text");
                    ensure!(block["is_error"] != true || is_all_text, "an error may hold only text");
                    pictures += list(content).iter().filter(|inner| inner["source"]["type"] == "base64").count();
                }
                (true, Some("image")) => pictures += 1,
                (false, Some("thinking")) => {}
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
    let mut unanswered = HashSet::new();
    let mut used = HashSet::new();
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

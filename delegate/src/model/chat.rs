//! The chat completions format of OpenAI and the servers that follow it.

use serde_json::{Value, json};
use toolyard_protocol::Attachment;
use toolyard_registry::Definition;

use super::endpoint::OPENAI;
use super::http::HttpModel;
use super::pictures::{Shown, shown};
use super::{Call, CallIds, CallResult, Message, Reply, Request, Stop, Tokens, or_placeholder};

/// Fields in which servers put reasoning that they want back with the next request.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning_details", "extra_content"];

/// Nulls and empty lists stand for fields to leave out.
pub(super) fn request_body(model: &HttpModel, request: &Request<'_>) -> Value {
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    for message in request.messages {
        match message {
            Message::User { text, attachments } => messages.push(user(text, attachments)),
            Message::Assistant(reply) => messages.push(reply.wire.clone().unwrap_or_else(|| assistant(reply))),
            Message::Results(results) => messages.extend(tool_results(results)),
        }
    }
    // OpenAI's reasoning models refuse the older name, and many other servers know only that one.
    let limit_name = if OPENAI.hosts(&model.endpoint.url) { "max_completion_tokens" } else { "max_tokens" };
    json!({
        "model": model.endpoint.model,
        "messages": messages,
        "tools": request.tools.iter().map(tool).collect::<Value>(),
        "tool_choice": (request.text_only && !request.tools.is_empty()).then_some("none"),
        limit_name: request.max_tokens.or(model.max_tokens),
        "temperature": request.temperature,
        "stop": request.stop_sequences,
        "reasoning_effort": model.reasoning_effort,
    })
}

fn tool(Definition { name, schema, .. }: &Definition) -> Value {
    let function = json!({"name": name, "description": schema.description, "parameters": schema.parameters});
    json!({"type": "function", "function": function})
}

fn user(text: &str, attachments: &[Attachment]) -> Value {
    let text = or_placeholder(text);
    if attachments.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let images = attachments.iter().map(|attachment| match shown(attachment) {
        Shown::Picture { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}})
        }
        Shown::Note(note) => json!({"type": "text", "text": note}),
    });
    let parts: Value = [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
    json!({"role": "user", "content": parts})
}

fn assistant(reply: &Reply) -> Value {
    if reply.calls.is_empty() {
        return json!({"role": "assistant", "content": or_placeholder(&reply.text)});
    }
    let calls = reply.calls.iter().map(|call| {
        let function = json!({"name": call.wire_name(), "arguments": call.wire_arguments().to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let content = Some(&reply.text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": calls.collect::<Value>()})
}

/// A tool message holds only text, so pictures follow once every call has its result.
fn tool_results(results: &[CallResult]) -> impl Iterator<Item = Value> {
    let texts = results
        .iter()
        .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": result.output.to_json()}));
    let illustrated = results.iter().filter(|result| !result.output.attachments.is_empty());
    texts.chain(
        illustrated
            .map(|result| user(&format!("Attached to the result of {}:", result.id), &result.output.attachments)),
    )
}

pub(super) fn read_reply(body: &Value, history: &[Message]) -> Option<Reply> {
    let choice = body.get("choices")?.get(0)?;
    let message = choice.get("message").filter(|message| message.is_object())?;
    let offered_calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
    let mut ids = CallIds::after(history);
    let calls = offered_calls.iter().map(|call| {
        let function = &call["function"];
        Call::new(ids.claim(&call["id"]), function["name"].as_str().unwrap_or_default(), &function["arguments"])
    });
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
        calls: calls.collect(),
        stop,
        tokens: Tokens { input: count("prompt_tokens"), output: count("completion_tokens") },
        wire: None,
    };
    let mut wire = assistant(&reply);
    copy_reasoning(message, &mut wire);
    for (index, call) in offered_calls.iter().enumerate() {
        copy_reasoning(call, &mut wire["tool_calls"][index]);
    }
    reply.wire = Some(wire);
    Some(reply)
}

fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn copy_reasoning(from: &Value, to: &mut Value) {
    for field in REASONING_FIELDS.into_iter().filter(|field| !from[field].is_null()) {
        to[field] = from[field].clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_goes_back_and_what_a_server_would_reject_does_not() {
        let call = json!({"id": "1", "function": {"name": "a.b", "arguments": "{oops"}, "extra_content": {"s": 1}});
        let message = json!({"content": "", "reasoning_content": "hm", "annotations": [], "tool_calls": [call]});
        let reply = read_reply(&json!({"choices": [{"message": message}]}), &[]).unwrap();
        let function = json!({"name": "a_b", "arguments": "{}"});
        let call = json!({"id": "1", "type": "function", "function": function, "extra_content": {"s": 1}});
        let wanted = json!({"role": "assistant", "content": null, "tool_calls": [call], "reasoning_content": "hm"});
        assert_eq!(reply.wire, Some(wanted));
        assert!(reply.calls[0].arguments.is_err());
    }

    #[test]
    fn other_json_is_not_a_reply() {
        for body in [json!(null), json!([]), json!({"choices": []}), json!({"choices": [{"message": "hi"}]})] {
            assert_eq!(read_reply(&body, &[]), None);
        }
    }
}

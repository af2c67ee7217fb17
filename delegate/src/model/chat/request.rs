//! Writes a request for a chat completion.

use serde_json::{Value, json};
use toolyard_toolsets::Format;

use crate::model::concessions::Concession;
use crate::model::messages::{CallResult, Message, Reply, Request};
use crate::model::names::is_openai_reasoner;
use crate::model::original::Original;
use crate::model::pictures::Part;
use crate::model::providers::OPENAI;
use crate::model::wire::{
    Caching, RequestOptions, acceptable_arguments, acceptable_name, cache_mark, data_url, or_placeholder,
};

/// The API takes no more. The client applies the rest itself.
const MAX_STOP_SEQUENCES: usize = 4;
/// What the assistant is made to say between two messages that a server does not take in a row.
const ACKNOWLEDGEMENT: &str = "Understood.";

/// Writes a request. Nulls and empty lists stand for fields that the caller is to leave out.
pub(in crate::model) fn request_body(options: &RequestOptions<'_>, request: &Request<'_>) -> Value {
    let mut messages = history(options, request);
    if options.concedes(Concession::AlternatingRoles) {
        messages = with_alternating_roles(messages);
    }
    let caching = options.caching(request);
    if caching == Caching::ByBlock
        && let Some(last) = messages.last_mut()
    {
        mark_for_cache(&mut last["content"]);
    }
    let is_reasoner = is_openai_reasoner(options.model_name());
    // OpenAI's reasoning models refuse the older name, and many other servers know only that one.
    let expects_newer_name = OPENAI.hosts(options.url) || is_reasoner;
    let takes_newer_name = expects_newer_name != options.concedes(Concession::OtherLimitName);
    let limit_name = if takes_newer_name { "max_completion_tokens" } else { "max_tokens" };
    let most_stops = if is_reasoner { 0 } else { MAX_STOP_SEQUENCES };
    let stops: Vec<&String> = options.stop_sequences(request).iter().take(most_stops).collect();
    let asks_for_usage = options.stream().is_some() && !options.concedes(Concession::NoStreamUsage);
    json!({
        "model": options.model,
        "messages": messages,
        "tools": Format::OpenAi.render_all(request.tools),
        "tool_choice": request.forbids_calls().then_some("none"),
        limit_name: request.max_tokens.or(options.max_tokens),
        "temperature": options.temperature(request),
        "stop": stops,
        "reasoning_effort": options.effort(),
        "cache_control": (caching == Caching::WholeRequest).then(cache_mark),
        "stream": options.stream(),
        "stream_options": asks_for_usage.then(|| json!({"include_usage": true})),
    })
}

fn history(options: &RequestOptions<'_>, request: &Request<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    let returns_reasoning = !options.concedes(Concession::NoReasoningFields);
    for message in request.messages {
        match message {
            Message::User { text, attachments } => messages.push(user(options.user_parts(text, attachments))),
            Message::Assistant(Reply { original: Some(Original::Chat(message)), .. }) if returns_reasoning => {
                messages.push(message.clone());
            }
            Message::Assistant(reply) => messages.push(assistant(reply)),
            Message::Results(results) => messages.extend(tool_results(results, options, request)),
        }
    }
    messages
}

/// Writes a user's message. Without a picture it is plain text, which is all that some servers take.
fn user(parts: Vec<Part>) -> Value {
    if let Some(text) = Part::join_if_all_text(&parts) {
        return json!({"role": "user", "content": text});
    }
    let write = |part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Picture { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": data_url(media_type, &base64)}})
        }
    };
    json!({"role": "user", "content": parts.into_iter().map(write).collect::<Value>()})
}

pub(super) fn assistant(reply: &Reply) -> Value {
    if reply.calls.is_empty() {
        return json!({"role": "assistant", "content": or_placeholder(&reply.text)});
    }
    let calls = reply.calls.iter().map(|call| {
        let function = json!({"name": acceptable_name(call), "arguments": acceptable_arguments(call).to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let content = Some(&reply.text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": calls.collect::<Value>()})
}

/// Writes the results of one reply. A tool message holds only text, so pictures follow once every call has its result.
fn tool_results(results: &[CallResult], options: &RequestOptions<'_>, request: &Request<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    for result in results {
        let text = result.text(request.results);
        messages.push(json!({"role": "tool", "tool_call_id": result.id, "content": or_placeholder(&text)}));
    }
    for result in results.iter().filter(|result| result.has_attachments()) {
        messages.push(user(options.attachments_apart(result)));
    }
    messages
}

/// Some chat templates, such as Mistral's, take a user's message only after one of the assistant's.
fn with_alternating_roles(messages: Vec<Value>) -> Vec<Value> {
    let mut alternating: Vec<Value> = Vec::new();
    for message in messages {
        let lacks_reply = alternating.last().is_some_and(|last| last["role"] == "user" || last["role"] == "tool");
        if message["role"] == "user" && lacks_reply {
            alternating.push(json!({"role": "assistant", "content": ACKNOWLEDGEMENT}));
        }
        alternating.push(message);
    }
    alternating
}

/// Marks the end of a message's content as the point up to which a gateway should have Claude cache.
fn mark_for_cache(content: &mut Value) {
    if content.is_string() {
        *content = json!([{"type": "text", "text": content}]);
    }
    if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = cache_mark();
    }
}

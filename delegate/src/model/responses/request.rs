//! Writes a request for a response.

use serde_json::{Value, json};
use toolyard_toolsets::{Format, ProviderCall};

use crate::model::concessions::Concession;
use crate::model::messages::{Call, CallResult, Message, Reply, Request};
use crate::model::original::Original;
use crate::model::pictures::Part;
use crate::model::wire::{
    Caching, RequestOptions, acceptable_arguments, acceptable_name, cache_mark, data_url, or_placeholder,
};

/// The API takes no lower limit on a reply.
const LEAST_OUTPUT_TOKENS: u32 = 16;

/// Writes a request. Nulls and empty lists stand for fields that the caller is to leave out.
pub(in crate::model) fn request_body(options: &RequestOptions<'_>, request: &Request<'_>) -> Value {
    let wants_reasoning = !options.concedes(Concession::NoEncryptedReasoning);
    json!({
        "model": options.model,
        "instructions": Some(request.system).filter(|system| !system.is_empty()),
        "input": input(options, request),
        "tools": Format::OpenAiResponses.render_all(request.tools),
        "tool_choice": request.forbids_calls().then_some("none"),
        "max_output_tokens": request.max_tokens.or(options.max_tokens).map(|limit| limit.max(LEAST_OUTPUT_TOKENS)),
        "temperature": options.temperature(request),
        "reasoning": options.effort().map(|effort| json!({"effort": effort})),
        "include": wants_reasoning.then_some(["reasoning.encrypted_content"]),
        "store": false,
        "cache_control": (options.caching(request) == Caching::WholeRequest).then(cache_mark),
        "stream": options.stream(),
    })
}

fn input(options: &RequestOptions<'_>, request: &Request<'_>) -> Vec<Value> {
    let mut items = Vec::new();
    for message in request.messages {
        match message {
            Message::User { text, attachments } => items.push(user(options.user_parts(text, attachments))),
            Message::Assistant(reply) => items.extend(assistant(reply)),
            Message::Results(results) => {
                for result in results {
                    let answer = answer(result, &items, request);
                    items.push(answer);
                }
                // Only OpenAI takes pictures inside an answer, and every server takes them from the user.
                for result in results.iter().filter(|result| result.has_attachments()) {
                    items.push(user(options.attachments_apart(result)));
                }
            }
        }
    }
    items
}

fn user(parts: Vec<Part>) -> Value {
    if let Some(text) = Part::join_if_all_text(&parts) {
        return json!({"type": "message", "role": "user", "content": text});
    }
    let write = |part| match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Picture { media_type, base64 } => {
            json!({"type": "input_image", "image_url": data_url(media_type, &base64), "detail": "auto"})
        }
    };
    json!({"type": "message", "role": "user", "content": parts.into_iter().map(write).collect::<Value>()})
}

fn assistant(reply: &Reply) -> Vec<Value> {
    if let Some(Original::Responses(items)) = &reply.original {
        return items.clone();
    }
    let mut items = Vec::new();
    if reply.calls.is_empty() || !reply.text.trim().is_empty() {
        items.push(plain_message(&reply.text));
    }
    items.extend(reply.calls.iter().map(function_call));
    items
}

/// A message of the assistant's that refers to no earlier response.
pub(super) fn plain_message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": or_placeholder(text)})
}

pub(super) fn function_call(call: &Call) -> Value {
    let arguments = acceptable_arguments(call).to_string();
    json!({"type": "function_call", "call_id": call.id, "name": acceptable_name(call), "arguments": arguments})
}

/// Answers a call among the earlier items. Each of OpenAI's own tools has its own kind of answer.
fn answer(result: &CallResult, earlier: &[Value], request: &Request<'_>) -> Value {
    let text = result.text(request.results);
    let item = earlier.iter().rfind(|item| item["call_id"] == result.id && item["type"] != "function_call");
    let Some(call) = item.and_then(|item| ProviderCall::parse(item).ok()) else {
        return json!({"type": "function_call_output", "call_id": result.id, "output": or_placeholder(&text)});
    };
    let mut answer = call.answer(&result.output, request.results);
    // An answer that is one text has to read the same in a continued conversation, and only this text is stored.
    if answer["output"].is_string() {
        answer["output"] = text.into();
    }
    answer
}

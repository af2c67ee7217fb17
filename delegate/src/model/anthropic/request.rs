//! Writes a request for messages.

use serde_json::{Value, json};
use toolyard_toolsets::Format;

use super::thinking;
use crate::model::concessions::Concession;
use crate::model::messages::{Call, CallResult, Message, Reply, Request};
use crate::model::original::Original;
use crate::model::pictures::Part;
use crate::model::wire::{Caching, RequestOptions, acceptable_arguments, acceptable_name, cache_mark, or_placeholder};

/// The limit on a reply when none is set, which the API requires. Thinking counts against it.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
/// The same for a server that refuses so much.
const SHORT_MAX_TOKENS: u32 = 8_192;

/// Writes a request. Nulls and empty lists stand for fields that the caller is to leave out.
///
/// A temperature is never sent: current models refuse one, and the API's types no longer have the field.
pub(in crate::model) fn request_body(options: &RequestOptions<'_>, request: &Request<'_>) -> Value {
    let default_limit = if options.concedes(Concession::ShortReplies) { SHORT_MAX_TOKENS } else { DEFAULT_MAX_TOKENS };
    let max_tokens = request.max_tokens.or(options.max_tokens).unwrap_or(default_limit);
    let thinking = thinking::choose(options, max_tokens);
    let caching = options.caching(request);
    let mut turns = turns(options, request);
    if caching == Caching::ByBlock
        && let Some(block) = turns.last_mut().and_then(|turn| turn.blocks.last_mut())
    {
        block["cache_control"] = cache_mark();
    }
    let messages: Value = turns.into_iter().map(|turn| json!({"role": turn.role, "content": turn.blocks})).collect();
    json!({
        "model": options.model,
        "max_tokens": max_tokens,
        "system": Some(request.system).filter(|system| !system.is_empty()),
        "messages": messages,
        "tools": Format::Anthropic.render_all(request.tools),
        "tool_choice": request.forbids_calls().then(|| json!({"type": "none"})),
        "stop_sequences": options.stop_sequences(request),
        "thinking": thinking.setting,
        "output_config": thinking.effort.map(|effort| json!({"effort": effort})),
        "cache_control": (caching == Caching::WholeRequest).then(cache_mark),
        "stream": options.stream(),
    })
}

struct Turn {
    role: &'static str,
    blocks: Vec<Value>,
}

/// Writes the history. Roles must alternate, so neighbouring messages with one role become one turn.
fn turns(options: &RequestOptions<'_>, request: &Request<'_>) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for message in request.messages {
        let (role, blocks) = match message {
            Message::User { text, attachments } => ("user", blocks(options.user_parts(text, attachments))),
            Message::Assistant(reply) => ("assistant", assistant(reply)),
            Message::Results(results) => ("user", tool_results(results, options, request)),
        };
        match turns.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => turns.push(Turn { role, blocks }),
        }
    }
    turns
}

pub(super) fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": or_placeholder(text)})
}

fn blocks(parts: Vec<Part>) -> Vec<Value> {
    let block = |part| match part {
        Part::Text(text) => text_block(&text),
        Part::Picture { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    };
    parts.into_iter().map(block).collect()
}

pub(super) fn tool_use(call: &Call) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": acceptable_name(call), "input": acceptable_arguments(call)})
}

fn assistant(reply: &Reply) -> Vec<Value> {
    if let Some(Original::Anthropic(blocks)) = &reply.original {
        return blocks.clone();
    }
    let mut blocks = Vec::new();
    if reply.calls.is_empty() || !reply.text.trim().is_empty() {
        blocks.push(text_block(&reply.text));
    }
    blocks.extend(reply.calls.iter().map(tool_use));
    blocks
}

/// Writes the results of one reply. An error may hold only text, so its pictures follow the last result.
fn tool_results(results: &[CallResult], options: &RequestOptions<'_>, request: &Request<'_>) -> Vec<Value> {
    let mut answers = Vec::new();
    let mut pictures_of_errors = Vec::new();
    for result in results {
        let text = or_placeholder(&result.text(request.results)).to_owned();
        let is_error = result.output.is_error();
        let content: Value = if !result.has_attachments() {
            text.into()
        } else if is_error {
            pictures_of_errors.extend(blocks(options.attachments_apart(result)));
            text.into()
        } else {
            let mut parts = vec![Part::Text(text)];
            parts.extend(options.attachments(result));
            blocks(parts).into()
        };
        answers
            .push(json!({"type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": is_error}));
    }
    answers.extend(pictures_of_errors);
    answers
}

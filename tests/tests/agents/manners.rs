//! The ways in which real servers and models differ, and the requests that each refuses for it.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::wire::{Format, list};

#[derive(Clone, Default)]
pub(crate) struct Manners {
    /// The model reasons before each reply, and wants that back.
    pub(crate) reasons: bool,
    /// The model's context, at four bytes of a request to a token. Replies then report that size as their usage.
    pub(crate) context_tokens: Option<usize>,
    /// The server answers with one JSON document, whatever it is asked for.
    pub(crate) never_streams: bool,
    /// A request may have other messages than the one before it had, because pictures were taken out, say.
    pub(crate) lets_the_past_change: bool,
    /// A request whose JSON holds the first text is refused with the second.
    pub(crate) refuses: Vec<(&'static str, &'static str)>,
}

impl Manners {
    pub(crate) fn input_tokens(&self, request: &Value) -> usize {
        if self.context_tokens.is_some() { request.to_string().len() / 4 } else { 10 }
    }

    /// The error with which this server refuses a well-formed request.
    pub(crate) fn refusal(&self, format: Format, request: &Value) -> Option<Value> {
        let text = request.to_string();
        if let Some((_, message)) = self.refuses.iter().find(|(refused, _)| text.contains(refused)) {
            return Some(json!({"message": message}));
        }
        let (size, limit) = (self.input_tokens(request), self.context_tokens?);
        (size > limit).then(|| match format {
            Format::Anthropic => json!({"message": format!("prompt is too long: {size} tokens > {limit} maximum")}),
            Format::Chat | Format::Responses => json!({"message": "Too much.", "code": "context_length_exceeded"}),
        })
    }
}

/// Seals reasoning to the system prompt, the tools and the first so many messages of a request.
pub(crate) fn signature(format: Format, request: &Value, messages: usize) -> String {
    let past = json!([format.preamble(request), format.history(request)[..messages]]);
    BASE64_STANDARD.encode(Sha256::digest(past.to_string()))
}

/// Holds each piece of reasoning that came back to the past in which it was made, as Claude does.
pub(crate) fn check_signatures(format: Format, request: &Value) -> Result<()> {
    for (index, message) in format.history(request).iter().enumerate() {
        let sealed = match format {
            Format::Anthropic => list(&message["content"]).iter().find_map(|block| block.get("signature")),
            Format::Responses if message["type"] == "reasoning" => Some(&message["encrypted_content"]),
            Format::Chat | Format::Responses => None,
        };
        let is_valid = sealed.is_none_or(|sealed| *sealed == signature(format, request, index));
        ensure!(is_valid, "message {index} has reasoning from another conversation");
    }
    Ok(())
}

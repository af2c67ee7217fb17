//! What the wire formats share: the options of a request, and repairs that keep a history acceptable to servers.

use std::collections::HashSet;

use reqwest::Url;
use serde_json::{Value, json};
use toolyard_protocol::Attachment;

use super::concessions::{Concession, Concessions};
use super::messages::{Call, CallResult, Message, Request};
use super::names::{Claude, takes_temperature};
use super::pictures::{Part, Vision};
use super::providers::Format;
use crate::text::new_id;

/// Stands in for a message with nothing in it, which the APIs reject.
pub(super) const EMPTY_MESSAGE: &str = "(empty)";
const MAX_NAME_CHARS: usize = 64;

/// What the settings add to every request, and what the server has refused.
pub(super) struct RequestOptions<'a> {
    pub(super) url: &'a Url,
    pub(super) format: Format,
    pub(super) model: Option<&'a str>,
    pub(super) max_tokens: Option<u32>,
    pub(super) reasoning_effort: Option<&'a str>,
    pub(super) concessions: &'a Concessions,
}

/// How a request asks Claude to cache it. Other models cache without being asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caching {
    Unasked,
    WholeRequest,
    ByBlock,
}

impl RequestOptions<'_> {
    pub(super) fn concedes(&self, concession: Concession) -> bool {
        self.concessions.contains(&concession)
    }

    pub(super) fn model_name(&self) -> &str {
        self.model.unwrap_or_default()
    }

    /// Whether Claude may be behind the server. A gateway can give it any name.
    fn may_be_claude(&self) -> bool {
        self.format == Format::Anthropic || Claude::named(self.model_name()).is_some()
    }

    pub(super) fn caching(&self, request: &Request<'_>) -> Caching {
        // A request with tools is a step of an agent, whose next request will start with the same text.
        if request.tools.is_empty() || !self.may_be_claude() || self.concedes(Concession::NoCache) {
            Caching::Unasked
        } else if self.concedes(Concession::CacheByBlock) {
            Caching::ByBlock
        } else {
            Caching::WholeRequest
        }
    }

    /// The value of a request's `stream`, which is left out rather than false.
    pub(super) fn stream(&self) -> Option<bool> {
        (!self.concedes(Concession::NoStream)).then_some(true)
    }

    /// The reasoning effort for OpenAI's formats.
    pub(super) fn effort(&self) -> Option<&str> {
        self.reasoning_effort.filter(|_| !self.concedes(Concession::NoEffort))
    }

    pub(super) fn temperature(&self, request: &Request<'_>) -> Option<f64> {
        let is_accepted = takes_temperature(self.model_name()) && !self.concedes(Concession::NoTemperature);
        request.temperature.filter(|_| is_accepted)
    }

    pub(super) fn stop_sequences<'a>(&self, request: &Request<'a>) -> &'a [String] {
        if self.concedes(Concession::NoStopSequences) { &[] } else { request.stop_sequences }
    }

    fn vision(&self) -> Vision {
        if self.concedes(Concession::NoPictures) {
            Vision::None
        } else if self.may_be_claude() {
            Vision::WithinClaudesLimits
        } else {
            Vision::Any
        }
    }

    /// The content of a user's message.
    pub(super) fn user_parts(&self, text: &str, attachments: &[Attachment]) -> Vec<Part> {
        let mut parts = vec![Part::Text(or_placeholder(text).into())];
        parts.extend(attachments.iter().map(|attachment| self.vision().show(attachment)));
        parts
    }

    /// What goes with a result's text: notes on the pictures that were taken out of it, and those that it still has.
    pub(super) fn attachments(&self, result: &CallResult) -> Vec<Part> {
        let notes = result.notes.iter().cloned().map(Part::Text);
        notes.chain(result.output.attachments.iter().map(|attachment| self.vision().show(attachment))).collect()
    }

    /// The same for where they cannot go inside the result, under a line that says whose they are.
    pub(super) fn attachments_apart(&self, result: &CallResult) -> Vec<Part> {
        let mut parts = vec![Part::Text(format!("Attached to the result of {}:", result.id))];
        parts.extend(self.attachments(result));
        parts
    }
}

/// The value of `cache_control`.
pub(super) fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

pub(super) fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// The elements of a list. Anything else has none.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text, or [`EMPTY_MESSAGE`] if it is blank.
pub(super) fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() { EMPTY_MESSAGE } else { text }
}

/// The arguments with which a call goes back to the server.
///
/// Servers reject a history that holds malformed arguments, so those go back empty. The call's result quotes them.
pub(super) fn acceptable_arguments(call: &Call) -> Value {
    call.arguments.clone().unwrap_or_default().into()
}

/// The name under which a call goes back to the server.
///
/// Servers reject a history in which a name that the model made up has characters that no tool's name may have.
pub(super) fn acceptable_name(call: &Call) -> String {
    if call.name.is_empty() {
        return "unnamed".into();
    }
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let characters = call.name.chars().take(MAX_NAME_CHARS);
    characters.map(|character| if is_allowed(character) { character } else { '_' }).collect()
}

/// Hands out call ids. Some servers send none, or the same one every time, and then reject that history.
pub(super) struct CallIds {
    used: HashSet<String>,
}

impl CallIds {
    /// Starts with the ids of a history counted as used.
    pub(super) fn after(history: &[Message]) -> Self {
        let calls = history.iter().flat_map(|message| match message {
            Message::Assistant(reply) => reply.calls.as_slice(),
            Message::User { .. } | Message::Results(_) => &[],
        });
        Self { used: calls.map(|call| call.id.clone()).collect() }
    }

    /// Returns the id that the server offered if it is usable, and otherwise a new one.
    pub(super) fn claim(&mut self, offered: &Value) -> String {
        let offered = offered.as_str().unwrap_or_default();
        if offered.is_empty() || self.used.contains(offered) {
            return new_id("call");
        }
        self.used.insert(offered.to_owned());
        offered.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::messages::Reply;

    #[test]
    fn a_missing_or_repeated_id_is_replaced() {
        let earlier = Reply { calls: vec![Call::new("a", "tool", &json!({}))], ..Reply::default() };
        let mut ids = CallIds::after(&[Message::Assistant(earlier)]);
        assert_eq!(ids.claim(&json!("b")), "b");
        for offered in [json!("a"), json!("b"), json!(""), Value::Null] {
            assert!(ids.claim(&offered).starts_with("call_"));
        }
    }
}

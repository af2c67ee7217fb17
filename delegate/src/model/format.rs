//! The three wire formats, and the code that writes and reads each.

use serde_json::Value;

use super::messages::{Message, Reply, Request};
use super::providers::Format;
use super::stream::Assembler;
use super::wire::RequestOptions;
use super::{anthropic, chat, responses};

impl Format {
    /// Writes a request, without the fields that have no value.
    pub(super) fn request_body(self, options: &RequestOptions<'_>, request: &Request<'_>) -> Value {
        let mut body = match self {
            Self::Chat => chat::request_body(options, request),
            Self::Responses => responses::request_body(options, request),
            Self::Anthropic => anthropic::request_body(options, request),
        };
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
        }
        body
    }

    /// Reads a reply, or returns `None` if the body is something else.
    pub(super) fn read_reply(self, body: &Value, history: &[Message]) -> Option<Reply> {
        match self {
            Self::Chat => chat::read_reply(body, history),
            Self::Responses => responses::read_reply(body, history),
            Self::Anthropic => anthropic::read_reply(body, history),
        }
    }

    pub(super) fn assembler(self) -> Box<dyn Assembler> {
        match self {
            Self::Chat => Box::<chat::Chunks>::default(),
            Self::Responses => Box::<responses::Events>::default(),
            Self::Anthropic => Box::<anthropic::Events>::default(),
        }
    }
}

//! Talking to a model: one trait, and clients for chat completions and Anthropic messages.

mod anthropic;
mod body;
mod chat;
mod endpoint;
mod http;
mod pictures;
mod retry;

use std::collections::HashSet;
use std::ops::AddAssign;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value};
use toolyard_protocol::{Attachment, ToolOutput};
use toolyard_registry::{Definition, Host};

pub(crate) use endpoint::check_choices;

use crate::text::clip;

/// Both APIs reject a message with nothing in it.
const EMPTY_MESSAGE: &str = "(empty)";

/// A language model. Provide one to the host as `Arc<dyn Model>` to use it in place of the configured one.
#[async_trait]
pub trait Model: Send + Sync {
    /// The name to report in results.
    fn name(&self) -> &str;

    /// Asks for the next reply, retrying as it sees fit. Dropping the future abandons the request.
    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError>;
}

/// The host's own model, or else a client for the one in its [`Settings`](crate::Settings). It contacts nobody.
pub fn configured(host: &Host) -> Result<Arc<dyn Model>, ModelError> {
    if let Some(model) = host.service() {
        return Ok(model);
    }
    let settings: crate::Settings = host.service().unwrap_or_default();
    if let Some(key) = &settings.api_key {
        host.add_secret("delegation.api_key", key.trim());
    }
    settings.check().map_err(ModelError)?;
    let endpoint = endpoint::resolve(&settings, host).map_err(ModelError)?;
    let model: Arc<dyn Model> = Arc::new(http::HttpModel::new(endpoint, &settings));
    host.provide(Arc::clone(&model));
    Ok(model)
}

/// Whether the server that the user has named can be reached. A provider's default address is never contacted.
/// Only the `toolyard` crate uses it.
#[doc(hidden)]
pub async fn reach_own_server(host: &Host) -> Option<Result<String, ModelError>> {
    let settings: crate::Settings = host.service().unwrap_or_default();
    let endpoint = endpoint::resolve(&settings, host).ok().filter(|endpoint| endpoint.is_chosen)?;
    Some(http::HttpModel::new(endpoint, &settings).reach().await)
}

/// Why there is no reply, and what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ModelError(String);

impl ModelError {
    /// Makes an error.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// A conversation for a model to continue.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt, if not empty.
    pub system: &'a str,
    /// The history, oldest first.
    pub messages: &'a [Message],
    /// The tools that the model is shown.
    pub tools: &'a [Definition],
    /// Whether the reply must be text, although tools are shown.
    pub text_only: bool,
    /// The most tokens in the reply, in place of the configured limit.
    pub max_tokens: Option<u32>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// Text that ends the reply.
    pub stop_sequences: &'a [String],
}

impl<'a> Request<'a> {
    /// A request with no tools.
    pub fn new(system: &'a str, messages: &'a [Message]) -> Self {
        Self { system, messages, ..Self::default() }
    }
}

/// One entry of a history.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Message {
    /// What the model is told.
    #[non_exhaustive]
    User {
        /// The words.
        text: String,
        /// Pictures that go with them.
        attachments: Vec<Attachment>,
    },
    /// What the model said.
    Assistant(Reply),
    /// The results of all the calls of the reply before, in their order.
    Results(Vec<CallResult>),
}

impl Message {
    /// A user's message.
    pub fn user(text: impl Into<String>) -> Self {
        Self::user_with(text, Vec::new())
    }

    /// A user's message with pictures.
    pub fn user_with(text: impl Into<String>, attachments: Vec<Attachment>) -> Self {
        Self::User { text: text.into(), attachments }
    }
}

/// What a model answered.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The words.
    pub text: String,
    /// The tools it wants called.
    pub calls: Vec<Call>,
    /// Why it stopped.
    pub stop: Stop,
    /// What the request and the reply cost.
    pub tokens: Tokens,
    /// The message in its wire format. Providers sign their reasoning, and want it back unaltered.
    wire: Option<Value>,
}

impl Reply {
    /// A reply of words alone.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It said all it meant to.
    #[default]
    Finished,
    /// It ran out of tokens.
    Length,
    /// It, or its provider's filter, declined.
    Refused,
}

/// Token counts, as the server reports them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tokens {
    /// Read by the model, cached or not.
    pub input: u64,
    /// Written by the model.
    pub output: u64,
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
    }
}

/// A tool call that a model asked for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments, or what is wrong with them.
    pub arguments: Result<Map<String, Value>, String>,
}

impl Call {
    /// Makes a call. The arguments are an object, or the JSON text of one.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: &Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments: read_arguments(arguments) }
    }

    /// Servers reject a history that holds malformed arguments, so those go back empty; the result quotes them.
    fn wire_arguments(&self) -> Value {
        self.arguments.clone().unwrap_or_default().into()
    }

    /// Servers also reject a history in which a made-up name has characters that no tool's has.
    fn wire_name(&self) -> String {
        let name: String = self.name.chars().take(64).map(|c| if is_name_character(c) { c } else { '_' }).collect();
        if name.is_empty() { "unnamed".into() } else { name }
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

fn read_arguments(arguments: &Value) -> Result<Map<String, Value>, String> {
    match arguments {
        Value::Object(fields) => Ok(fields.clone()),
        Value::Null => Ok(Map::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(parsed) => read_arguments(&parsed),
            Err(cause) => Err(format!("they are not valid JSON ({cause}): {}", clip(text, 500))),
        },
        other => Err(format!("they are not a JSON object: {}", clip(&other.to_string(), 500))),
    }
}

/// The answer to one [`Call`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CallResult {
    /// The call's id.
    pub id: String,
    /// What the tool returned.
    pub output: ToolOutput,
}

impl CallResult {
    /// Pairs a result with the id of its call.
    pub fn new(id: impl Into<String>, output: ToolOutput) -> Self {
        Self { id: id.into(), output }
    }
}

/// Hands out call ids. Some servers send none, or the same one every time, and then reject that history.
struct CallIds(HashSet<String>);

impl CallIds {
    fn after(history: &[Message]) -> Self {
        let calls = history.iter().flat_map(|message| match message {
            Message::Assistant(reply) => reply.calls.as_slice(),
            Message::User { .. } | Message::Results(_) => &[],
        });
        Self(calls.map(|call| call.id.clone()).collect())
    }

    fn claim(&mut self, offered: &Value) -> String {
        match offered.as_str() {
            Some(id) if !id.is_empty() && self.0.insert(id.to_owned()) => id.to_owned(),
            _ => crate::text::new_id("call"),
        }
    }
}

fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() { EMPTY_MESSAGE } else { text }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_are_an_object_however_they_are_wrapped() {
        for given in [json!({"a": 1}), json!(r#"{"a": 1}"#), json!(r#""{\"a\": 1}""#)] {
            assert_eq!(read_arguments(&given).map(Value::from), Ok(json!({"a": 1})));
        }
        assert_eq!(read_arguments(&json!(" ")), Ok(Map::new()));
        assert!(read_arguments(&json!("{\"a\": ")).unwrap_err().contains("not valid JSON"));
        assert!(read_arguments(&json!("[1]")).unwrap_err().contains("not a JSON object"));
    }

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

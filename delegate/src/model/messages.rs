//! The [`Model`] trait, and the requests and replies that pass through it.

use std::ops::AddAssign;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Map, Value};
use toolyard_protocol::{Attachment, ToolOutput};
use toolyard_registry::{Definition, ResultFormat};

use super::error::ModelError;
use super::original::Original;
use crate::text::clip;

/// How much of malformed arguments is quoted back to the model.
const QUOTED_CHARS: usize = 500;

/// A language model. Provide one to the host as `Arc<dyn Model>` to use it in place of the configured one.
#[async_trait]
pub trait Model: Send + Sync {
    /// The name to report in results.
    fn name(&self) -> &str;

    /// Asks for the next reply, retrying as it sees fit. Dropping the future abandons the request.
    async fn complete(&self, request: &Request<'_>) -> Result<Reply, ModelError>;

    /// Asks like [`complete`](Self::complete), and tells the listener of the reply's text as it arrives. Unless a model
    /// overrides this, the text arrives in one piece.
    async fn stream(&self, request: &Request<'_>, listener: &mut PieceListener<'_>) -> Result<Reply, ModelError> {
        let reply = self.complete(request).await?;
        listener(Piece::Text(reply.text.clone()));
        Ok(reply)
    }
}

/// Hears of a reply while it arrives.
pub type PieceListener<'a> = dyn FnMut(Piece) + Send + 'a;

/// News of a reply that is still arriving.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Piece {
    /// More of the reply's text.
    Text(String),
    /// The attempt failed, so the text so far, if any, is no part of the reply.
    Restart,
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
    /// How the results of calls are written for the model.
    pub results: ResultFormat,
}

impl<'a> Request<'a> {
    /// A request with no tools.
    pub fn new(system: &'a str, messages: &'a [Message]) -> Self {
        Self { system, messages, ..Self::default() }
    }

    /// Sets the tools that the model is shown.
    #[must_use]
    pub fn with_tools(self, tools: &'a [Definition]) -> Self {
        Self { tools, ..self }
    }

    /// Sets the most tokens in the reply.
    #[must_use]
    pub fn with_max_tokens(self, max_tokens: u32) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Sets the sampling temperature, or leaves it to the server.
    #[must_use]
    pub fn with_temperature(self, temperature: Option<f64>) -> Self {
        Self { temperature, ..self }
    }

    /// Sets the texts that end the reply.
    #[must_use]
    pub fn with_stop_sequences(self, stop_sequences: &'a [String]) -> Self {
        Self { stop_sequences, ..self }
    }

    /// Sets how the results of calls are written for the model.
    #[must_use]
    pub fn with_results(self, results: ResultFormat) -> Self {
        Self { results, ..self }
    }

    /// Whether the request must say that no tool may be called. Servers refuse that where no tools are shown.
    pub(super) fn forbids_calls(&self) -> bool {
        self.text_only && !self.tools.is_empty()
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
    /// The reply as its server wrote it.
    pub(crate) original: Option<Original>,
}

impl Reply {
    /// A reply of words alone.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a tool call.
    #[must_use]
    pub fn with_call(mut self, call: Call) -> Self {
        self.calls.push(call);
        self
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Sets what the request and the reply cost.
    #[must_use]
    pub fn with_tokens(self, tokens: Tokens) -> Self {
        Self { tokens, ..self }
    }
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model said all it meant to.
    #[default]
    Finished,
    /// The model ran out of tokens.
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

impl Tokens {
    /// Makes a count of the tokens that a model read and wrote.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output }
    }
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
}

/// Reads a call's arguments, which servers send as an object or as JSON text, sometimes encoded twice.
fn read_arguments(arguments: &Value) -> Result<Map<String, Value>, String> {
    match arguments {
        Value::Object(fields) => Ok(fields.clone()),
        Value::Null => Ok(Map::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(parsed) => read_arguments(&parsed),
            Err(cause) => Err(format!("they are not valid JSON ({cause}): {}", clip(text, QUOTED_CHARS))),
        },
        other => Err(format!("they are not a JSON object: {}", clip(&other.to_string(), QUOTED_CHARS))),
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
    /// Says which pictures were taken out of the output, and why.
    pub(crate) notes: Vec<String>,
    /// The text that the model was shown in an earlier run. An output that was read from disk cannot make it again.
    pub(crate) shown_text: Option<String>,
}

impl CallResult {
    /// Pairs a result with the id of its call.
    pub fn new(id: impl Into<String>, output: ToolOutput) -> Self {
        Self { id: id.into(), output, notes: Vec::new(), shown_text: None }
    }

    /// The result as the model reads it.
    pub(crate) fn text(&self, format: ResultFormat) -> String {
        self.shown_text.clone().unwrap_or_else(|| format.render(&self.output.without_repetition()))
    }

    /// Whether pictures, or notes in their place, go with the text.
    pub(super) fn has_attachments(&self) -> bool {
        !self.output.attachments.is_empty() || !self.notes.is_empty()
    }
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
}

//! What a host supplies so that servers can use its model and ask its user.

use serde_json::{Map, Value};
use toolyard_protocol::Attachment;
use toolyard_registry::{BoxError, async_trait};

/// Lets servers use a model. Provide it to the host as the service `Arc<dyn Sampler>` before they connect.
#[async_trait]
pub trait Sampler: Send + Sync {
    /// Completes a conversation. The future is dropped at the server's `sampling.timeout`.
    async fn sample(&self, request: SamplingRequest) -> Result<Sample, BoxError>;
}

/// A server's request for a completion, already within its limits.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SamplingRequest {
    /// The name of the server that asks.
    pub server: String,
    /// The system prompt that the server wants.
    pub system: Option<String>,
    /// The conversation so far.
    pub turns: Vec<Turn>,
    /// The most tokens to produce.
    pub max_tokens: u32,
    /// The temperature that the server wants.
    pub temperature: Option<f32>,
    /// Texts at which to stop.
    pub stop_sequences: Vec<String>,
}

impl SamplingRequest {
    /// Makes a request with no system prompt, as a test of a [`Sampler`] needs one.
    pub fn new(server: impl Into<String>, turns: Vec<Turn>, max_tokens: u32) -> Self {
        Self { server: server.into(), system: None, turns, max_tokens, temperature: None, stop_sequences: Vec::new() }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: Some(system.into()), ..self }
    }
}

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn {
    /// Whether the model said it, rather than the user.
    pub from_model: bool,
    /// The message's text.
    pub text: String,
    /// The message's pictures.
    pub images: Vec<Attachment>,
}

impl Turn {
    /// Makes a message of the user's.
    pub fn user(text: impl Into<String>) -> Self {
        Self { from_model: false, text: text.into(), images: Vec::new() }
    }

    /// Makes a message of the model's.
    pub fn model(text: impl Into<String>) -> Self {
        Self { from_model: true, text: text.into(), images: Vec::new() }
    }
}

/// A model's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The model's name.
    pub model: String,
    /// What it said.
    pub text: String,
    /// Whether the limit on tokens ended the answer before the model had finished.
    pub is_cut_off: bool,
}

impl Sample {
    /// Makes an answer.
    pub fn new(model: impl Into<String>, text: impl Into<String>) -> Self {
        Self { model: model.into(), text: text.into(), is_cut_off: false }
    }

    /// Says that the limit on tokens ended the answer.
    #[must_use]
    pub fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }
}

/// Lets servers ask a person. Provide it to the host as the service `Arc<dyn Elicitor>` before they connect.
#[async_trait]
pub trait Elicitor: Send + Sync {
    /// Asks, and waits. The future is dropped at the server's `elicitation.timeout`.
    async fn elicit(&self, form: Form) -> Answer;
}

/// A server's question. Its text is untrusted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Form {
    /// The name of the server that asks.
    pub server: String,
    /// What the server wants to know, without hidden or control characters.
    pub message: String,
    /// A JSON Schema for an object whose properties are texts, numbers, booleans and choices.
    pub schema: Value,
}

impl Form {
    /// Makes a question, as a test of an [`Elicitor`] needs one.
    pub fn new(server: impl Into<String>, message: impl Into<String>, schema: Value) -> Self {
        Self { server: server.into(), message: message.into(), schema }
    }
}

/// A person's answer to a [`Form`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// They filled it in.
    Accept(Map<String, Value>),
    /// They refused.
    Decline,
    /// They went away without choosing.
    Cancel,
}

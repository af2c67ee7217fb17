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
    /// The system prompt it wants.
    pub system: Option<String>,
    /// The conversation so far.
    pub turns: Vec<Turn>,
    /// The most tokens to produce.
    pub max_tokens: u32,
    /// The temperature it wants.
    pub temperature: Option<f32>,
    /// Texts at which to stop.
    pub stop_sequences: Vec<String>,
}

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn {
    /// Whether the model said it, rather than the user.
    pub from_model: bool,
    /// Its text.
    pub text: String,
    /// Its pictures.
    pub images: Vec<Attachment>,
}

/// A model's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The model's name.
    pub model: String,
    /// What it said.
    pub text: String,
}

impl Sample {
    /// Makes an answer.
    pub fn new(model: impl Into<String>, text: impl Into<String>) -> Self {
        Self { model: model.into(), text: text.into() }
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
    /// What it wants, without hidden or control characters.
    pub message: String,
    /// A JSON Schema for an object whose properties are texts, numbers, booleans and choices.
    pub schema: Value,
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

//! Why a model gave no reply.

/// Why there is no reply, and what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    message: String,
    pub(crate) fault: Fault,
}

/// What was wrong with a request, as far as an agent can mend it by changing its history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The conversation has more tokens than the model takes.
    Overflow,
    /// The request has more bytes than the server takes.
    TooLarge,
    /// The server does not accept the reasoning that was sent back.
    StaleReasoning,
    /// The server refused the request for some other part of its content, which may be a picture.
    Content,
    /// The history is not the cause.
    Other,
}

impl ModelError {
    /// Makes an error.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(Fault::Other, message)
    }

    /// Makes the error for a conversation that has outgrown the model's context. An agent shortens it and asks again.
    pub fn context_overflow(message: impl Into<String>) -> Self {
        Self::of(Fault::Overflow, message)
    }

    pub(crate) fn of(fault: Fault, message: impl Into<String>) -> Self {
        Self { message: message.into(), fault }
    }
}

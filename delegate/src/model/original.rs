//! A reply as its server wrote it. Providers sign their reasoning, and want it back unaltered.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A reply in its wire format. A client of another format ignores it, and writes the reply from its text and calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Original {
    /// The assistant's message.
    Chat(Value),
    /// The output items.
    Responses(Vec<Value>),
    /// The content blocks.
    Anthropic(Vec<Value>),
}

impl Original {
    /// Whether the reply holds reasoning that a provider may have bound to the messages before it.
    pub(crate) fn is_signed(&self) -> bool {
        match self {
            Self::Chat(message) => message.get("reasoning_details").is_some(),
            Self::Responses(items) => items.iter().any(|item| item["encrypted_content"].is_string()),
            Self::Anthropic(blocks) => {
                blocks.iter().any(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking")
            }
        }
    }
}

//! What a server tells a model about itself.

use std::sync::Arc;

/// The text that an MCP server gives its clients as `instructions`, which they put into the model's prompt.
///
/// A server uses the one that its host offers as a service. A host that offers none gives no instructions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instructions(Arc<str>);

impl Instructions {
    /// Takes the text. Keep it to a few lines, since a model pays for it with every request.
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

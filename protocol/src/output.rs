//! Results and errors.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::budget::{self, Budget};
use crate::sanitize::sanitize_error;

/// What a handler returns.
pub type ToolResult = Result<ToolOutput, ToolError>;

/// Makes a result of any serialisable value.
pub fn tool_result(value: impl Serialize) -> ToolOutput {
    match serde_json::to_value(value) {
        Ok(value) => ToolOutput { value, attachments: Vec::new() },
        Err(cause) => tool_error(format!("The tool's result cannot be written as JSON: {cause}")).into(),
    }
}

/// Makes an error. Word it so that the model knows what to try next.
pub fn tool_error(message: impl fmt::Display) -> ToolError {
    ToolError { message: message.to_string(), fields: Vec::new() }
}

/// The answer to one call, successful or not.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The JSON that the model reads.
    pub value: Value,
    /// Content that travels beside the JSON and is budgeted apart from it.
    pub attachments: Vec<Attachment>,
}

impl ToolOutput {
    /// Adds an attachment.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// The message, if this is a failure.
    pub fn error(&self) -> Option<&str> {
        self.value.get("error")?.as_str().filter(|message| !message.is_empty())
    }

    /// Whether this is a failure. A command that ran and exited non-zero is not one.
    pub fn is_error(&self) -> bool {
        self.error().is_some()
    }

    /// The JSON text.
    pub fn to_json(&self) -> String {
        self.value.to_string()
    }

    /// Cleans the `error` string and cuts the result to its budget.
    #[must_use]
    pub fn finish(mut self, budget: Budget) -> Self {
        if let Some(clean) = self.error().map(sanitize_error) {
            self.value["error"] = clean.into();
        }
        budget::fit(&mut self, budget);
        self
    }
}

/// Content that is not text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attachment {
    /// An encoded picture.
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
}

impl Attachment {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Image { data, .. } => data.len(),
        }
    }
}

/// A failed call: a message, and fields that go beside it unaltered.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolError {
    message: String,
    fields: Vec<(String, Value)>,
}

impl ToolError {
    /// Adds a field beside `error`. Quote file text here, since the message is cleaned and cut.
    /// The first value given for a name stands.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_else(|cause| format!("[not JSON: {cause}]").into());
        self.fields.push((name.to_owned(), value));
        self
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(cause: E) -> Self {
        tool_error(cause)
    }
}

impl From<ToolError> for ToolOutput {
    fn from(error: ToolError) -> Self {
        let mut object = Map::new();
        object.insert("error".into(), sanitize_error(&error.message).into());
        for (name, value) in error.fields {
            object.entry(name).or_insert(value);
        }
        Self { value: object.into(), attachments: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_error_string_is_cleaned() {
        let output = tool_result(json!({"error": "a```b", "closest": "```rust"})).finish(Budget::default());
        assert_eq!(output.value, json!({"error": "ab", "closest": "```rust"}));
    }

    #[test]
    fn a_null_or_empty_error_is_a_success() {
        assert!(!tool_result(json!({"error": null})).is_error());
        assert!(!tool_result(json!({"error": ""})).is_error());
        assert!(!tool_result("error").is_error());
    }

    #[test]
    fn an_error_stays_one_whatever_its_message_and_fields() {
        assert!(ToolOutput::from(tool_error("")).is_error());
        assert!(ToolOutput::from(tool_error("```").with("error", ())).is_error());
    }

    #[test]
    fn a_value_that_is_not_json_becomes_an_error() {
        assert!(tool_result(std::collections::BTreeMap::from([((1, 2), 3)])).is_error());
    }
}

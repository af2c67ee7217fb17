//! The result of a call.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::attachment::Attachment;
use crate::budget::Budget;
use crate::cut::Cut;
use crate::error::{Cause, ErrorKind, ToolError, tool_error};
use crate::repetition::Repetition;
use crate::sanitize::{CUT_MARK, sanitize_error};
use crate::secrets::Secrets;
use crate::text::{self, Renderer};

/// Room in a plain text's budget for the line that marks a cut, in characters or in tokens.
const MARK_ROOM: usize = 50;

/// What a handler returns.
pub type ToolResult = Result<ToolOutput, ToolError>;

/// Makes a result of any serialisable value.
pub fn tool_result(value: impl Serialize) -> ToolOutput {
    match serde_json::to_value(value) {
        Ok(value) => ToolOutput::new(value),
        Err(cause) => tool_error(format!("The tool's result cannot be written as JSON: {cause}")).into(),
    }
}

/// The answer to one call, successful or not. Two are equal if their JSON and their attachments are.
#[derive(Clone)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The JSON that the model reads.
    pub value: Value,
    /// Content that travels beside the JSON and is budgeted apart from it.
    pub attachments: Vec<Attachment>,
    cause: Cause,
    /// Boxed, because results are moved about far more often than they are rendered.
    text: Option<Box<TextRecipe>>,
}

/// What [`ToolOutput::to_text`] needs besides the JSON. The text is made on demand and never stored, so it cannot
/// show what a hook has taken out of the JSON.
#[derive(Clone, Default)]
struct TextRecipe {
    renderer: Option<Arc<AssertUnwindSafe<Box<Renderer>>>>,
    secrets: Option<Arc<Secrets>>,
    budget: Budget,
    repetition: Option<Repetition>,
}

impl ToolOutput {
    fn new(value: Value) -> Self {
        Self { value, attachments: Vec::new(), cause: Cause::default(), text: None }
    }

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

    /// Why the call failed, if it did.
    pub fn error_kind(&self) -> Option<ErrorKind> {
        self.is_error().then_some(self.cause.kind)
    }

    /// Sets the kind of a failure that a handler has written as JSON, with an `error` field of its own.
    #[must_use]
    pub fn with_error_kind(mut self, kind: ErrorKind) -> Self {
        self.cause.kind = kind;
        self
    }

    /// The error that led to this failure, if one was kept. Secrets are not masked in it.
    pub fn error_source(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.cause.source().filter(|_| self.is_error())
    }

    /// The JSON text.
    pub fn to_json(&self) -> String {
        self.value.to_string()
    }

    /// The result as plain text, for a model or a person to read: its content as it is, and then one line in brackets
    /// for whatever is unusual. Like the JSON, the text is masked and fits the tool's budget.
    ///
    /// ```
    /// # use serde_json::json;
    /// let output = toolyard_protocol::tool_result(json!({"output": "one\ntwo", "exit_code": 3, "error": null}));
    /// let output = output.rendered_by(|text| {
    ///     let printed = text.take_str("output");
    ///     text.block(&printed);
    /// });
    /// assert_eq!(output.to_text(), "one\ntwo\n[exit_code: 3]");
    /// ```
    pub fn to_text(&self) -> String {
        let recipe = self.text.as_deref().cloned().unwrap_or_default();
        let renderer = recipe.renderer.as_deref().map(|AssertUnwindSafe(renderer)| renderer.as_ref());
        let mut text = text::render(&self.without_repetition().value, renderer);
        if let Some(secrets) = &recipe.secrets {
            secrets.mask_text(&mut text);
        }
        let cut = Cut::of(&text, recipe.budget.max_chars());
        let cut = cut.within_tokens(recipe.budget.max_text_tokens() - MARK_ROOM);
        if cut.omitted_chars == 0 { text } else { cut.to_string() }
    }

    /// Notes that the field `copy` says the same as the field `original`. Programs still get both.
    #[doc(hidden)]
    #[must_use]
    pub fn with_repetition(mut self, original: &'static str, copy: &'static str) -> Self {
        self.text.get_or_insert_default().repetition = Some(Repetition { original, copy });
        self
    }

    /// The result as a model is to read it: with only one of two fields that [say the same](Self::with_repetition).
    #[doc(hidden)]
    pub fn without_repetition(&self) -> Cow<'_, Self> {
        let Some(repetition) = self.text.as_ref().and_then(|recipe| recipe.repetition) else {
            return Cow::Borrowed(self);
        };
        let mut shown = self.clone();
        repetition.remove_from(&mut shown.value);
        Cow::Owned(shown)
    }

    /// Sets how this result reads as plain text. [`TextResult`](crate::TextResult) says what a renderer does.
    /// The first renderer given stands, so one that a handler sets wins over that of its tool.
    #[must_use]
    pub fn rendered_by(mut self, renderer: impl Fn(&mut text::TextResult) + Send + Sync + 'static) -> Self {
        let recipe = self.text.get_or_insert_default();
        if recipe.renderer.is_none() {
            recipe.renderer = Some(Arc::new(AssertUnwindSafe(Box::new(renderer))));
        }
        self
    }

    /// Masks the secrets in the JSON, and in any text that is made from it. Call it before [`finish`](Self::finish),
    /// so that no cut can split a secret.
    #[must_use]
    pub fn masked(mut self, secrets: &Arc<Secrets>) -> Self {
        if secrets.is_empty() {
            return self;
        }
        // A long message was cut when the error became a result, possibly in the middle of a secret.
        if let Some(kept) = self.error().and_then(|message| message.strip_suffix(CUT_MARK)) {
            self.value["error"] = format!("{}{CUT_MARK}", secrets.trim_cut_end(kept)).into();
        }
        secrets.mask(&mut self.value);
        self.text.get_or_insert_default().secrets = Some(Arc::clone(secrets));
        self
    }

    /// Cleans the `error` string and cuts the result to its budget.
    #[must_use]
    pub fn finish(mut self, budget: Budget) -> Self {
        if let Some(clean) = self.error().map(sanitize_error) {
            self.value["error"] = clean.into();
        }
        budget.fit(&mut self.value, &mut self.attachments);
        if self.text.is_some() || budget != Budget::default() {
            self.text.get_or_insert_default().budget = budget;
        }
        self
    }
}

impl PartialEq for ToolOutput {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.attachments == other.attachments
    }
}

impl fmt::Debug for ToolOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ToolOutput")
            .field("value", &self.value)
            .field("attachments", &self.attachments)
            .finish()
    }
}

impl From<ToolError> for ToolOutput {
    fn from(error: ToolError) -> Self {
        let mut object = Map::new();
        object.insert("error".into(), sanitize_error(&error.message).into());
        for (name, value) in error.fields {
            object.entry(name).or_insert(value);
        }
        Self { cause: error.cause, ..Self::new(object.into()) }
    }
}

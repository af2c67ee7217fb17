//! Results as plain text.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Map, Value};

use crate::budget::NOTES_FIELD;

/// A value whose text is longer than this goes into the body, and not into the closing line.
const MAX_NOTE_CHARS: usize = 200;
/// Fields that dispatch adds to any result. Each holds whole sentences, so it needs no label.
const SENTENCE_FIELDS: [&str; 2] = ["_warning", "approval"];
const INDENT: &str = "  ";
/// The text of a result that has nothing to show.
pub(crate) const NO_OUTPUT: &str = "[no output]";

pub(crate) type Renderer = dyn Fn(&mut TextResult) + Send + Sync;

/// A result on its way from JSON to plain text.
///
/// A tool's renderer takes the fields that it knows out of the result, and writes them as [blocks](Self::block) of the
/// body or as [notes](Self::note) in the closing line. The fields that it leaves are shown with their names, unless
/// they are null, false or empty. So a field that a hook has added, or that the renderer does not expect, is not lost.
/// The field `error` is shown first, and the renderer need not take it.
#[derive(Debug)]
pub struct TextResult {
    fields: Map<String, Value>,
    failed: bool,
    body: String,
    notes: Vec<String>,
}

impl TextResult {
    /// Whether the result is a failure.
    pub fn failed(&self) -> bool {
        self.failed
    }

    /// Looks at a field without taking it. A missing field is null.
    pub fn get(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// Takes a field out of the result. A missing field is null.
    pub fn take(&mut self, name: &str) -> Value {
        self.fields.shift_remove(name).unwrap_or_default()
    }

    /// Takes a field that holds a string. Any other field stays in the result, and gives an empty string.
    pub fn take_str(&mut self, name: &str) -> String {
        let Some(Value::String(text)) = self.fields.get_mut(name) else { return String::new() };
        let text = std::mem::take(text);
        self.fields.shift_remove(name);
        text
    }

    /// Drops fields that tell the reader nothing new.
    pub fn omit(&mut self, names: &[&str]) {
        for name in names {
            self.fields.shift_remove(*name);
        }
    }

    /// Adds text to the body as it is, starting on a new line. Empty text adds nothing.
    pub fn block(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if !self.body.is_empty() && !self.body.ends_with('\n') {
            self.body.push('\n');
        }
        self.body.push_str(text);
    }

    /// Adds a remark to the closing line, which reads `[first remark; second remark]`. An empty one adds nothing.
    pub fn note(&mut self, remark: impl Into<String>) {
        let remark = remark.into();
        if !remark.is_empty() {
            self.notes.push(remark);
        }
    }

    fn new(fields: Map<String, Value>) -> Self {
        let failed = fields.get("error").and_then(Value::as_str).is_some_and(|message| !message.is_empty());
        Self { fields, failed, body: String::new(), notes: Vec::new() }
    }

    /// Shows the fields that no renderer took, and joins the parts of the text.
    fn finish(mut self, leftovers: Leftovers) -> String {
        let message = self.take_str("error");
        if !message.is_empty() {
            let rendered = std::mem::replace(&mut self.body, format!("Error: {message}"));
            self.block(&rendered);
        }
        let leftovers = if self.failed { Leftovers::AreRemarks } else { leftovers };
        let mut fields = std::mem::take(&mut self.fields);
        fields.retain(|_, value| !is_empty(value));
        // In the result of a tool without a renderer, `false` may be the very answer that was asked for.
        if leftovers == Leftovers::AreRemarks {
            fields.retain(|_, value| *value != false);
        }
        if self.failed {
            fields.retain(|name, value| !only_repeats_failure(name, value));
        }
        let content_fields = fields.keys().filter(|name| !is_added_by_dispatch(name)).count();
        let is_lone_content = leftovers == Leftovers::AreContent && content_fields == 1;

        for (name, value) in &fields {
            match value {
                Value::String(sentence) if SENTENCE_FIELDS.contains(&name.as_str()) => self.note(sentence),
                _ if is_added_by_dispatch(name) => self.add_remark(name, value),
                Value::String(content) if is_lone_content => self.block(content),
                _ if leftovers == Leftovers::AreContent => self.block(&labelled(name, value)),
                _ => self.add_remark(name, value),
            }
        }
        if !self.notes.is_empty() {
            let closing_line = format!("[{}]", self.notes.join("; "));
            self.block(&closing_line);
        }
        // Some model providers refuse a result with no text.
        if self.body.is_empty() { NO_OUTPUT.into() } else { self.body }
    }

    /// Puts a field into the closing line, or into the body if it is too long for that.
    fn add_remark(&mut self, name: &str, value: &Value) {
        let text = labelled(name, value);
        if text.contains('\n') || text.chars().count() > MAX_NOTE_CHARS { self.block(&text) } else { self.note(text) }
    }
}

/// What the fields that no renderer took mean to the reader.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftovers {
    /// The tool has no renderer, so they are the whole result.
    AreContent,
    /// They stand beside an error message, or beside content that a renderer has shown.
    AreRemarks,
}

/// Makes the plain text of a result. If the renderer panics, the result is shown as that of a tool without one.
pub(crate) fn render(value: &Value, renderer: Option<&Renderer>) -> String {
    let Value::Object(fields) = value else { return plain(value) };
    if let Some(renderer) = renderer {
        let mut text = TextResult::new(fields.clone());
        if catch_unwind(AssertUnwindSafe(|| renderer(&mut text))).is_ok() {
            return text.finish(Leftovers::AreRemarks);
        }
    }
    TextResult::new(fields.clone()).finish(Leftovers::AreContent)
}

fn is_added_by_dispatch(name: &str) -> bool {
    SENTENCE_FIELDS.contains(&name) || name == NOTES_FIELD
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether a field says only that the call failed, which the error message has said already.
fn only_repeats_failure(name: &str, value: &Value) -> bool {
    (name == "status" && value == "error") || (name == "exit_code" && *value == -1)
}

/// Shows a value after its name: on the same line if it has one line, and otherwise below.
fn labelled(name: &str, value: &Value) -> String {
    let text = plain(value);
    match value {
        Value::Object(_) => format!("{name}:\n{INDENT}{}", indented(&text)),
        Value::Array(items) if !fits_one_line(items) => format!("{name}:\n{text}"),
        _ if text.contains('\n') => format!("{name}:\n{text}"),
        _ => format!("{name}: {text}"),
    }
}

/// Shows any JSON value without quotes or escapes, laid out much as YAML is.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "[]".into(),
        Value::Array(items) if fits_one_line(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Array(items) => {
            let bullets = items.iter().map(|item| format!("- {}", indented(&plain(item))));
            bullets.collect::<Vec<_>>().join("\n")
        }
        Value::Object(fields) => {
            let shown = fields.iter().filter(|(_, value)| !is_empty(value));
            shown.map(|(name, value)| labelled(name, value)).collect::<Vec<_>>().join("\n")
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Whether commas between the items would leave no doubt about where each one ends.
fn fits_one_line(items: &[Value]) -> bool {
    items.iter().all(|item| match item {
        Value::String(text) => !text.contains([',', '\n']) && text.len() <= MAX_NOTE_CHARS,
        Value::Array(_) | Value::Object(_) => false,
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
    })
}

/// Indents every line but the first.
fn indented(text: &str) -> String {
    text.replace('\n', &format!("\n{INDENT}"))
}

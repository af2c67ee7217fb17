//! Makes arguments and results small enough to keep.

use serde_json::Value;
use toolyard_protocol::Cut;

/// Deeper values are left out, since a reader would refuse a line that nests too deeply and the call would vanish.
const MAX_DEPTH: usize = 32;
const MAX_SUBJECT_CHARS: usize = 2_000;
const MAX_KEY_CHARS: usize = 200;
/// How much of a string is kept even when the room is used up, so that a long argument leaves its neighbours legible.
const MIN_STRING_CHARS: usize = 200;
/// How many values of a copy are kept, counting those inside lists and objects.
const MAX_VALUES: usize = 1_000;
/// Stands for the values that were left out.
const LEFT_OUT: &str = "[left out of the record]";
/// The arguments that say best what a call is about, the most telling first.
const SUBJECTS: [&str; 11] =
    ["command", "script", "argv", "code", "pattern", "path", "goal", "query", "urls", "patch", "action"];

/// Copies a value, with about `max_chars` characters of text. A long string loses its middle, and a long list its end.
pub(super) fn shortened(value: &Value, max_chars: usize) -> Value {
    Room { for_text: max_chars, for_values: MAX_VALUES }.copy(value, 0)
}

/// Cuts the middle out of a text that has more than `max_chars` characters, and says so in its place.
pub(super) fn shortened_text(text: &str, max_chars: usize) -> String {
    if text.len() <= max_chars {
        return text.to_owned();
    }
    match Cut::of(text, max_chars) {
        Cut { omitted_chars: 0, .. } => text.to_owned(),
        Cut { head, omitted_chars, tail, .. } => {
            format!("{head}[{omitted_chars} characters left out of the record]{tail}")
        }
    }
}

/// The command or path of a call, or else all its arguments.
pub(super) fn subject_of(arguments: &Value) -> String {
    let named = SUBJECTS.iter().find_map(|name| arguments.get(name).filter(|value| !value.is_null()));
    match named.unwrap_or(arguments) {
        Value::String(text) => shortened_text(text, MAX_SUBJECT_CHARS),
        other => shortened_text(&shortened(other, MAX_SUBJECT_CHARS).to_string(), MAX_SUBJECT_CHARS),
    }
}

/// What is left for the rest of a copy.
struct Room {
    for_text: usize,
    for_values: usize,
}

impl Room {
    fn copy(&mut self, value: &Value, depth: usize) -> Value {
        self.for_values = self.for_values.saturating_sub(1);
        match value {
            Value::String(text) => {
                let kept = shortened_text(text, self.for_text.max(MIN_STRING_CHARS));
                self.for_text = self.for_text.saturating_sub(kept.len());
                kept.into()
            }
            Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => LEFT_OUT.into(),
            Value::Array(items) => self.copy_items(items, depth + 1),
            Value::Object(fields) => self.copy_fields(fields, depth + 1),
            scalar => scalar.clone(),
        }
    }

    fn copy_items(&mut self, items: &[Value], depth: usize) -> Value {
        let mut kept = Vec::new();
        for item in items {
            if self.for_values == 0 {
                kept.push(LEFT_OUT.into());
                break;
            }
            kept.push(self.copy(item, depth));
        }
        kept.into()
    }

    fn copy_fields(&mut self, fields: &serde_json::Map<String, Value>, depth: usize) -> Value {
        let mut kept = serde_json::Map::new();
        for (key, field) in fields {
            if self.for_values == 0 {
                kept.insert(LEFT_OUT.into(), Value::Null);
                break;
            }
            kept.insert(shortened_text(key, MAX_KEY_CHARS), self.copy(field, depth));
        }
        kept.into()
    }
}

//! Cuts a result to size without breaking its JSON.

use std::io;

use serde_json::{Map, Value, json};

use crate::attachment::Attachment;
use crate::cut::{head_share, omission_mark};

/// The field that lists what was cut from a result.
pub(crate) const NOTES_FIELD: &str = "omitted";
const MIN_CHARS: usize = 500;
/// Room for the mark inside a cut string, and for the note about it.
const NOTE_ROOM: usize = 200;
const MAX_CUTS: usize = 16;
const DEFAULT_TEXT_TOKENS: usize = 25_000;
/// What JSON adds to each field of an object: two quotes, a colon and a comma.
const FIELD_PUNCTUATION: usize = 4;

/// How large a result may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    chars: usize,
    attachment_bytes: usize,
    text_tokens: usize,
}

impl Default for Budget {
    /// Allows 100,000 characters of JSON, 25,000 tokens of plain text and 5 MiB of attachments.
    fn default() -> Self {
        Self { chars: 100_000, attachment_bytes: 5 << 20, text_tokens: DEFAULT_TEXT_TOKENS }
    }
}

impl Budget {
    /// Sets the most characters of JSON text; at least 500.
    #[must_use]
    pub fn chars(self, chars: usize) -> Self {
        Self { chars: chars.max(MIN_CHARS), ..self }
    }

    /// Sets the most bytes of all attachments together.
    #[must_use]
    pub fn attachment_bytes(self, attachment_bytes: usize) -> Self {
        Self { attachment_bytes, ..self }
    }

    /// Sets the most estimated tokens of the result as plain text; at least 25,000.
    /// A larger budget of characters does not raise this limit, since some clients refuse a longer result.
    #[must_use]
    pub fn text_tokens(self, tokens: usize) -> Self {
        Self { text_tokens: tokens.max(DEFAULT_TEXT_TOKENS), ..self }
    }

    pub(crate) fn max_chars(self) -> usize {
        self.chars
    }

    pub(crate) fn max_text_tokens(self) -> usize {
        self.text_tokens
    }

    /// Cuts a result's JSON and attachments to this budget, and lists the cuts in the field `omitted`.
    pub(crate) fn fit(self, value: &mut Value, attachments: &mut Vec<Attachment>) {
        let mut notes = Vec::new();
        let dropped = drop_attachments(attachments, self.attachment_bytes);
        if dropped > 0 {
            notes.push(format!("{dropped} attachment(s) over the limit of {} bytes", self.attachment_bytes));
        }
        if notes.is_empty() && json_chars(value) <= self.chars {
            return;
        }
        if !value.is_object() {
            *value = json!({ "result": value.take() });
        }
        for _ in 0..MAX_CUTS {
            let size = json_chars(value) + json_chars(&json!({ NOTES_FIELD: notes }));
            if size <= self.chars {
                add_notes(value, notes);
                return;
            }
            let excess = size - self.chars + NOTE_ROOM;
            match shrink(value, excess, "") {
                Some(note) => notes.push(note),
                None => break,
            }
        }
        *value = preview(value, self.chars);
    }
}

/// Keeps each attachment that still fits in `room` bytes, and returns how many did not.
fn drop_attachments(attachments: &mut Vec<Attachment>, mut room: usize) -> usize {
    let mut dropped = 0;
    for attachment in std::mem::take(attachments) {
        if attachment.size() > room {
            dropped += 1;
            continue;
        }
        room -= attachment.size();
        attachments.push(attachment);
    }
    dropped
}

/// Counts how many of the leading costs fit in `room` together.
fn count_fitting(costs: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut count = 0;
    for cost in costs {
        if cost > room {
            break;
        }
        room -= cost;
        count += 1;
    }
    count
}

fn add_notes(value: &mut Value, notes: Vec<String>) {
    let Value::Object(object) = value else { return };
    let mut name = NOTES_FIELD.to_owned();
    if object.contains_key(&name) {
        name.insert(0, '_');
    }
    object.insert(name, notes.into());
}

/// Takes about `excess` characters out of the largest part of the value at `path`, and says what it took.
/// Returns `None` if no part is large enough to be worth a note.
fn shrink(value: &mut Value, excess: usize, path: &str) -> Option<String> {
    let size = json_chars(value);
    if size <= 2 * NOTE_ROOM {
        return None;
    }
    let room = size.saturating_sub(excess);
    match value {
        Value::String(text) => {
            let removed = cut_middle(text, room.max(NOTE_ROOM));
            Some(format!("{removed} characters from the middle of {path}"))
        }
        Value::Array(items) => shrink_list(items, size, excess, path),
        Value::Object(fields) => {
            let (name, largest) = fields.iter_mut().max_by_key(|(_, field)| json_chars(field))?;
            let inner_path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            shrink(largest, excess, &inner_path).or_else(|| drop_last_fields(fields, room, path))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}

/// Shrinks the one item that makes up most of a list, or else drops the list's last items.
fn shrink_list(items: &mut Vec<Value>, size: usize, excess: usize, path: &str) -> Option<String> {
    let sizes_with_comma: Vec<usize> = items.iter().map(|item| json_chars(item) + 1).collect();
    let (largest, &largest_size) = sizes_with_comma.iter().enumerate().max_by_key(|(_, size)| **size)?;
    let one_item_dominates = largest_size > size / 2 && largest_size > excess;
    if items.len() == 1 || one_item_dominates {
        return shrink(&mut items[largest], excess, &format!("{path}[{largest}]"));
    }
    let total = items.len();
    let kept = count_fitting(sizes_with_comma.into_iter(), size.saturating_sub(excess)).max(1);
    items.truncate(kept);
    Some(format!("the last {} of {total} items of {path}", total - kept))
}

/// Keeps the leading fields that fit in `room`. The result's own `error` always stays, so a failure remains one.
fn drop_last_fields(fields: &mut Map<String, Value>, mut room: usize, path: &str) -> Option<String> {
    let total = fields.len();
    for (name, field) in std::mem::take(fields) {
        room = room.saturating_sub(name.chars().count() + json_chars(&field) + FIELD_PUNCTUATION);
        if room > 0 || (path.is_empty() && name == "error") {
            fields.insert(name, field);
        }
    }
    let dropped = total - fields.len();
    if dropped == 0 {
        return None;
    }
    let place = if path.is_empty() { "the result" } else { path };
    Some(format!("the last {dropped} of {total} fields of {place}"))
}

/// Cuts the middle out of a text so that it takes about `room` characters as JSON. Returns how many it removed.
fn cut_middle(text: &mut String, room: usize) -> usize {
    let head_room = head_share(room);
    let head_end = bytes_within(text.chars(), head_room);
    let tail_start = text.len() - bytes_within(text[head_end..].chars().rev(), room - head_room);
    let removed = text[head_end..tail_start].chars().count();
    text.replace_range(head_end..tail_start, &omission_mark(removed as u64));
    removed
}

/// The length in bytes of the leading characters that take at most `room` characters as JSON.
fn bytes_within(characters: impl Iterator<Item = char> + Clone, room: usize) -> usize {
    let count = count_fitting(characters.clone().map(escaped_length), room);
    characters.take(count).map(char::len_utf8).sum()
}

/// How many characters JSON needs for this one.
fn escaped_length(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        '\0'..'\u{20}' => 6,
        _ => 1,
    }
}

/// Replaces a result by the start and end of its JSON text. This is the last resort, for a result whose bulk is spread
/// too widely to cut part by part.
fn preview(value: &Value, chars: usize) -> Value {
    let mut text = value.to_string();
    let mut result = json!({});
    let mut room = chars - NOTE_ROOM;
    if let Some(mut error) = value.get("error").and_then(Value::as_str).map(str::to_owned) {
        room /= 2;
        if json_chars(&value["error"]) > room {
            cut_middle(&mut error, room);
        }
        result["error"] = error.into();
    }
    cut_middle(&mut text, room);
    result["preview"] = text.into();
    result[NOTES_FIELD] = json!(["most of the result; preview holds its start and end"]);
    result
}

/// Counts the characters of a value's JSON text without building that text.
fn json_chars(value: &Value) -> usize {
    let mut counter = CharCounter { chars: 0 };
    match serde_json::to_writer(&mut counter, value) {
        Ok(()) => counter.chars,
        Err(_) => usize::MAX,
    }
}

struct CharCounter {
    chars: usize,
}

impl io::Write for CharCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_continuation = |byte: u8| byte & 0xC0 == 0x80;
        self.chars += bytes.iter().filter(|byte| !is_continuation(**byte)).count();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

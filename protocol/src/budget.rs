//! Cuts a result to size without breaking its JSON.

use std::io;

use serde_json::{Map, Value, json};

use crate::ToolOutput;

const NOTES_FIELD: &str = "omitted";
const MIN_CHARS: usize = 500;
/// Room for the mark inside a cut string, and for the note about it.
const NOTE_ROOM: usize = 200;
const MAX_CUTS: usize = 16;

/// How large a result may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    chars: usize,
    attachment_bytes: usize,
}

impl Default for Budget {
    /// 100,000 characters of JSON and 5 MiB of attachments.
    fn default() -> Self {
        Self { chars: 100_000, attachment_bytes: 5 << 20 }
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
}

pub(crate) fn fit(output: &mut ToolOutput, budget: Budget) {
    let mut notes = Vec::new();
    let (mut room, attached) = (budget.attachment_bytes, output.attachments.len());
    output.attachments.retain(|attachment| room.checked_sub(attachment.size()).map(|left| room = left).is_some());
    if output.attachments.len() < attached {
        let dropped = attached - output.attachments.len();
        notes.push(format!("{dropped} attachment(s) over the limit of {} bytes", budget.attachment_bytes));
    }
    if notes.is_empty() && json_chars(&output.value) <= budget.chars {
        return;
    }
    if !output.value.is_object() {
        output.value = json!({ "result": output.value.take() });
    }
    for _ in 0..MAX_CUTS {
        let size = json_chars(&output.value) + json_chars(&json!({ NOTES_FIELD: notes }));
        if size <= budget.chars {
            add_notes(&mut output.value, notes);
            return;
        }
        match shrink(&mut output.value, size - budget.chars + NOTE_ROOM, String::new()) {
            Some(note) => notes.push(note),
            None => break,
        }
    }
    output.value = preview(&output.value, budget.chars);
}

fn add_notes(value: &mut Value, notes: Vec<String>) {
    let Value::Object(object) = value else { return };
    let mut name = NOTES_FIELD.to_owned();
    if object.contains_key(&name) {
        name.insert(0, '_');
    }
    object.insert(name, notes.into());
}

/// Takes about `excess` characters out of the largest part, and says what it took.
fn shrink(value: &mut Value, excess: usize, path: String) -> Option<String> {
    let size = json_chars(value);
    if size <= 2 * NOTE_ROOM {
        return None;
    }
    match value {
        Value::String(text) => {
            let removed = cut_middle(text, size.saturating_sub(excess).max(NOTE_ROOM));
            Some(format!("{removed} characters from the middle of {path}"))
        }
        Value::Array(items) => {
            let sizes: Vec<usize> = items.iter().map(|item| json_chars(item) + 1).collect();
            let (largest, &largest_size) = sizes.iter().enumerate().max_by_key(|(_, size)| **size)?;
            let mut room = size.saturating_sub(excess);
            let kept =
                sizes.iter().take_while(|size| room.checked_sub(**size).map(|left| room = left).is_some()).count();
            if items.len() == 1 || (largest_size > size / 2 && largest_size > excess) {
                return shrink(&mut items[largest], excess, format!("{path}[{largest}]"));
            }
            let kept = kept.max(1);
            items.truncate(kept);
            Some(format!("the last {} of {} items of {path}", sizes.len() - kept, sizes.len()))
        }
        Value::Object(fields) => {
            let (name, largest) = fields.iter_mut().max_by_key(|(_, field)| json_chars(field))?;
            let inner = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            shrink(largest, excess, inner).or_else(|| drop_last_fields(fields, size.saturating_sub(excess), &path))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}

fn drop_last_fields(fields: &mut Map<String, Value>, mut room: usize, path: &str) -> Option<String> {
    let before = fields.len();
    fields.retain(|name, field| {
        room = room.saturating_sub(name.chars().count() + json_chars(field) + 4);
        room > 0 || (path.is_empty() && name == "error")
    });
    let place = if path.is_empty() { "the result" } else { path };
    (fields.len() < before).then(|| format!("the last {} of {before} fields of {place}", before - fields.len()))
}

/// Keeps 40% of `room` from the start and 60% from the end, measured as JSON text.
fn cut_middle(text: &mut String, room: usize) -> usize {
    fn bytes_within(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
        let cost = |character: char| match character {
            '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
            '\0'..'\u{20}' => 6,
            _ => 1,
        };
        characters
            .take_while(|c| room.checked_sub(cost(*c)).map(|left| room = left).is_some())
            .map(char::len_utf8)
            .sum()
    }
    let head = bytes_within(text.chars(), room * 2 / 5);
    let tail = text.len() - bytes_within(text[head..].chars().rev(), room * 3 / 5);
    let removed = text[head..tail].chars().count();
    text.replace_range(head..tail, &format!("\n[... {removed} characters omitted ...]\n"));
    removed
}

/// The last resort, for a result whose bulk is spread too widely to cut part by part.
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

fn json_chars(value: &Value) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.iter().filter(|byte| **byte & 0xC0 != 0x80).count();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Attachment, tool_result};

    fn fitted(value: Value, chars: usize) -> Value {
        let output = tool_result(value).finish(Budget::default().chars(chars));
        assert!(output.to_json().chars().count() <= chars, "{}", output.to_json());
        output.value
    }

    #[test]
    fn a_result_at_its_budget_is_untouched() {
        let value = json!({"a": "界".repeat(992)});
        assert_eq!(fitted(value.clone(), 1_000), value);
    }

    #[test]
    fn a_long_string_keeps_both_ends_and_its_neighbours() {
        let value = fitted(json!({"output": format!("FIRST{}LAST", "\u{1}界\n".repeat(9_000)), "exit_code": 3}), 2_000);
        let output = value["output"].as_str().unwrap();
        assert!(output.starts_with("FIRST") && output.ends_with("LAST"));
        assert_eq!(value["exit_code"], 3);
        assert!(value["omitted"][0].as_str().unwrap().ends_with("characters from the middle of output"));
    }

    #[test]
    fn a_long_list_keeps_its_first_items_and_counts_the_rest() {
        let value = fitted(json!({"data": {"rows": (0..5_000).collect::<Vec<_>>()}}), 1_000);
        let kept = value["data"]["rows"].as_array().unwrap().len();
        assert!(kept > 100);
        assert_eq!(value["omitted"], json!([format!("the last {} of 5000 items of data.rows", 5_000 - kept)]));
    }

    #[test]
    fn every_shape_fits_and_a_failure_stays_one() {
        let wide = |size: usize| (0..400).map(|n| (format!("k{n}"), "x".repeat(size).into())).collect::<Map<_, _>>();
        let long_key = Map::from_iter([("k".repeat(9_000), json!("v".repeat(9_000)))]);
        for bulk in [wide(5).into(), wide(900).into(), long_key.into(), json!([["y".repeat(9_000)], "z".repeat(9_000)])]
        {
            for chars in [500, 3_000] {
                assert!(fitted(bulk.clone(), chars)["omitted"].is_array());
                assert_eq!(fitted(json!({"bulk": bulk, "error": "no"}), chars)["error"], "no");
            }
        }
    }

    #[test]
    fn attachments_have_a_budget_of_their_own() {
        let image = |size| Attachment::Image { media_type: "image/png".into(), data: vec![0; size] };
        let output = tool_result(json!({})).attach(image(600)).attach(image(600)).attach(image(400));
        let output = output.finish(Budget::default().chars(500).attachment_bytes(1_000));
        assert_eq!(output.attachments, [image(600), image(400)]);
        assert_eq!(output.value, json!({"omitted": ["1 attachment(s) over the limit of 1000 bytes"]}));
    }
}

//! Spares a model one of two fields of a result that say the same.

use serde_json::{Map, Value};

use crate::budget::NOTES_FIELD;

/// Two fields that said the same when the handler returned. The budget may have cut either since.
#[derive(Clone, Copy)]
pub(crate) struct Repetition {
    pub(crate) original: &'static str,
    pub(crate) copy: &'static str,
}

impl Repetition {
    /// Removes the field that the reader needs less, and the notes about cuts in it.
    pub(crate) fn remove_from(self, result: &mut Value) {
        let Value::Object(fields) = result else { return };
        if !fields.contains_key(self.original) || !fields.contains_key(self.copy) {
            return;
        }
        let removed = if self.is_copy_better(fields) { self.original } else { self.copy };
        fields.shift_remove(removed);
        if let Some(Value::Array(notes)) = fields.get_mut(NOTES_FIELD) {
            notes.retain(|note| !is_about(note, removed));
            if notes.is_empty() {
                fields.shift_remove(NOTES_FIELD);
            }
        }
    }

    /// Whether the budget has left more of the copy than of the original. A failure always keeps its `error`.
    fn is_copy_better(self, fields: &Map<String, Value>) -> bool {
        let notes = fields.get(NOTES_FIELD).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let was_cut = |field: &str| notes.iter().any(|note| is_about(note, field));
        let length = |field: &str| fields[field].to_string().len();
        if self.original == "error" || !was_cut(self.original) {
            return false;
        }
        !was_cut(self.copy) || length(self.copy) > length(self.original)
    }
}

/// Whether a note of the budget's is about a cut in this field. A note ends with the path of what was cut.
fn is_about(note: &Value, field: &str) -> bool {
    let Some(note) = note.as_str() else { return false };
    let place = format!(" of {field}");
    note.ends_with(&place) || note.contains(&format!("{place}.")) || note.contains(&format!("{place}["))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Budget, tool_result};

    #[test]
    fn of_two_fields_that_do_not_fit_together_the_whole_one_is_shown() {
        let numbers = json!(Vec::from_iter(0..200));
        for (text, wanted) in [
            (format!("{numbers:#}"), json!({"data": {"items": numbers}})),
            ("x".repeat(600), json!({"text": "x".repeat(600)})),
        ] {
            let output = tool_result(json!({"text": text, "data": {"items": numbers}}));
            let output = output.with_repetition("text", "data").finish(Budget::default().chars(1_200));
            assert!(output.value["omitted"].is_array(), "{output:?}");
            assert_eq!(output.without_repetition().value, wanted);
        }
    }
}

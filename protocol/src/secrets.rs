//! Masks the values of known secrets. Text that merely looks secret is left alone.

use std::fmt;

use serde_json::Value;

/// A shorter value would match ordinary text.
const MIN_LENGTH: usize = 6;

/// Secret values that must not appear in a result.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret inside another leaves nothing of the outer one.
    values_and_masks: Vec<(String, String)>,
}

impl Secrets {
    /// Adds a value, to be shown as `[masked NAME]`. One under six characters is ignored.
    pub fn add(&mut self, name: &str, value: &str) {
        if value.chars().count() >= MIN_LENGTH && self.values_and_masks.iter().all(|(known, _)| known != value) {
            self.values_and_masks.push((value.to_owned(), format!("[masked {name}]")));
            self.values_and_masks.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        }
    }

    /// Masks every secret in a text.
    pub fn mask_text(&self, text: &mut String) {
        for (value, mask) in &self.values_and_masks {
            if text.contains(value.as_str()) {
                *text = text.replace(value.as_str(), mask);
            }
        }
    }

    /// Masks every secret in the strings of a JSON value.
    pub fn mask(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// The first mask that `text` holds. Writing such text to a file would overwrite the real value.
    pub fn mask_in(&self, text: &str) -> Option<&str> {
        self.values_and_masks.iter().map(|(_, mask)| mask.as_str()).find(|mask| text.contains(mask))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.values_and_masks.iter().map(|(_, mask)| mask)).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_held_values_are_masked() {
        let mut secrets = Secrets::default();
        secrets.add("INNER", "made-up");
        secrets.add("OUTER", "a-made-up-key");
        secrets.add("SHORT", "1");
        let mut value = json!({"lines": ["x a-made-up-key", "TOKEN=1 made-up"]});
        secrets.mask(&mut value);
        assert_eq!(value, json!({"lines": ["x [masked OUTER]", "TOKEN=1 [masked INNER]"]}));
        assert_eq!(secrets.mask_in("key = [masked OUTER]"), Some("[masked OUTER]"));
        assert!(!format!("{secrets:?}").contains("made-up"));
    }
}

//! Small helpers for text.

use std::borrow::Cow;

/// At most `limit` characters, with an ellipsis after them if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// One short line that cannot move a terminal's cursor.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let clipped = clip(text.trim(), limit);
    let words = clipped.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// The prefix, an underscore and 12 random hex digits.
pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
}

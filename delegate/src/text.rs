//! Small helpers for text.

use std::borrow::Cow;

use toolyard_registry::CallContext;

const PROGRESS_CHARS: usize = 240;

/// Keeps at most `limit` characters of a text, with an ellipsis after them if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Shortens a text to one line that cannot move a terminal's cursor.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let clipped = clip(text.trim(), limit);
    let words = clipped.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Makes an id of the prefix, an underscore and 12 random hex digits.
pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
}

/// Shortens a text like [`one_line`], but masks the host's secrets first, so that the cut leaves no part of one.
pub(crate) fn masked_line(context: &CallContext, text: &str, limit: usize) -> String {
    one_line(&context.host().secrets().masked(text), limit)
}

/// Tells the context's progress listener about a step, in one short line with no secret in it.
pub(crate) fn report_progress(context: &CallContext, text: &str) {
    context.report_progress(&masked_line(context, text, PROGRESS_CHARS));
}

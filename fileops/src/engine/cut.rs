//! Cuts long lines, and masks secrets before a text is cut into lines or pages.

use std::borrow::Cow;
use std::sync::Arc;

use toolyard_protocol::{MaskingStream, Secrets};

/// Follows what is shown of a line that was too long.
pub(crate) const CUT_MARK: &str = "… [line truncated]";

/// Returns at most this many characters from the start of a text.
pub(crate) fn first_chars(text: &str, count: usize) -> &str {
    if text.len() <= count {
        return text;
    }
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

pub(super) fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Masks the secrets in a file's text. A secret of several lines leaves empty lines behind, so that every other line
/// keeps its number.
pub(super) fn mask_keeping_lines<'a>(secrets: &Arc<Secrets>, text: &'a str) -> Cow<'a, str> {
    let masked = secrets.masked(text);
    if matches!(masked, Cow::Borrowed(_)) || count_newlines(&masked) == count_newlines(text) {
        return masked;
    }
    let mut stream = MaskingStream::new(Arc::clone(secrets));
    let mut output = String::with_capacity(text.len());
    let mut newlines_owed = 0;
    for line in text.split_inclusive('\n') {
        let passed = stream.push(line);
        newlines_owed += count_newlines(line);
        newlines_owed = newlines_owed.saturating_sub(count_newlines(&passed));
        output.push_str(&passed);
        if stream.held_back().is_empty() {
            output.push_str(&"\n".repeat(newlines_owed));
            newlines_owed = 0;
        }
    }
    Cow::Owned(output + &stream.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_of_several_lines_leaves_the_line_numbers_alone() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "made\nup\nkey");
        let masked = mask_keeping_lines(&Arc::new(secrets), "a = made\nup\nkey;\nmade\nb\n");
        assert_eq!(masked, "a = [masked KEY];\n\n\nmade\nb\n");
    }
}

//! A regular expression for the text of files, and what it needs from a search.

use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

use super::error::SearchError;

/// The ways to write a line break in a pattern.
const NEWLINES: [&str; 4] = ["\n", r"\n", r"\x0a", r"\x0A"];
const CARRIAGE_RETURNS: [&str; 4] = ["\r", r"\r", r"\x0d", r"\x0D"];
/// The ways to ask for any character at all, line breaks included.
const ANY_CHARACTER: [&str; 7] = ["(?s", "(?is", "(?ms", r"[\s\S]", r"[\S\s]", r"[\w\W]", r"[\d\D]"];

#[derive(Clone)]
pub(super) struct Pattern {
    pub(super) text: String,
    /// Whether a match may go on past the end of a line.
    pub(super) spans_lines: bool,
}

impl Pattern {
    /// A pattern spans lines if it asks for a line break. That break then stands for CRLF too.
    pub(super) fn new(typed: &str) -> Self {
        let mut pattern = Self { text: String::new(), spans_lines: false };
        // For each character class that is open, whether it is negated.
        let mut classes: Vec<bool> = Vec::new();
        let mut rest = typed;
        while !rest.is_empty() {
            let newline = NEWLINES.into_iter().find(|newline| rest.starts_with(newline));
            let (token, after) = rest.split_at(newline.map_or_else(|| token_length(rest), str::len));
            rest = after;
            match token {
                "[" => classes.push(rest.starts_with('^')),
                "]" => _ = classes.pop(),
                _ => {}
            }
            pattern.spans_lines |= newline.is_some() && !classes.contains(&true);
            let allows_crlf = newline.is_some() && classes.is_empty() && !typed.contains("(?x");
            pattern.text.push_str(if allows_crlf { r"(?:\r?\n)" } else { token });
        }
        // In the verbose syntax, a real newline is only spacing.
        pattern.spans_lines &= !typed.contains("(?x") || typed.contains(r"\n");
        pattern
    }

    /// The same pattern, with matches that may span lines.
    pub(super) fn spanning_lines(&self) -> Self {
        Self { text: self.text.clone(), spans_lines: true }
    }

    pub(super) fn ignoring_case(&self) -> Self {
        Self { text: format!("(?i){}", self.text), spans_lines: self.spans_lines }
    }

    /// Whether the pattern has a wildcard that is written so as to take line breaks too.
    pub(super) fn asks_for_any_character(&self) -> bool {
        self.has_any(&ANY_CHARACTER)
    }

    /// Whether the pattern has a class that a line break belongs to.
    pub(super) fn could_match_line_break(&self) -> bool {
        self.has_any(&[r"\s", r"\W", "[^"])
    }

    /// Whether `$` also matches before CRLF. It does unless the pattern is about the CR itself.
    pub(super) fn allows_crlf(&self) -> bool {
        let typed = Self { text: self.text.replace(r"(?:\r?\n)", ""), spans_lines: false };
        !typed.has_any(&CARRIAGE_RETURNS)
    }

    /// Whether the pattern is about a file's bytes, which decoding would change.
    pub(super) fn is_about_bytes(&self) -> bool {
        (!self.allows_crlf() && !self.spans_lines) || self.text.contains("(?-u")
    }

    /// Whether the pattern names a character beyond ASCII, which another encoding stores as other bytes.
    pub(super) fn names_other_characters(&self) -> bool {
        !self.text.is_ascii() || self.has_any(&[r"\p", r"\P", r"\x", r"\u", r"\U", "[:^ascii:]", "[:ascii:]"])
    }

    /// Whether it matters to the pattern where lines start and end.
    pub(super) fn minds_line_ends(&self) -> bool {
        self.spans_lines || self.text.contains(['^', '$'])
    }

    /// Whether the pattern means anything but its own text.
    pub(super) fn has_special_characters(&self) -> bool {
        self.text.contains(['\\', '.', '*', '+', '?', '(', ')', '[', '{', '|', '^', '$'])
    }

    /// Whether the pattern has one of these pieces. An escaped backslash starts none.
    fn has_any(&self, pieces: &[&str]) -> bool {
        let text = self.text.replace(r"\\", "");
        pieces.iter().any(|piece| text.contains(piece))
    }

    /// Compiles the pattern as ripgrep does.
    pub(super) fn matcher(&self) -> Result<RegexMatcher, SearchError> {
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).line_terminator(Some(b'\n'));
        if self.allows_crlf() {
            builder.crlf(true);
        }
        if self.spans_lines {
            builder.line_terminator(None);
        }
        Ok(builder.build(&self.text)?)
    }

    pub(super) fn line_terminator(&self) -> LineTerminator {
        if self.allows_crlf() { LineTerminator::crlf() } else { LineTerminator::byte(b'\n') }
    }
}

/// The length of the character, or of the backslash and its character, that a pattern starts with.
fn token_length(pattern: &str) -> usize {
    let characters = if pattern.starts_with('\\') { 2 } else { 1 };
    pattern.chars().take(characters).map(char::len_utf8).sum()
}

//! The settings of the file tools.

/// How much `read_file` returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The most lines in a page: `tool_output.max_lines`.
    pub max_lines: usize,
    /// The most characters of one line: `tool_output.max_line_length`.
    pub max_line_length: usize,
    /// The most characters in a page: `file_read_max_chars`.
    pub max_chars: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_lines: 2_000, max_line_length: 2_000, max_chars: 100_000 }
    }
}

impl Settings {
    /// Returns the most estimated tokens in a page that is shown as plain text.
    pub(super) fn max_tokens(&self) -> usize {
        toolyard_protocol::page_tokens(self.max_chars, Self::default().max_chars)
    }
}

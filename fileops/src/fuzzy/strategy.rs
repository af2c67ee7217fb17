//! The names of the nine ways to match.

use serde::Serialize;

/// The ways to match, in the order they are tried. Each also forgives what those before it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// The text is there as typed. LF stands for CRLF too.
    Exact,
    /// The ends of lines differ.
    LineTrimmed,
    /// Spacing inside lines differs, or blank lines inside the block are missing or extra.
    WhitespaceNormalized,
    /// The indentation differs, but not the nesting.
    IndentationFlexible,
    /// Both strings came escaped, fenced, or with line numbers.
    EscapeNormalized,
    /// The old text has stray space or blank lines at its outer edges.
    TrimmedBoundary,
    /// Quotes, dashes, ellipses, special spaces or composed accents differ.
    UnicodeNormalized,
    /// One word is misspelt in an inner line of a block of five or more.
    BlockAnchor,
    /// One word is misspelt in the first or last line of a block of five or more.
    ContextAware,
}

impl Strategy {
    /// Whether a place that this strategy found is indented as the model typed it.
    pub(crate) fn keeps_indentation(self) -> bool {
        self <= Self::WhitespaceNormalized
    }
}

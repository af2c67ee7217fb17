//! Why an edit was not made, and the lines that help to make it next time.

use std::ops::Range;

use super::excerpt::{Excerpt, Matches};
use super::source::{Source, TooRepetitive};

/// Why an edit was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// There is nothing to look for.
    #[error("the text to replace is empty. Quote the lines to change, or write the whole file")]
    Empty,
    /// The old and the new text are the same.
    #[error("the old and the new text are the same")]
    Unchanged,
    /// No strategy found the old text.
    #[error("the text to replace is not in the file. Copy it from the file as it is now")]
    NotFound,
    /// The old text fits this many places.
    #[error("the text to replace fits {0} places. Add neighbouring lines that tell them apart")]
    Ambiguous(usize),
    /// The new text is already there.
    #[error("the file already holds the new text, so the edit may have been made. Check the quoted lines")]
    AlreadyApplied,
    /// The lines are there, but nested otherwise, or a new line's depth cannot be told.
    #[error("the lines are there, but their indentation does not fit the file's. Indent them as the file does")]
    Nesting,
    /// New lines go where the file has blank lines that the old text lacks.
    #[error("the file has blank lines where the new lines go. Include them, to show which side is meant")]
    BlankLines,
    /// An inexact match covers part of a line, and the edit would move the rest of it.
    #[error("the text to replace covers only part of a line, and not exactly. Quote whole lines")]
    PartOfLine,
    /// The strings arrived escaped, and a backslash in the new one can be read two ways.
    #[error("the text arrived escaped, and a backslash in the new text can be read two ways. Send it unescaped")]
    UnclearEscapes,
    /// The file has too many lookalikes to check in linear time.
    #[error(
        "the file has too many places that resemble the text to replace. Quote it exactly, with a line that is unique"
    )]
    TooRepetitive,
    /// The replacements would add more than 64 MiB.
    #[error("the replacements would add more than 64 MiB")]
    TooLarge,
    /// The new text starts its lines with numbers, as a listing of the file does.
    #[error("the new text starts its lines with line numbers, which are no part of the file. Leave them out")]
    LineNumbers,
    /// The file is a table with tabs between its cells, and the cells of a new row cannot be told.
    #[error("the file has tabs between its cells, and the text has other spacing. Type every tab of each row")]
    Columns,
}

/// An edit that was not made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Refusal {
    /// Why not.
    pub reason: Reason,
    /// The places that matched, or else the closest lines, if any come close.
    pub excerpts: Vec<Excerpt>,
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { reason, excerpts: Vec::new() }
    }
}

impl From<TooRepetitive> for Refusal {
    fn from(_: TooRepetitive) -> Self {
        Reason::TooRepetitive.into()
    }
}

impl Refusal {
    /// A refusal that quotes the lines it is about.
    pub(crate) fn at(reason: Reason, source: &Source, lines: Range<usize>) -> Self {
        Self { reason, excerpts: vec![Excerpt::of(source, lines)] }
    }

    /// A refusal that quotes the several places that fit.
    pub(crate) fn ambiguous(source: &Source, matches: &Matches) -> Self {
        Self { reason: Reason::Ambiguous(matches.count), excerpts: matches.excerpts(source) }
    }
}

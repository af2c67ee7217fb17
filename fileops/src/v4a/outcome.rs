//! What comes of applying hunks to a text.

use std::fmt;

use crate::fuzzy::source::TooRepetitive;
use crate::fuzzy::{Excerpt, Refusal, Strategy};

/// A text with hunks applied.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The whole text afterwards.
    pub text: String,
    /// The latest strategy that any hunk needed.
    pub strategy: Strategy,
    /// The lines in which a misspelt word was forgiven.
    pub forgiven: Vec<Excerpt>,
    /// What the patch's author should check.
    pub warnings: Vec<Warning>,
}

/// A doubt about a hunk that was applied. Its `Display` is a clause for the patch's author.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A hint is not in the file, so the hunk was placed by its own lines.
    #[non_exhaustive]
    UnknownHint {
        /// Which hunk, from 1.
        hunk: usize,
        /// The line at which its place starts, from 1, in the text as it was given.
        line: usize,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self::UnknownHint { hunk, line } = self;
        write!(
            formatter,
            "the @@ hint of hunk {hunk} names no line of the file, so the hunk went where its own lines are, at line \
             {line}; check that this was the place"
        )
    }
}

/// A hunk that could not be applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("hunk {hunk}: {failure}")]
#[non_exhaustive]
pub struct HunkError {
    /// Which one, from 1.
    pub hunk: usize,
    /// Why not.
    pub failure: HunkFailure,
    /// The later hunks that could not be applied either, so that one retry can mend them all.
    pub later: Vec<HunkError>,
}

/// Why a hunk could not be applied. Line numbers are those of the text as it was given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HunkFailure {
    /// The chain refused it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The hunk needs its hint, which is not in the file.
    #[error("its @@ hint does not name a line of the file. Copy the hint from the file, or add lines of context")]
    HintNotFound,
    /// Its lines are in the file, but not where its hint, the context before it or `*** End of File` says.
    #[error(
        "its lines are in the file, but not where its @@ hint, the hunk of context before it or its End of File marker \
         says. Correct that, or leave it out"
    )]
    Elsewhere(Vec<Excerpt>),
    /// The hunk only adds, and has nothing but a line number to say where.
    #[error("a line number alone does not place new lines. Add the line above them as context")]
    OnlyNumbered,
    /// The hunk only adds, below a line that opens a block, but its lines are not indented as part of that block.
    #[error(
        "its new lines would come between the line that it names and that line's indented block. Add the line above \
         them as context"
    )]
    SplitsBlock,
    /// Too many hunks build on each other's new lines, or have lookalikes all over a large text.
    #[error("there are too many hunks for a file of this size. Send them in several patches")]
    TooMany,
}

impl From<TooRepetitive> for HunkFailure {
    fn from(cause: TooRepetitive) -> Self {
        Self::Refused(cause.into())
    }
}

impl HunkFailure {
    /// The places that matched, or else the closest lines.
    pub fn excerpts(&self) -> &[Excerpt] {
        match self {
            Self::Refused(Refusal { excerpts, .. }) | Self::Elsewhere(excerpts) => excerpts,
            Self::HintNotFound | Self::OnlyNumbered | Self::SplitsBlock | Self::TooMany => &[],
        }
    }
}

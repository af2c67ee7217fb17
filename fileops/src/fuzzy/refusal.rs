//! Why an edit was not made, and the lines that help to make it next time.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;

use super::source::{Source, TooRepetitive};
use super::tokens::key;

const MAX_PLACES: usize = 200;
/// Past this many places, each shows only its first line.
const MAX_FULL_PLACES: usize = 20;
const MAX_EXCERPT_LINES: usize = 60;
const MAX_EXCERPT_LINE_BYTES: usize = 1_000;
const TRIGRAM_SLOTS: usize = 1 << 16;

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
    #[error("the file already holds the new text, so the edit seems to have been made")]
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
}

/// Lines of the file, verbatim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// The number of the first line, from 1.
    pub line: usize,
    /// The lines, each as `number|text`.
    pub text: String,
}

impl Excerpt {
    pub(crate) fn of(source: &Source, lines: Range<usize>) -> Self {
        let numbered = |line: usize| {
            let text = source.line(line);
            let shown = &text[..text.floor_char_boundary(MAX_EXCERPT_LINE_BYTES)];
            format!("{}|{shown}{}", line + 1, if shown.len() < text.len() { " [line truncated]" } else { "" })
        };
        Self { line: lines.start + 1, text: lines.take(MAX_EXCERPT_LINES).map(numbered).collect::<Vec<_>>().join("\n") }
    }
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
    pub(crate) fn at(reason: Reason, source: &Source, lines: Range<usize>) -> Self {
        Self { reason, excerpts: vec![Excerpt::of(source, lines)] }
    }

    pub(crate) fn ambiguous(source: &Source, places: impl ExactSizeIterator<Item = Range<usize>>) -> Self {
        let count = places.len();
        let shown = |lines: Range<usize>| match count {
            ..=MAX_FULL_PLACES => lines.start.saturating_sub(1)..source.len().min(lines.end + 1),
            _ => lines.start..source.len().min(lines.start + 1),
        };
        let excerpt = |lines: Range<usize>| Excerpt { line: lines.start + 1, ..Excerpt::of(source, shown(lines)) };
        Self { reason: Reason::Ambiguous(count), excerpts: places.take(MAX_PLACES).map(excerpt).collect() }
    }

    /// A miss, with the lines that most resemble the old ones. Resemblance only ever chooses what to show.
    pub(crate) fn not_found(source: &Source, old: &[&str]) -> Self {
        let keys: Vec<Vec<u8>> = old.iter().map(|line| key(line)).filter(|key| !key.is_empty()).collect();
        let scores = resemblance(source, &keys);
        let size = keys.len().clamp(1, scores.len().max(1));
        let (mut sum, mut best) = (0, (0, 0));
        for (rank, score) in scores.iter().enumerate() {
            sum = sum + score - rank.checked_sub(size).map_or(0, |gone| scores[gone]);
            if rank + 1 >= size && sum > best.0 {
                best = (sum, rank);
            }
        }
        match best {
            (0, _) => Reason::NotFound.into(),
            (_, last) => {
                let lines = source.filled[last + 1 - size].saturating_sub(1)..source.len().min(source.filled[last] + 2);
                Self::at(Reason::NotFound, source, lines)
            }
        }
    }
}

/// Scores each filled line by the runs of three bytes that it shares with the old lines.
fn resemblance(source: &Source, keys: &[Vec<u8>]) -> Vec<usize> {
    let slot = |run: &[u8]| (u32::from_le_bytes([run[0], run[1], run[2], 0]).wrapping_mul(0x9e37_79b1) >> 16) as usize;
    let mut known = vec![false; TRIGRAM_SLOTS];
    keys.iter().flat_map(|key| key.windows(3)).for_each(|run| known[slot(run)] = true);
    let whole: HashSet<&[u8]> = keys.iter().map(Vec::as_slice).collect();
    let longest = keys.iter().map(Vec::len).max().unwrap_or(0);
    let score = |(_, key): (usize, &[u8])| {
        let shared = key.windows(3).filter(|run| known[slot(run)]).count();
        let equal = shared == key.len().saturating_sub(2) && whole.contains(key);
        16 * shared.min(longest) * shared / key.len() + if equal { 16 * key.len() } else { 0 }
    };
    source.keyed_lines().map(score).collect()
}

//! Where the old lines of an edit lie in the file.

use std::ops::Range;

use super::change::Change;
use super::excerpt::Excerpt;
use super::source::Source;
use super::strategy::Strategy;
use super::tokens::{is_blank, respaces_string};

/// The part of the file that the old text stands for.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    /// The first strategy that accepts the place.
    pub(crate) strategy: Strategy,
    /// The file's line for each old line that is not blank.
    pub(super) filled: Vec<usize>,
    /// All the file's lines that the old text covers.
    pub(crate) lines: Range<usize>,
    /// How many bytes of the first line come before the match.
    pub(super) prefix: usize,
    /// How many bytes of the last line come after the match.
    pub(super) suffix: usize,
    /// The line in which a misspelt word was forgiven.
    pub(super) forgiven: Option<usize>,
}

impl Place {
    /// The whole lines from the filled line with this rank on. `old` holds the indexes of the filled old lines.
    /// Blank lines at the edges of the old text are covered as far as the file has them.
    pub(super) fn at_rank(source: &Source, change: &Change, old: &[usize], rank: usize) -> Self {
        let filled = source.filled[rank..rank + old.len()].to_vec();
        let blanks_before = old[0];
        let blanks_after = change.old.len() - 1 - old[old.len() - 1];
        let earliest = if rank == 0 { 0 } else { source.filled[rank - 1] + 1 };
        let latest = source.filled.get(rank + old.len()).copied().unwrap_or(source.len());
        let start = filled[0].saturating_sub(blanks_before).max(earliest);
        let end = (filled[old.len() - 1] + 1 + blanks_after).min(latest);
        Self { filled, ..Self::of_lines(start..end) }
    }

    /// A place that holds no filled line.
    pub(crate) fn of_lines(lines: Range<usize>) -> Self {
        Self { strategy: Strategy::Exact, filled: Vec::new(), lines, prefix: 0, suffix: 0, forgiven: None }
    }

    /// The lines from the first filled one to the last, or all of them if none is filled.
    pub(crate) fn lines_without_blank_edges(&self) -> Range<usize> {
        match (self.filled.first(), self.filled.last()) {
            (Some(first), Some(last)) => *first..last + 1,
            _ => self.lines.clone(),
        }
    }

    /// The part of a line that lies inside the place.
    pub(super) fn text<'a>(&self, source: &Source<'a>, line: usize) -> &'a str {
        let text = source.line(line);
        let prefix = if line == self.lines.start { self.prefix } else { 0 };
        let suffix = if line + 1 == self.lines.end { self.suffix } else { 0 };
        &text[prefix..text.len() - suffix]
    }

    /// The bytes of the place. They include the last line's ending, unless the place ends inside that line.
    pub(super) fn bytes(&self, source: &Source) -> Range<usize> {
        let start = source.start(self.lines.start) + self.prefix;
        if self.suffix == 0 {
            return start..source.start(self.lines.end);
        }
        let last = self.lines.end - 1;
        start..source.start(last) + source.line(last).len() - self.suffix
    }

    /// Gives up the leading blank lines that start before an offset. Fails if filled text starts before it too.
    pub(super) fn starting_from(self, source: &Source, offset: usize) -> Option<Self> {
        let mut leading_lines = self.lines.start..=*self.filled.first()?;
        let start = leading_lines.find(|line| source.start(*line) + self.prefix >= offset)?;
        Some(Self { lines: start..self.lines.end, ..self })
    }

    pub(crate) fn forgiven_line(&self, source: &Source) -> Option<Excerpt> {
        self.forgiven.map(|line| Excerpt::of(source, line..line + 1))
    }

    pub(super) fn is_whole_lines(&self) -> bool {
        self.prefix == 0 && self.suffix == 0
    }

    /// Whether a line that is changed or deleted has other spaces inside quotes than the file's, and so another value.
    pub(super) fn changes_another_string(&self, source: &Source, change: &Change) -> bool {
        let old_rows = change.rows.iter().filter_map(|row| Some((*row, change.old[row.old()?])));
        let filled_rows = old_rows.filter(|(_, typed)| !is_blank(typed));
        filled_rows
            .zip(&self.filled)
            .any(|((row, typed), line)| !change.leaves_alone(row) && respaces_string(typed, self.text(source, *line)))
    }

    /// Whether the text beside a match inside a line stays on that line. For that, the edit must keep the line outermost.
    pub(super) fn keeps_cut_lines(&self, change: &Change) -> bool {
        let deletes_fragment = change.old.len() == 1 && change.new.is_empty();
        let keeps_start = self.prefix == 0 || change.rows.first().is_some_and(|row| row.is_pair());
        let keeps_end = self.suffix == 0 || change.rows.last().is_some_and(|row| row.is_pair());
        deletes_fragment || (keeps_start && keeps_end)
    }
}

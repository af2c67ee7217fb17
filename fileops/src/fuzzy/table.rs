//! Rows of a file with tabs between its cells. There a tab is data, and neither indentation nor spacing.

use super::merge::{Typography, merge};
use super::source::Source;
use super::tokens::compare;

/// How many filled lines around a place are read to tell whether it lies in a table.
const SAMPLE_LINES: usize = 20;

/// A table that an edit's place lies in.
pub(super) struct Table {
    /// The number of cells in a row.
    columns: usize,
}

impl Table {
    /// The table that has a row at this line. Nearly all lines around it must have the same number of tabs.
    pub(super) fn around(source: &Source, line: usize) -> Option<Self> {
        let row = source.line(line);
        let columns = cells(row);
        if columns == 1 || is_code(row) {
            return None;
        }
        let first_rank = source.rank_from(line).saturating_sub(SAMPLE_LINES / 2);
        let sample: Vec<&str> =
            source.filled[first_rank..].iter().take(SAMPLE_LINES).map(|line| source.line(*line)).collect();
        let is_row = |line: &&&str| cells(line) == columns && !is_code(line);
        let rows = sample.iter().filter(is_row).count();
        let indented = sample.iter().filter(|line| line.starts_with('\t')).count();
        let has_inner_tab = sample.iter().any(|line| line.trim_start().contains('\t'));
        let is_table = has_inner_tab && 5 * rows >= 4 * sample.len() && 2 * indented <= sample.len();
        is_table.then_some(Self { columns })
    }

    /// The text for an added row, unless it was typed with spaces and its cells cannot be told.
    /// `old` is the edit's old lines, which show whether the model types tabs.
    pub(super) fn added(&self, new: &str, old: &[&str]) -> Option<String> {
        if new.contains('\t') || old.iter().any(|line| line.contains('\t')) {
            return Some(new.to_owned());
        }
        let at_wide_gaps: Vec<&str> = new.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        let at_every_gap: Vec<&str> = new.split_whitespace().collect();
        let row = [at_wide_gaps, at_every_gap].into_iter().find(|cells| cells.len() == self.columns)?;
        Some(row.join("\t"))
    }

    /// The text for an edited row, unless it cannot be told which cell each new value belongs in.
    pub(super) fn edited(&self, old: &str, new: &str, found: &str) -> Option<String> {
        if old == new {
            return Some(found.to_owned());
        }
        if !old.contains('\t') && !new.contains('\t') {
            let words = |text: &str| text.split_whitespace().count();
            if words(old) != words(new) || words(old) != words(found) {
                return self.added(new, &[]).filter(|_| cells(found) == self.columns);
            }
            // Each word stands where an old one did, so it goes into that one's cell.
            return Some(replace_words(found, old, new));
        }
        if cells(new) != cells(old) {
            // The model has seen every column, or its new row has them all.
            return (cells(old) == cells(found) || cells(new) == cells(found)).then(|| new.to_owned());
        }
        // Empty cells at the end of a row are invisible, so the model may have left them out.
        if cells(old.trim_end()) != cells(found.trim_end()) {
            return None;
        }
        let mut row: Vec<String> = found.split('\t').map(str::to_owned).collect();
        for (column, (old, new)) in old.split('\t').zip(new.split('\t')).enumerate() {
            if old != new {
                let cell = row.get_mut(column)?;
                *cell = if old.trim() == cell.trim() { new.to_owned() } else { merge_cell(old, new, cell)? };
            }
        }
        Some(row.join("\t"))
    }
}

/// Whether a line is a directive, a comment or indented code, all of which are often aligned with tabs.
fn is_code(line: &str) -> bool {
    line.starts_with(['#', '/']) || line.starts_with("  ")
}

fn cells(row: &str) -> usize {
    row.matches('\t').count() + 1
}

/// Makes the change from `old` to `new` in a cell, if the model had its tabs in the right places.
fn merge_cell(old: &str, new: &str, found: &str) -> Option<String> {
    let is_same_cell = compare(old, found).is_some();
    is_same_cell.then(|| merge(old, new, found, &Typography::default()))
}

/// Puts the words of `new` in the places of those of `old`, and keeps all the spacing of `found`.
fn replace_words(found: &str, old: &str, new: &str) -> String {
    let mut changes = old.split_whitespace().zip(new.split_whitespace());
    let mut row = String::new();
    for piece in found.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        let change = if word.is_empty() { None } else { changes.next() };
        match change {
            Some((old, new)) if old != new => row.push_str(new),
            _ => row.push_str(word),
        }
        row.push_str(&piece[word.len()..]);
    }
    row
}

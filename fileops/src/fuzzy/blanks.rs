//! Matches the blank lines that the model typed with those that the file has.
//!
//! Filled lines match one to one, so the work is in each *gap* between two of them. A gap of the file may have more
//! blank lines than the model typed, or fewer.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::change::{Change, Row};
use super::place::Place;
use super::source::Source;
use super::tokens::is_blank;

/// Which of the file's lines each old line stands for.
pub(super) struct Layout {
    /// The file's line for each old line. Only a blank one can lack a partner.
    pub(super) file_lines: Vec<Option<usize>>,
    /// Blank lines of the file that the model left out and that stay, by the row they come before.
    pub(super) unseen: HashMap<usize, Range<usize>>,
    /// The rows of blank context that the file lacks, but that set off added lines and so are written.
    pub(super) supplied: HashSet<usize>,
}

/// The rows between two filled old lines, or between one and an edge of the block, and the file's blank lines there.
struct Gap {
    rows: Range<usize>,
    lines: Range<usize>,
}

impl Layout {
    /// Fails if it would be a guess on which side of the file's blank lines the new lines go.
    pub(super) fn new(source: &Source, change: &Change, place: &Place) -> Option<Self> {
        let mut layout =
            Self { file_lines: vec![None; change.old.len()], unseen: HashMap::new(), supplied: HashSet::new() };
        let mut filled_lines = place.filled.iter().copied();
        let mut first_row = 0;
        let mut first_line = place.lines.start;
        for (index, row) in change.rows.iter().enumerate() {
            let Some(old) = row.old().filter(|old| !is_blank(change.old[*old])) else { continue };
            let line = filled_lines.next()?;
            layout.file_lines[old] = Some(line);
            layout.fill_gap(change, Gap { rows: first_row..index, lines: first_line..line })?;
            first_row = index + 1;
            first_line = line + 1;
        }
        layout.fill_gap(change, Gap { rows: first_row..change.rows.len(), lines: first_line..place.lines.end })?;
        if place.lines.end == source.len() {
            // An editor shows one more, empty line after the final newline. It sets nothing off.
            let last_added = change.rows.iter().rposition(|row| row.is_insert());
            layout.supplied.retain(|index| *index < first_row || Some(*index) < last_added);
        }
        Some(layout)
    }

    /// Shares the file's blank lines among the gap's rows. If there are too few, the rows that stay get them.
    fn fill_gap(&mut self, change: &Change, mut gap: Gap) -> Option<()> {
        let rows = &change.rows[gap.rows.clone()];
        let typed_blanks = rows.iter().filter(|row| !row.is_insert()).count();
        let has_enough = gap.lines.len() >= typed_blanks;
        for index in gap.rows.clone() {
            let row = change.rows[index];
            let Some(old) = row.old().filter(|_| has_enough || row.is_pair()) else { continue };
            self.file_lines[old] = gap.lines.next();
            if self.file_lines[old].is_none() && sets_off_added_lines(change, &gap.rows, index) {
                self.supplied.insert(index);
            }
        }
        // A model that deletes a blank line has said how many it wants there.
        if gap.lines.is_empty() || rows.iter().any(|row| row.is_delete()) {
            return Some(());
        }
        self.keep_unseen(change, gap)
    }

    /// Finds a row for the blank lines of the file that are left over.
    fn keep_unseen(&mut self, change: &Change, mut gap: Gap) -> Option<()> {
        let before = *change.rows.get(gap.rows.start.checked_sub(1)?)?;
        let after = *change.rows.get(gap.rows.end)?;
        let is_added_blank =
            |index: &usize| matches!(change.rows[*index], Row::Insert { new } if is_blank(change.new[new]));
        let adds_lines = gap.rows.clone().any(|index| change.rows[index].is_insert());
        let adds_blanks = gap.rows.clone().any(|index| is_added_blank(&index));
        let has_blank_ends = adds_blanks && is_added_blank(&gap.rows.start) && is_added_blank(&(gap.rows.end - 1));
        let last_typed_blank = gap.rows.clone().rfind(|index| change.rows[*index].is_pair());
        let row = match (last_typed_blank, change.leaves_alone(before), change.leaves_alone(after)) {
            (Some(index), ..) => index + 1,
            // Added lines with a blank one at each end come out the same on either side.
            (None, true, true) if has_blank_ends => gap.rows.start,
            // Between two lines of context, added lines could go on either side.
            (None, true, true) if adds_lines => return None,
            (None, true, _) => gap.rows.start,
            (None, false, true) => gap.rows.end,
            // Both neighbours are rewritten. If both go, or the new text has blank lines of its own, it is complete.
            (None, false, false) if adds_blanks || (before.is_delete() && after.is_delete()) => return Some(()),
            (None, false, false) if adds_lines => return None,
            (None, false, false) => gap.rows.end,
        };
        // Blank lines that the model adds right there are the ones that it did not see, and are not written twice.
        let added_after = (row..gap.rows.end).take_while(is_added_blank).count();
        let added_before = (gap.rows.start..row).rev().take_while(is_added_blank).count();
        gap.lines.start = gap.lines.end.min(gap.lines.start + added_before + added_after);
        // Nor are the blank lines on both sides of a deleted line.
        if !(before.is_delete() && self.has_unseen_before_deleted_rows(change, row)) {
            self.unseen.insert(row, gap.lines);
        }
        Some(())
    }

    /// Whether unseen blank lines are kept just above the deleted rows that end at this one.
    fn has_unseen_before_deleted_rows(&self, change: &Change, row: usize) -> bool {
        let mut deleted = (0..row).rev().take_while(|index| change.rows[*index].is_delete());
        deleted.any(|index| self.unseen.get(&index).is_some_and(|lines| !lines.is_empty()))
    }
}

/// Whether a row of blank context, which the file lacks, is needed to set off lines that the edit adds in its gap.
fn sets_off_added_lines(change: &Change, gap: &Range<usize>, index: usize) -> bool {
    let adds_in = |rows: Range<usize>| change.rows[rows].iter().any(|row| row.is_insert());
    let adds_before = adds_in(gap.start..index);
    let adds_after = adds_in(index + 1..gap.end);
    // At an edge of a replacement, blank lines further out than everything added are stray newlines.
    let is_stray_at_start = gap.start == 0 && !adds_before;
    let is_stray_at_end = gap.end == change.rows.len() && !adds_after;
    (adds_before || adds_after) && (change.is_hunk || !(is_stray_at_start || is_stray_at_end))
}

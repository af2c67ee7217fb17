//! What was found in one file.

use super::findings::Line;
use super::odd::shows_odd_file;
use super::snippet::{Clipper, Window};

/// The most that the results held for one page may take.
pub(super) const MAX_KEPT_BYTES: usize = 32 << 20;
/// What a kept line or path takes beside its text.
pub(super) const OVERHEAD_BYTES: usize = 64;

/// How much of one file can matter to the page.
#[derive(Clone, Copy, Default)]
pub(super) struct Quota {
    pub(super) matches: usize,
    pub(super) context: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind {
    Match,
    Context,
}

pub(super) struct Row {
    pub(super) line: Line,
    pub(super) kind: LineKind,
}

/// Counts all the matching lines of one file, and keeps those that its quota allows, with their context.
#[derive(Default)]
pub(super) struct Hits {
    quota: Quota,
    pub(super) count: usize,
    pub(super) rows: Vec<Row>,
    /// What the rows take.
    pub(super) bytes: usize,
    /// Whether some line shows that the file is odd.
    pub(super) has_odd_line: bool,
    kept_matches: usize,
    /// The number of the last match that was kept.
    last_kept: Option<u64>,
}

impl Hits {
    pub(super) fn new(quota: Quota) -> Self {
        Self { quota, ..Self::default() }
    }

    /// Adds the next line of the file that matches or is context.
    pub(super) fn push(&mut self, number: u64, kind: LineKind, window: &Window, clipper: &Clipper) {
        self.count += usize::from(kind == LineKind::Match);
        if !self.has_odd_line {
            self.has_odd_line = shows_odd_file(window.bytes, clipper.window_range(window.column).start == 0);
        }
        let has_room = self.kept_matches < self.quota.matches;
        let follows_kept_match = self.last_kept.is_some_and(|last| number <= last + self.quota.context);
        if self.bytes > MAX_KEPT_BYTES || !(has_room || follows_kept_match) {
            return;
        }
        if kind == LineKind::Match && has_room {
            self.kept_matches += 1;
            self.last_kept = Some(number);
        }
        let text = clipper.clip(window);
        self.bytes += text.len() + OVERHEAD_BYTES;
        self.rows.push(Row { line: Line { number, text }, kind });
    }
}

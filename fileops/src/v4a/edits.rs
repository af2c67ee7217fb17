//! The changes that the hunks so far make to a text. They are collected, and written out together.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::{is_blank, key};

/// New text for a range of lines.
pub(super) struct LineEdit {
    pub(super) lines: Range<usize>,
    pub(super) text: String,
}

impl LineEdit {
    /// Leaves out the lines at both ends that do not change, so that neighbouring hunks can share them as context.
    /// At the start, it leaves out no more filled lines than `leading_context`: an added line may equal the next one.
    pub(super) fn narrowed(source: &Source, mut lines: Range<usize>, mut text: &str, leading_context: usize) -> Self {
        let mut context_left = leading_context;
        while !lines.is_empty()
            && (context_left > 0 || source.is_blank(lines.start))
            && let Some(rest) = text.strip_prefix(source.line_with_ending(lines.start))
        {
            context_left -= usize::from(!source.is_blank(lines.start));
            text = rest;
            lines.start += 1;
        }
        while !lines.is_empty()
            && let Some(rest) = text.strip_suffix(source.line_with_ending(lines.end - 1))
            && (rest.is_empty() || rest.ends_with('\n'))
        {
            text = rest;
            lines.end -= 1;
        }
        Self { lines, text: text.to_owned() }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.lines.is_empty() && self.text.is_empty()
    }
}

/// Sorts edits as the file has them. Lines that are added at one point keep the order of their hunks.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    start: usize,
    end: usize,
    order: usize,
}

/// Edits of one text that do not overlap.
#[derive(Default)]
pub(super) struct Edits {
    texts: BTreeMap<Position, String>,
    /// The keys of the lines that they write.
    written: HashSet<Vec<u8>>,
}

/// A text with edits made.
pub(super) struct Revision {
    pub(super) text: String,
    /// For each line, the line before the edits that it is, or in whose place it stands.
    pub(super) origins: Vec<usize>,
    /// The line that the cursor has become.
    pub(super) cursor: usize,
}

impl Edits {
    pub(super) fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Whether an edit changes one of these lines, or adds lines between two of them.
    pub(super) fn disturb(&self, lines: Range<usize>) -> bool {
        let past_the_lines = Position { start: lines.end, end: 0, order: 0 };
        self.texts.range(..past_the_lines).next_back().is_some_and(|(edit, _)| edit.end > lines.start)
    }

    /// Whether an edit writes this line, apart from spacing and typography.
    pub(super) fn write(&self, line: &str) -> bool {
        self.written.contains(&key(line))
    }

    /// Adds an edit. The others must not [disturb](Self::disturb) its lines.
    pub(super) fn add(&mut self, edit: LineEdit) {
        self.written.extend(edit.text.lines().filter(|line| !is_blank(line)).map(key));
        let position = Position { start: edit.lines.start, end: edit.lines.end, order: self.texts.len() };
        self.texts.insert(position, edit.text);
    }

    /// The text with every edit made.
    pub(super) fn text(&self, source: &Source) -> String {
        let mut text = String::with_capacity(source.text.len());
        let mut next_line = 0;
        for (edit, new_text) in &self.texts {
            text.push_str(&source.text[source.start(next_line)..source.start(edit.start)]);
            text.push_str(new_text);
            next_line = edit.end;
        }
        text.push_str(&source.text[source.start(next_line)..]);
        text
    }

    /// The text with every edit made, and where its lines come from.
    pub(super) fn revision(&self, source: &Source, cursor: usize) -> Revision {
        let mut origins = Vec::with_capacity(source.len());
        let mut new_cursor = cursor;
        let mut next_line = 0;
        for (edit, new_text) in &self.texts {
            origins.extend(next_line..edit.start);
            let last_replaced = edit.end.saturating_sub(1).max(edit.start);
            origins.extend((0..source.count_lines(new_text)).map(|offset| last_replaced.min(edit.start + offset)));
            next_line = edit.end;
            if edit.end <= cursor {
                new_cursor = origins.len() + (cursor - edit.end);
            }
        }
        origins.extend(next_line..source.len());
        Revision { text: self.text(source), origins, cursor: new_cursor }
    }
}

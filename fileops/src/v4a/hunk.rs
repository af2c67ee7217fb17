//! The parts of a parsed patch.

use crate::fuzzy::change::{Change, Row};

/// What a patch does to one file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Creates a file that does not exist.
    Add {
        /// The file.
        path: String,
        /// Its text.
        content: String,
    },
    /// Edits a file, renames it, or both.
    Update {
        /// The file.
        path: String,
        /// Its new name.
        move_to: Option<String>,
        /// The edits, in order.
        hunks: Vec<Hunk>,
    },
    /// Removes a file.
    Delete {
        /// The file.
        path: String,
    },
}

/// One edit within a file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hunk {
    /// Lines that lead to the place, outermost first.
    pub(super) hints: Vec<String>,
    pub(super) lines: Vec<Line>,
    /// Where a unified diff's header says that the new lines start, from 1.
    pub(super) stated_line: Option<usize>,
    pub(super) at_end_of_file: bool,
    /// What the hunk's `\ No newline at end of file` lines ask for, if it has any.
    pub(super) final_newline: Option<FinalNewline>,
}

/// One line of a hunk, without its sign.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Line {
    pub(super) sign: Sign,
    pub(super) text: String,
    /// Whether the sign was typed. A line without one is context until the file shows otherwise.
    pub(super) is_signed: bool,
}

impl Line {
    /// Reads a line as it stands in a patch.
    pub(super) fn read(line: &str) -> Self {
        let (sign, text) = match line.split_at_checked(1) {
            Some(("+", text)) => (Sign::Added, text),
            Some(("-", text)) => (Sign::Removed, text),
            Some((" ", text)) => (Sign::Context, text),
            _ => (Sign::Context, line),
        };
        Self { sign, text: text.to_owned(), is_signed: text.len() < line.len() }
    }

    /// Whether the line came with neither a sign nor text.
    pub(super) fn is_wholly_empty(&self) -> bool {
        !self.is_signed && self.text.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Context,
    Removed,
    Added,
}

/// Whether a file's last line has an ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FinalNewline {
    Present,
    Absent,
}

impl Hunk {
    /// The lines that the file has before the edit.
    pub(super) fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.sign != Sign::Added).map(|line| line.text.as_str())
    }

    /// The lines that the file has after the edit.
    pub(super) fn new_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.sign != Sign::Removed).map(|line| line.text.as_str())
    }

    /// The context that comes before the hunk's first change.
    pub(super) fn leading_context(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().take_while(|line| line.sign == Sign::Context).map(|line| line.text.as_str())
    }

    pub(super) fn has(&self, sign: Sign) -> bool {
        self.lines.iter().any(|line| line.sign == sign)
    }

    /// Whether the hunk is pure context, and so only leads to the place of the next one.
    pub(super) fn is_anchor(&self) -> bool {
        !self.has(Sign::Added) && !self.has(Sign::Removed)
    }

    /// The hunk with each of its lines split at lone carriage returns. The pieces keep their line's sign.
    pub(super) fn split_at_carriage_returns(&self) -> Self {
        let mut lines = Vec::new();
        for line in &self.lines {
            lines.extend(line.text.split('\r').map(|piece| Line { text: piece.to_owned(), ..*line }));
        }
        Self { lines, ..self.clone() }
    }

    /// The hunk as a change that the strategies can look for.
    pub(super) fn change(&self) -> Change<'_> {
        self.change_with(self.old_lines().collect(), self.new_lines().collect())
    }

    /// The change that this hunk's signs make between other texts for its lines, such as decoded ones.
    /// The signs say which lines stay, so only within a run of `-` and `+` is there anything to work out.
    pub(super) fn change_with<'a>(&self, old: Vec<&'a str>, new: Vec<&'a str>) -> Change<'a> {
        let mut change = Change { old, new, rows: Vec::new(), starts_line: true, ends_line: true, is_hunk: true };
        let mut old = 0;
        let mut new = 0;
        for run in self.lines.chunk_by(|left, right| left.sign != Sign::Context && right.sign != Sign::Context) {
            let old_end = old + run.iter().filter(|line| line.sign != Sign::Added).count();
            let new_end = new + run.iter().filter(|line| line.sign != Sign::Removed).count();
            match run[0].sign {
                Sign::Context => change.rows.push(Row::Pair { old, new }),
                Sign::Removed | Sign::Added => change.align(old..old_end, new..new_end),
            }
            old = old_end;
            new = new_end;
        }
        change
    }
}

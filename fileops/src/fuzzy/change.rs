//! The difference between the old and the new text, line by line.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::tokens::{Tokens, is_blank, is_word, trim};

/// A diff that takes longer is still right, but no longer the smallest.
const DIFF_TIME: Duration = Duration::from_secs(2);
/// Larger rewritten stretches are paired by position instead of by likeness.
const MAX_PAIRINGS: usize = 10_000;

pub(crate) fn diff<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME))
}

/// What becomes of one line. The numbers index the old and the new lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Row {
    /// The line stays, perhaps edited. A blank line pairs only with a blank one.
    Pair {
        old: usize,
        new: usize,
    },
    Delete {
        old: usize,
    },
    Insert {
        new: usize,
    },
}

impl Row {
    pub(super) fn old(self) -> Option<usize> {
        match self {
            Self::Pair { old, .. } | Self::Delete { old } => Some(old),
            Self::Insert { .. } => None,
        }
    }

    pub(super) fn new_line(self) -> Option<usize> {
        match self {
            Self::Pair { new, .. } | Self::Insert { new } => Some(new),
            Self::Delete { .. } => None,
        }
    }

    pub(super) fn is_pair(self) -> bool {
        matches!(self, Self::Pair { .. })
    }

    pub(super) fn is_delete(self) -> bool {
        matches!(self, Self::Delete { .. })
    }

    pub(super) fn is_insert(self) -> bool {
        matches!(self, Self::Insert { .. })
    }
}

/// The lines of an edit as the model typed them, and what becomes of each.
#[derive(Clone, Default)]
pub(crate) struct Change<'a> {
    pub(crate) old: Vec<&'a str>,
    pub(crate) new: Vec<&'a str>,
    pub(crate) rows: Vec<Row>,
    /// The old text is known to begin where a line begins.
    pub(crate) starts_line: bool,
    /// The old text is known to end where a line ends.
    pub(crate) ends_line: bool,
    /// The lines came from a patch, where a blank line at the edge is typed on purpose and is no stray newline.
    pub(crate) is_hunk: bool,
}

impl<'a> Change<'a> {
    pub(super) fn between(old_text: &'a str, new_text: &'a str) -> Self {
        let mut old = split_lines(old_text);
        let mut new = split_lines(new_text);
        // A final newline ends a line, and spaces after it are only the start of the next.
        let ends_line = old.pop_if(|last| is_blank(last)).is_some();
        new.pop_if(|last| is_blank(last));
        let opens_blank = |lines: &[&str]| lines.first().is_some_and(|line| is_blank(line));
        let starts_line = opens_blank(&old);
        if starts_line && !ends_line && !opens_blank(&new) {
            // That newline belongs to the line before; it does not stand for a blank line.
            old.remove(0);
        }
        let mut change = Self { old, new, starts_line, ends_line, ..Self::default() };
        change.align(0..change.old.len(), 0..change.new.len());
        change
    }

    /// A change that leaves this one's new lines alone, for finding them in the file.
    pub(super) fn of_new_lines(&self) -> Self {
        let rows = (0..self.new.len()).map(|line| Row::Pair { old: line, new: line }).collect();
        Self { old: self.new.clone(), new: self.new.clone(), rows, ..*self }
    }

    /// Adds the rows that turn these old lines into these new ones.
    pub(crate) fn align(&mut self, old: Range<usize>, new: Range<usize>) {
        let trimmed = |lines: &[&'a str]| lines.iter().map(|line| trim(line)).collect::<Vec<_>>();
        for operation in diff(&trimmed(&self.old[old.clone()]), &trimmed(&self.new[new.clone()])) {
            let (tag, from, to) = operation.as_tag_tuple();
            let from = old.start + from.start..old.start + from.end;
            let to = new.start + to.start..new.start + to.end;
            if tag == DiffTag::Equal {
                self.rows.extend(from.zip(to).map(|(old, new)| Row::Pair { old, new }));
            } else {
                self.pair_up(from, to);
            }
        }
    }

    /// Adds the rows for a rewritten stretch, taking each new line as an edit of the old line that it is most like.
    fn pair_up(&mut self, mut old: Range<usize>, mut new: Range<usize>) {
        let from: Vec<usize> = old.clone().filter(|at| !is_blank(self.old[*at])).collect();
        let to: Vec<usize> = new.clone().filter(|at| !is_blank(self.new[*at])).collect();
        let pairs = if from.len() * to.len() <= MAX_PAIRINGS {
            self.likeliest_pairs(&from, &to)
        } else {
            from.into_iter().zip(to).collect()
        };
        for (old_line, new_line) in pairs {
            self.replace_unpaired(old.start..old_line, new.start..new_line);
            self.rows.push(Row::Pair { old: old_line, new: new_line });
            old.start = old_line + 1;
            new.start = new_line + 1;
        }
        self.replace_unpaired(old, new);
    }

    fn replace_unpaired(&mut self, old: Range<usize>, new: Range<usize>) {
        self.rows.extend(old.map(|old| Row::Delete { old }));
        self.rows.extend(new.map(|new| Row::Insert { new }));
    }

    /// Pairs lines in order so that they share as many tokens as they can.
    fn likeliest_pairs(&self, from: &[usize], to: &[usize]) -> Vec<(usize, usize)> {
        let old: Vec<_> = from.iter().map(|at| sorted_tokens(self.old[*at])).collect();
        let new: Vec<_> = to.iter().map(|at| sorted_tokens(self.new[*at])).collect();
        // `best[i][j]` is the most that the old lines from `i` on and the new lines from `j` on can be worth.
        let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
        for i in (0..old.len()).rev() {
            for j in (0..new.len()).rev() {
                let paired = best[i + 1][j + 1] + pairing_worth(&old[i], &new[j]);
                best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
            }
        }
        let mut pairs = Vec::new();
        let mut i = 0;
        let mut j = 0;
        while i < old.len() && j < new.len() {
            if best[i][j] == best[i + 1][j + 1] + pairing_worth(&old[i], &new[j]) {
                pairs.push((from[i], to[j]));
                i += 1;
                j += 1;
            } else if best[i][j] == best[i + 1][j] {
                i += 1;
            } else {
                j += 1;
            }
        }
        pairs
    }

    /// The indexes of the old lines that are not blank.
    pub(crate) fn filled(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|at| !is_blank(self.old[*at])).collect()
    }

    /// Whether a row keeps its line as it is, apart from space at its end.
    pub(super) fn leaves_alone(&self, row: Row) -> bool {
        matches!(row, Row::Pair { old, new } if self.old[old].trim_end() == self.new[new].trim_end())
    }

    /// The filled new lines that the edit adds or changes.
    pub(super) fn written_lines(&self) -> impl Iterator<Item = &'a str> {
        let written = self.rows.iter().filter(|row| !self.leaves_alone(**row)).filter_map(|row| row.new_line());
        written.map(|new| self.new[new]).filter(|line| !is_blank(line))
    }
}

fn split_lines(text: &str) -> Vec<&str> {
    text.split('\n').map(|line| line.strip_suffix('\r').unwrap_or(line)).collect()
}

fn sorted_tokens(line: &str) -> Vec<&str> {
    let mut tokens: Vec<&str> = Tokens::of(line).iter().collect();
    tokens.sort_unstable();
    tokens.dedup();
    tokens
}

/// Scores a pair of lines. Any pair beats none, and a shared word is worth more than a shared mark.
fn pairing_worth(old: &[&str], new: &[&str]) -> usize {
    let shared = old.iter().filter(|token| new.binary_search(token).is_ok());
    1 + shared.map(|token| if is_word(token) { 8 } else { 2 }).sum::<usize>()
}

//! The difference between the old and the new text, line by line.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::tokens::{Tokens, is_blank, is_word, trim};

/// Past this a diff is still right, but no longer the smallest.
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
    Pair(usize, usize),
    Delete(usize),
    Insert(usize),
}

impl Row {
    pub(super) fn old(self) -> Option<usize> {
        match self {
            Self::Pair(old, _) | Self::Delete(old) => Some(old),
            Self::Insert(_) => None,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Change<'a> {
    pub(crate) old: Vec<&'a str>,
    pub(crate) new: Vec<&'a str>,
    pub(crate) rows: Vec<Row>,
    /// The old text is known to begin where a line begins.
    pub(crate) starts_line: bool,
    /// The old text is known to end where a line ends.
    pub(crate) ends_line: bool,
}

/// A final newline ends a line, and spaces after it are only the start of the next.
pub(super) fn split_lines(text: &str) -> (Vec<&str>, bool) {
    let mut lines: Vec<&str> = text.split('\n').map(|line| line.strip_suffix('\r').unwrap_or(line)).collect();
    let terminated = lines.pop_if(|last| is_blank(last)).is_some();
    (lines, terminated)
}

impl<'a> Change<'a> {
    pub(super) fn between(old: &'a str, new: &'a str) -> Self {
        let ((mut old, ends_line), (new, _)) = (split_lines(old), split_lines(new));
        let opens_blank = |lines: &[&str]| lines.first().is_some_and(|line| is_blank(line));
        let starts_line = opens_blank(&old);
        if starts_line && !ends_line && !opens_blank(&new) {
            // That newline belongs to the line before; it does not stand for a blank line.
            old.remove(0);
        }
        let mut change = Self { old, new, rows: Vec::new(), starts_line, ends_line };
        change.align(0..change.old.len(), 0..change.new.len());
        change
    }

    /// Adds the rows that turn these old lines into these new ones.
    pub(crate) fn align(&mut self, old: Range<usize>, new: Range<usize>) {
        let trimmed = |lines: &[&'a str]| lines.iter().map(|line| trim(line)).collect::<Vec<_>>();
        for operation in diff(&trimmed(&self.old[old.clone()]), &trimmed(&self.new[new.clone()])) {
            let (tag, from, to) = operation.as_tag_tuple();
            let (from, to) = (old.start + from.start..old.start + from.end, new.start + to.start..new.start + to.end);
            if tag == DiffTag::Equal {
                self.rows.extend(from.zip(to).map(|(old, new)| Row::Pair(old, new)));
            } else {
                self.pair_up(from, to);
            }
        }
    }

    fn pair_up(&mut self, mut old: Range<usize>, mut new: Range<usize>) {
        let filled = |lines: &[&str], range: Range<usize>| range.filter(|at| !is_blank(lines[*at])).collect::<Vec<_>>();
        let (from, to) = (filled(&self.old, old.clone()), filled(&self.new, new.clone()));
        let pairs = if from.len() * to.len() <= MAX_PAIRINGS {
            self.likeliest_pairs(&from, &to)
        } else {
            from.into_iter().zip(to).collect()
        };
        for (left, right) in pairs {
            self.rows.extend((old.start..left).map(Row::Delete).chain((new.start..right).map(Row::Insert)));
            self.rows.push(Row::Pair(left, right));
            (old.start, new.start) = (left + 1, right + 1);
        }
        self.rows.extend(old.map(Row::Delete).chain(new.map(Row::Insert)));
    }

    /// Pairs lines in order so that they share as many tokens as they can.
    fn likeliest_pairs(&self, from: &[usize], to: &[usize]) -> Vec<(usize, usize)> {
        let old: Vec<_> = from.iter().map(|at| sorted_tokens(self.old[*at])).collect();
        let new: Vec<_> = to.iter().map(|at| sorted_tokens(self.new[*at])).collect();
        let mut best = vec![vec![0; new.len() + 1]; old.len() + 1];
        for i in (0..old.len()).rev() {
            for j in (0..new.len()).rev() {
                best[i][j] =
                    (best[i + 1][j + 1] + pairing_worth(&old[i], &new[j])).max(best[i + 1][j]).max(best[i][j + 1]);
            }
        }
        let (mut i, mut j, mut pairs) = (0, 0, Vec::new());
        while i < old.len() && j < new.len() {
            if best[i][j] == best[i + 1][j + 1] + pairing_worth(&old[i], &new[j]) {
                pairs.push((from[i], to[j]));
                (i, j) = (i + 1, j + 1);
            } else if best[i][j] == best[i + 1][j] {
                i += 1;
            } else {
                j += 1;
            }
        }
        pairs
    }

    /// The indexes of the old lines that are not blank.
    pub(super) fn filled(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|at| !is_blank(self.old[*at])).collect()
    }

    pub(crate) fn leaves_alone(&self, row: Row) -> bool {
        matches!(row, Row::Pair(old, new) if self.old[old].trim_end() == self.new[new].trim_end())
    }
}

fn sorted_tokens(line: &str) -> Vec<&str> {
    let mut tokens: Vec<&str> = Tokens::of(line).iter().collect();
    tokens.sort_unstable();
    tokens.dedup();
    tokens
}

/// Any pair beats none, and a shared word is worth more than a shared mark.
fn pairing_worth(old: &[&str], new: &[&str]) -> usize {
    let shared = old.iter().filter(|token| new.binary_search(token).is_ok());
    1 + shared.map(|token| if is_word(token) { 8 } else { 2 }).sum::<usize>()
}

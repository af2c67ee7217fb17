//! An empty line in a hunk has lost its sign. It is usually context, but between added lines it is usually added too.

use std::ops::Range;

use super::{Hunk, Sign};

impl Hunk {
    /// The hunk with such lines added. One that has old lines on both sides stays context if `file_has_them`.
    pub(super) fn with_empty_lines_added(&self, file_has_them: impl FnOnce(&Self) -> bool) -> Self {
        let is_old = |index: &usize| self.lines[*index].0 != Sign::Added && self.empty.binary_search(index).is_err();
        let (first_old, last_old) = ((0..self.lines.len()).find(is_old), (0..self.lines.len()).rfind(is_old));
        let is_enclosed = |gap: &Range<usize>| first_old.is_some_and(|at| at < gap.start) && last_old >= Some(gap.end);
        let (enclosed, outer): (Vec<_>, Vec<_>) = self.gaps_between_additions().partition(is_enclosed);
        let mut hunk = self.clone();
        outer.into_iter().flatten().for_each(|index| hunk.lines[index].0 = Sign::Added);
        if !enclosed.is_empty() && !file_has_them(&hunk) {
            enclosed.into_iter().flatten().for_each(|index| hunk.lines[index].0 = Sign::Added);
        }
        hunk
    }

    /// Empty lines alone place nothing, so they are taken off the start of a hunk that only adds. Returns how many.
    pub(super) fn take_leading_empty_lines(&mut self) -> usize {
        let count = self.empty.iter().zip(0..).take_while(|(index, rank)| *index == rank).count();
        if self.lines[count..].iter().any(|line| line.0 != Sign::Added) {
            return 0;
        }
        self.lines.drain(..count);
        self.empty.clear();
        count
    }

    fn gaps_between_additions(&self) -> impl Iterator<Item = Range<usize>> {
        let is_added = |index: usize| self.lines.get(index).is_some_and(|line| line.0 == Sign::Added);
        let gaps = self.empty.chunk_by(|left, right| left + 1 == *right).map(|run| run[0]..run[0] + run.len());
        gaps.filter(move |gap| gap.start > 0 && is_added(gap.start - 1) && is_added(gap.end))
    }
}

//! Narrows a hunk's places to those that its hints, its anchor and the hunk before it point to.
//!
//! Place outranks exactness. Regions of the file are searched in turn, the likeliest first, and every strategy is tried
//! in one region before any is tried in the next.

use std::ops::Range;

use super::hints::Hints;
use super::hunk::{Hunk, Sign};
use super::outcome::HunkFailure;
use super::outline::lies_between_blocks;
use super::places::{Finder, Fit, Wanted};
use crate::fuzzy::Refusal;
use crate::fuzzy::place::Place;
use crate::fuzzy::tokens::{indent, is_blank, opens_block};

/// The places that are left for a hunk. More than one means that nothing decides among them.
pub(super) struct Choice {
    pub(super) fits: Vec<Fit>,
    pub(super) has_unknown_hint: bool,
}

pub(super) struct Chooser<'a> {
    pub(super) finder: Finder<'a>,
    pub(super) hints: &'a Hints<'a>,
    pub(super) hunk: &'a Hunk,
    pub(super) cursor: usize,
    /// The places of the hunk just before this one, if that is an anchor.
    pub(super) anchors: &'a [Range<usize>],
    /// How many places to find where several would be a refusal.
    pub(super) wanted: Wanted,
}

impl Chooser<'_> {
    pub(super) fn choose(&self) -> Result<Choice, HunkFailure> {
        let hinted = self.hints.follow(&self.hunk.hints)?;
        let has_unknown_hint = !hinted.is_complete;
        let needs_unique_lines = has_unknown_hint && !self.hunk.has(Sign::Context) && self.anchors.is_empty();
        // An unknown hint may have meant a place above the cursor, so then the cursor decides nothing.
        let cursor = if needs_unique_lines { 0 } else { self.cursor };
        let fits = match self.anchors {
            [] if hinted.lines.is_empty() => self.below_cursor_first(cursor, |start| self.up_to_the_end(start))?,
            [] => self.under_hints(&hinted.lines, cursor)?,
            anchors => self.below_anchors(anchors, &hinted.lines)?,
        };
        if needs_unique_lines && fits.len() > 1 {
            return Err(HunkFailure::HintNotFound);
        }
        Ok(Choice { fits, has_unknown_hint })
    }

    /// Runs a search from the cursor on, and then, if that finds nothing, from the start of the file.
    fn below_cursor_first(
        &self,
        cursor: usize,
        search: impl Fn(usize) -> Result<Vec<Fit>, Refusal>,
    ) -> Result<Vec<Fit>, Refusal> {
        let fits = search(cursor)?;
        if fits.is_empty() && cursor > 0 { search(0) } else { Ok(fits) }
    }

    fn up_to_the_end(&self, start: usize) -> Result<Vec<Fit>, Refusal> {
        self.finder.fits(start..self.finder.source.len(), self.wanted)
    }

    /// The places that these hinted lines lead to: those in their blocks, or else those just past the blocks.
    fn under_hints(&self, heads: &[usize], cursor: usize) -> Result<Vec<Fit>, Refusal> {
        for search in [Self::under_hint, Self::past_block] {
            let fits = self.below_cursor_first(cursor, |start| {
                let mut fits = Vec::new();
                for head in heads {
                    fits.extend(search(self, *head, start)?);
                }
                Ok(self.finder.merged(fits))
            })?;
            if !fits.is_empty() {
                return Ok(fits);
            }
        }
        Ok(Vec::new())
    }

    /// The places from `start` on in the block of a hinted line. If it heads no block, the first place below it.
    fn under_hint(&self, head: usize, start: usize) -> Result<Vec<Fit>, Refusal> {
        let start = start.max(self.finder.earliest_start_covering(head));
        let Some(block) = self.hints.block(head)? else {
            return self.finder.fits(start..self.finder.source.len(), Wanted::First);
        };
        // Blank context at the hunk's start may lie in the block while its first filled line is the next one's.
        let starts_inside = |place: &Place| place.lines.start < block.end;
        let fits = self.finder.allowed_fits(start..block.end + 1, self.wanted, &starts_inside)?;
        match fits.iter().find(|fit| (head..=head + 1).contains(&fit.place.lines.start)) {
            Some(adjacent) => Ok(vec![adjacent.clone()]),
            None => Ok(fits),
        }
    }

    /// The places from `start` on that follow the block of a hinted line. One wholly inside another block is not meant.
    fn past_block(&self, head: usize, start: usize) -> Result<Vec<Fit>, Refusal> {
        let source = self.finder.source;
        let Some(block) = self.hints.block(head)? else { return Ok(Vec::new()) };
        let is_allowed = |place: &Place| place.lines.clone().any(|line| lies_between_blocks(source, head, line));
        self.finder.allowed_fits(start.max(block.end)..source.len(), self.wanted, &is_allowed)
    }

    /// The first place below each place of the anchor. The hunk's own hints, if it has any, lead on from there.
    fn below_anchors(&self, anchors: &[Range<usize>], heads: &[usize]) -> Result<Vec<Fit>, Refusal> {
        let mut fits = Vec::new();
        for anchor in anchors {
            let below =
                if heads.is_empty() { self.below_anchor(anchor)? } else { self.under_hints(heads, anchor.start)? };
            fits.extend(below.into_iter().find(|fit| fit.place.lines.end > anchor.start));
        }
        Ok(self.finder.merged(fits))
    }

    fn below_anchor(&self, anchor: &Range<usize>) -> Result<Vec<Fit>, Refusal> {
        let source = self.finder.source;
        let overlapping = self.finder.earliest_start_covering(anchor.start)..anchor.end;
        let mut regions = Vec::new();
        // A hunk that repeats the words of its anchor means the same lines. One that repeats a `}` means the next.
        if anchor.clone().any(|line| source.line(line).contains(char::is_alphanumeric)) {
            regions.push(overlapping.clone());
        }
        for end in self.end_of_open_block(anchor)?.into_iter().chain([source.len()]) {
            if self.cursor > anchor.end {
                regions.push(self.cursor..end);
            }
            regions.push(anchor.end..end);
        }
        regions.push(overlapping);
        for region in regions {
            let fits = self.finder.fits(region, Wanted::First)?;
            if !fits.is_empty() {
                return Ok(fits);
            }
        }
        Ok(Vec::new())
    }

    /// The end of the outermost block that the anchor opens and does not close.
    fn end_of_open_block(&self, anchor: &Range<usize>) -> Result<Option<usize>, Refusal> {
        for head in anchor.clone().filter(|line| !self.finder.source.is_blank(*line)) {
            if let Some(block) = self.hints.block(head)?.filter(|block| block.end > anchor.end) {
                return Ok(Some(block.end));
            }
        }
        Ok(None)
    }

    /// The line before which a hunk that only adds goes: after its hinted line or its anchor, or else at the end.
    pub(super) fn insertion_point(&self) -> Result<usize, HunkFailure> {
        let source = self.finder.source;
        if self.hunk.at_end_of_file {
            return Ok(source.len());
        }
        if !self.hunk.hints.is_empty() {
            return self.unless_it_splits_a_block(self.line_after_hint()?);
        }
        match (self.anchors, self.hunk.stated_line) {
            ([anchor], _) => self.unless_it_splits_a_block(anchor.end),
            ([_, _, ..], _) => Err(Refusal::ambiguous(source, &self.anchors.iter().cloned().collect()).into()),
            ([], Some(1)) => Ok(0),
            // Models miscount, so a number is believed only at the file's edges.
            ([], Some(line)) if line <= source.len() => Err(HunkFailure::OnlyNumbered),
            ([], _) => Ok(source.len()),
        }
    }

    /// Refuses a block of new lines that would part a head from its body. A model that names `def a():` and adds
    /// `def b():` means some place near that function, and not the middle of it.
    fn unless_it_splits_a_block(&self, point: usize) -> Result<usize, HunkFailure> {
        let source = self.finder.source;
        let Some(head) = point.checked_sub(1).map(|line| source.line(line)) else { return Ok(point) };
        let is_deeper = |line: &str| indent(line).len() > indent(head).len();
        let next = (point..source.len()).find(|line| !source.is_blank(*line));
        let has_body = opens_block(head) && next.is_some_and(|line| is_deeper(source.line(line)));
        let Some(first_added) = self.hunk.new_lines().find(|line| !is_blank(line)) else { return Ok(point) };
        // A label such as `public:` stands level with the head too, but it has no blank line before it.
        let is_set_off = self.hunk.new_lines().next().is_some_and(is_blank);
        let adds_sibling = first_added.split_whitespace().next() == head.split_whitespace().next();
        let is_case_label = head.trim_start().starts_with("case ");
        if has_body && !is_deeper(first_added) && (is_set_off || adds_sibling) && !is_case_label {
            return Err(HunkFailure::SplitsBlock);
        }
        Ok(point)
    }

    fn line_after_hint(&self) -> Result<usize, HunkFailure> {
        let hinted = self.hints.follow(&self.hunk.hints)?;
        if !hinted.is_complete {
            return Err(HunkFailure::HintNotFound);
        }
        let start = self.anchors.first().map_or(self.cursor.saturating_sub(1), |anchor| anchor.start);
        let below = &hinted.lines[hinted.lines.partition_point(|line| *line < start)..];
        match if below.is_empty() { &hinted.lines[..] } else { below } {
            [line] => Ok(line + 1),
            [first, ..] if self.anchors.len() == 1 && !below.is_empty() => Ok(first + 1),
            lines => {
                let matches = lines.iter().map(|line| *line..line + 1).collect();
                Err(Refusal::ambiguous(self.finder.source, &matches).into())
            }
        }
    }
}

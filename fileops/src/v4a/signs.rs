//! Works out the signs that a model left off the lines of a hunk, with the file as evidence.

use std::ops::Range;

use super::hunk::{Hunk, Sign};
use crate::fuzzy::Strategy;
use crate::fuzzy::locate::whole_line_places;
use crate::fuzzy::place::Place;
use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::is_blank;

/// How many places of a hunk are looked at for evidence.
const MAX_PLACES: usize = 64;

/// A hunk with its signs settled.
pub(super) struct Settled {
    pub(super) hunk: Hunk,
    /// How many empty lines were taken off the start of a hunk that only adds.
    pub(super) leading_empty_lines: usize,
    /// The earliest strategy that can take the credit for the hunk's place.
    pub(super) floor: Strategy,
}

/// Settles the signs of a hunk. What the file has below the cursor counts before what it has above.
pub(super) fn settle(source: &Source, cursor: usize, typed: &Hunk) -> Settled {
    let evidence = Evidence { source, regions: [cursor..source.len(), 0..cursor] };
    let mut hunk = typed.clone();
    add_empty_lines(&mut hunk, &evidence);
    let leading_empty_lines = take_leading_empty_lines(&mut hunk);
    match with_context_unsigned(&hunk, &evidence) {
        Some(hunk) => Settled { hunk, leading_empty_lines, floor: Strategy::IndentationFlexible },
        None => Settled { hunk, leading_empty_lines, floor: Strategy::Exact },
    }
}

struct Evidence<'a> {
    source: &'a Source<'a>,
    regions: [Range<usize>; 2],
}

impl Evidence<'_> {
    fn has_place(&self, hunk: &Hunk, region: &Range<usize>, test: impl Fn(&Place) -> bool) -> bool {
        let change = hunk.change();
        let mut places = whole_line_places(self.source, &change, region.clone()).take(MAX_PLACES).map_while(Result::ok);
        places.any(|place| test(&place))
    }
}

/// An empty line has lost its sign. It is usually context, but between two added lines it is usually added too.
/// If old lines enclose it, it stays context provided that the file has a blank line there.
fn add_empty_lines(hunk: &mut Hunk, evidence: &Evidence) {
    let is_old = |index: &usize| hunk.lines[*index].sign != Sign::Added && !hunk.lines[*index].is_wholly_empty();
    let first_old = (0..hunk.lines.len()).find(is_old).unwrap_or_default();
    let last_old = (0..hunk.lines.len()).rfind(is_old).unwrap_or_default();
    let (enclosed, outer): (Vec<usize>, Vec<usize>) =
        empty_lines_between_additions(hunk).into_iter().partition(|index| (first_old..last_old).contains(index));
    for index in outer {
        hunk.lines[index].sign = Sign::Added;
    }
    if enclosed.is_empty() {
        return;
    }
    let old_lines = hunk.old_lines().count();
    let has_every_line = |place: &Place| place.lines.len() >= old_lines;
    if !evidence.regions.iter().any(|region| evidence.has_place(hunk, region, has_every_line)) {
        for index in enclosed {
            hunk.lines[index].sign = Sign::Added;
        }
    }
}

fn empty_lines_between_additions(hunk: &Hunk) -> Vec<usize> {
    let typed: Vec<usize> = (0..hunk.lines.len()).filter(|index| !hunk.lines[*index].is_wholly_empty()).collect();
    let are_added = |pair: &&[usize]| pair.iter().all(|index| hunk.lines[*index].sign == Sign::Added);
    typed.windows(2).filter(are_added).flat_map(|pair| pair[0] + 1..pair[1]).collect()
}

/// Empty lines alone place nothing, so they are taken off the start of a hunk that only adds. Returns how many.
fn take_leading_empty_lines(hunk: &mut Hunk) -> usize {
    let count = hunk.lines.iter().take_while(|line| line.is_wholly_empty()).count();
    if hunk.lines[count..].iter().any(|line| line.sign != Sign::Added) {
        return 0;
    }
    hunk.lines.drain(..count);
    count
}

/// The hunk as it reads if its context was copied without signs, provided that only then its indentation fits.
/// Otherwise the space taken for a sign would pass for a narrower margin, and new lines would be pushed in by one.
fn with_context_unsigned(hunk: &Hunk, evidence: &Evidence) -> Option<Hunk> {
    let filled = |sign: Sign| hunk.lines.iter().filter(move |line| line.sign == sign && !is_blank(&line.text));
    let adds_at_edge = filled(Sign::Added).any(|line| !line.text.starts_with(' '));
    let is_all_signed = filled(Sign::Context).all(|line| line.is_signed);
    if adds_at_edge && is_all_signed && filled(Sign::Removed).next().is_none() {
        // Such a hunk may as well have left out a margin of one space.
        return None;
    }
    let mut unsigned = hunk.clone();
    for line in &mut unsigned.lines {
        if line.sign == Sign::Context && line.is_signed && !line.text.is_empty() {
            line.text.insert(0, ' ');
        }
    }
    if unsigned == *hunk {
        return None;
    }
    let is_indented_alike = |place: &Place| place.strategy.keeps_indentation();
    for region in &evidence.regions {
        if evidence.has_place(hunk, region, is_indented_alike) {
            return None;
        }
        if evidence.has_place(&unsigned, region, is_indented_alike) {
            return Some(unsigned);
        }
    }
    None
}

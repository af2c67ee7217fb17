//! Runs the whole chain of strategies for one hunk, in one region of the file.

use std::ops::Range;

use super::edits::Edits;
use super::hunk::Hunk;
use crate::fuzzy::attempt::Attempt;
use crate::fuzzy::change::Change;
use crate::fuzzy::decode::{self, Reading};
use crate::fuzzy::locate::{self, Found};
use crate::fuzzy::place::Place;
use crate::fuzzy::source::{Source, TooRepetitive};
use crate::fuzzy::{Refusal, Strategy, near};

/// The most places of one hunk that are told apart.
const MAX_PLACES: usize = 1_024;

/// The ways to decode a hunk that leave it with as many lines as it has signs.
pub(super) fn decodings(hunk: &Hunk) -> Vec<Reading> {
    let old: String = hunk.old_lines().flat_map(|line| [line, "\n"]).collect();
    let new: String = hunk.new_lines().flat_map(|line| [line, "\n"]).collect();
    let has_as_many_lines = |decoded: &str, typed: &str| decoded.lines().count() == typed.lines().count();
    let mut readings = decode::readings(&old, &new);
    readings.retain(|reading| has_as_many_lines(&reading.old, &old) && has_as_many_lines(&reading.new, &new));
    readings
}

/// The hunk as it was typed, and then in each of its decodings.
pub(super) fn attempts<'a>(hunk: &'a Hunk, floor: Strategy, decodings: &'a [Reading]) -> Vec<Attempt<'a>> {
    let mut attempts = vec![Attempt::as_typed(hunk.change(), floor)];
    for reading in decodings {
        let change = hunk.change_with(reading.old.lines().collect(), reading.new.lines().collect());
        attempts.push(Attempt::decoded(change, reading));
    }
    attempts
}

/// A place at which a hunk fits.
#[derive(Clone)]
pub(super) struct Fit {
    /// The index of the attempt that found it.
    pub(super) attempt: usize,
    pub(super) place: Place,
}

/// How many of the best places a search has to find. Stopping early keeps a hunk's cost apart from the file's size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    First,
    /// Enough to tell whether there is more than one.
    FirstTwo,
    /// All of them, for a refusal to show.
    All,
}

/// Looks for one hunk among the lines that no earlier hunk has changed.
#[derive(Clone, Copy)]
pub(super) struct Finder<'a> {
    pub(super) source: &'a Source<'a>,
    pub(super) edits: &'a Edits,
    pub(super) attempts: &'a [Attempt<'a>],
    pub(super) at_end_of_file: bool,
}

impl Finder<'_> {
    /// The best places whose first filled line is in the region, in order.
    pub(super) fn fits(self, region: Range<usize>, wanted: Wanted) -> Result<Vec<Fit>, Refusal> {
        self.allowed_fits(region, wanted, &|_| true)
    }

    /// The best places in the region among those that pass a test.
    pub(super) fn allowed_fits(
        self,
        region: Range<usize>,
        wanted: Wanted,
        is_allowed: &dyn Fn(&Place) -> bool,
    ) -> Result<Vec<Fit>, Refusal> {
        let counts = |place: &Place| is_allowed(place) && !self.edits.disturb(place.lines_without_blank_edges());
        for (attempt, Attempt { change, .. }) in self.attempts.iter().enumerate() {
            let region = self.narrowed_to_end(change, region.clone());
            let places = if change.filled().is_empty() {
                best_places(blank_places(self.source, change, region), change, wanted, counts)?
            } else {
                best_places(locate::whole_line_places(self.source, change, region), change, wanted, counts)?
            };
            if !places.is_empty() {
                return Ok(places.into_iter().map(|place| Fit { attempt, place }).collect());
            }
        }
        for (attempt, Attempt { change, .. }) in self.attempts.iter().enumerate() {
            let region = self.narrowed_to_end(change, region.clone());
            if let Some(place) = near::place(self.source, change, region)?.filter(counts) {
                return Ok(vec![Fit { attempt, place }]);
            }
        }
        Ok(Vec::new())
    }

    /// Under `*** End of File`, the part of a region from which the change reaches the file's last filled line.
    fn narrowed_to_end(self, change: &Change, region: Range<usize>) -> Range<usize> {
        if !self.at_end_of_file {
            return region;
        }
        let earliest = match change.filled().len() {
            0 => self.source.len().saturating_sub(change.old.len()),
            filled_lines => self.source.filled_lines_up(self.source.len(), filled_lines),
        };
        region.start.max(earliest)..region.end
    }

    /// The first line from which the hunk can still cover this line.
    pub(super) fn earliest_start_covering(self, line: usize) -> usize {
        let filled_lines = self.attempts[0].change.filled().len();
        self.source.filled_lines_up(line + 1, filled_lines)
    }

    /// Merges what several regions gave, and drops the places that a better one among them rules out.
    pub(super) fn merged(self, mut fits: Vec<Fit>) -> Vec<Fit> {
        let looseness = |fit: &Fit| (fit.place.strategy >= Strategy::BlockAnchor, fit.attempt);
        let least_loose = fits.iter().map(looseness).min();
        fits.retain(|fit| Some(looseness(fit)) == least_loose);
        let limits = fits.iter().filter_map(|fit| locate::limit_set_by(&fit.place, &self.attempts[fit.attempt].change));
        if let Some(limit) = limits.min() {
            fits.retain(|fit| fit.place.strategy <= limit);
        }
        fits.sort_by_key(|fit| fit.place.lines.start);
        fits.dedup_by_key(|fit| fit.place.lines.start);
        fits
    }
}

/// Reads places until it has the best ones that are wanted. A place with the right indentation beats looser ones.
fn best_places(
    candidates: impl Iterator<Item = Found>,
    change: &Change,
    wanted: Wanted,
    counts: impl Fn(&Place) -> bool,
) -> Result<Vec<Place>, TooRepetitive> {
    let mut best: Vec<Place> = Vec::new();
    let mut limit = Strategy::ContextAware;
    for place in candidates {
        let place = place?;
        if place.strategy > limit || !counts(&place) {
            continue;
        }
        if let Some(stricter) = locate::limit_set_by(&place, change).filter(|strategy| *strategy < limit) {
            limit = stricter;
            best.clear();
        }
        if wanted != Wanted::First || best.is_empty() {
            best.push(place);
        }
        let cannot_be_beaten = limit == Strategy::Exact;
        match wanted {
            Wanted::First if cannot_be_beaten => break,
            Wanted::FirstTwo if (cannot_be_beaten && best.len() == 2) || best.len() == MAX_PLACES => break,
            Wanted::All if best.len() > MAX_PLACES => return Err(TooRepetitive),
            _ => {}
        }
    }
    Ok(best)
}

/// The places for a change whose old lines are all blank, which the strategies have nothing to find by.
fn blank_places(source: &Source, change: &Change, region: Range<usize>) -> impl Iterator<Item = Found> {
    let length = change.old.len();
    let place_at = move |start: usize| {
        source.spend(length)?;
        let is_blank = start + length <= source.len() && (start..start + length).all(|line| source.is_blank(line));
        Ok(is_blank.then(|| Place::of_lines(start..start + length)))
    };
    region.map(place_at).filter_map(Result::transpose)
}

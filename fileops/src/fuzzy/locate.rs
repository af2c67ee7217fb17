//! Strategies two to seven. One search finds every place that differs only cosmetically,
//! and each place is then named after the first strategy that accepts it.

use std::ops::Range;

use memchr::memmem::Finder;

use super::change::Change;
use super::place::Place;
use super::source::{Source, TooRepetitive};
use super::strategy::Strategy;
use super::tokens::{Tokens, compare, indent, joined_keys, key};

/// What it costs to examine a place, however short its lines are, counted in bytes.
const WORK_PER_PLACE: usize = 32;

/// A place, or the end of a search that met too many lookalikes.
pub(crate) type Found = Result<Place, TooRepetitive>;

/// Every place in the file, in order, also those that start or end inside a line. It reads the whole file.
pub(super) fn places(source: &Source, change: &Change) -> impl Iterator<Item = Found> {
    let old = change.filled();
    let needle = joined_keys(change.old.iter().copied());
    let length = needle.len();
    let offsets = key_offsets(source, &needle);
    offsets.filter_map(move |offset| place_at_keys(source, change, &old, offset..offset + length).transpose())
}

/// Every offset of `needle` in the file's keys, overlapping ones too. An empty needle has none.
fn key_offsets<'s>(source: &'s Source, needle: &[u8]) -> impl Iterator<Item = usize> + use<'s> {
    let keys = &source.keys[..];
    let finder = Finder::new(needle).into_owned();
    let first = if needle.is_empty() { None } else { finder.find(keys) };
    std::iter::successors(first, move |previous| {
        let from = previous + 1;
        Some(from + finder.find(&keys[from..])?)
    })
}

/// The places made of whole lines whose first filled line lies `within` these lines, in order.
///
/// It looks only where the rarest old line stands, so its time does not grow with the file.
pub(crate) fn whole_line_places(
    source: &Source,
    change: &Change,
    within: Range<usize>,
) -> impl DoubleEndedIterator<Item = Found> {
    let old = change.filled();
    let keys: Vec<Vec<u8>> = old.iter().map(|at| key(change.old[*at])).collect();
    let ranks = first_ranks(source, old.len(), within);
    let occurrences = |position: usize| source.with_key(&keys[position], ranks.start + position..ranks.end + position);
    let rarest = (0..keys.len()).min_by_key(|position| occurrences(*position).len());
    let candidates = rarest.map(occurrences).unwrap_or_default();
    let position = rarest.unwrap_or_default();
    let ranks = candidates.iter().map(move |entry| entry.rank() - position);
    ranks.filter_map(move |rank| place_at_rank(source, change, &old, &keys, rank).transpose())
}

/// The ranks at which a block of so many filled lines can start `within` these lines and still fit in the file.
pub(super) fn first_ranks(source: &Source, block_length: usize, within: Range<usize>) -> Range<usize> {
    let room = (source.filled.len() + 1).saturating_sub(block_length);
    source.rank_from(within.start)..source.rank_from(within.end).min(room)
}

fn place_at_rank(
    source: &Source,
    change: &Change,
    old: &[usize],
    keys: &[Vec<u8>],
    rank: usize,
) -> Result<Option<Place>, TooRepetitive> {
    for (position, key) in keys.iter().enumerate() {
        source.spend(key.len())?;
        if source.key(rank + position) != key {
            return Ok(None);
        }
    }
    let place = Place::at_rank(source, change, old, rank);
    source.spend(WORK_PER_PLACE + place.bytes(source).len())?;
    Ok(accepted(source, change, old, place))
}

/// The place that a range of the file's keys stands for, if a strategy accepts it.
fn place_at_keys(
    source: &Source,
    change: &Change,
    old: &[usize],
    keys: Range<usize>,
) -> Result<Option<Place>, TooRepetitive> {
    source.spend(keys.len())?;
    let start = source.key_position(keys.start);
    let end = source.key_position(keys.end);
    let starts_late = start.offset > 0;
    let ends_early = end.offset < source.key(end.rank).len();
    let typed_indent = indent(change.old[0]);
    let claims_start = change.starts_line || typed_indent.len() > 1 || typed_indent == "\t";
    if (starts_late && claims_start) || (ends_early && change.ends_line) {
        return Ok(None);
    }
    let mut place = Place::at_rank(source, change, old, start.rank);
    source.spend(place.bytes(source).len())?;
    if starts_late {
        let Some(gap) = cut(source.line(place.lines.start), start.offset) else { return Ok(None) };
        place.prefix = if typed_indent.is_empty() { gap.end } else { gap.start };
    }
    if ends_early {
        let line = source.line(place.lines.end - 1);
        let Some(gap) = cut(line, end.offset) else { return Ok(None) };
        let takes_gap = change.old[change.old.len() - 1].ends_with([' ', '\t']);
        place.suffix = line.len() - if takes_gap { gap.end } else { gap.start };
    }
    Ok(accepted(source, change, old, place))
}

/// The gap at which a match starts or ends inside a line. It may not split a name such as `a.b` or `a-b`.
fn cut(line: &str, key_offset: usize) -> Option<Range<usize>> {
    let tokens = Tokens::of(line);
    let index = tokens.gap_at_key_offset(key_offset).filter(|index| (1..tokens.len()).contains(index))?;
    let separates = |token: &str| token.starts_with(|c: char| "()[]{}<>,;:\"'`".contains(c) || c >= '\u{2000}');
    let is_clean = !tokens.gap(index).is_empty() || separates(tokens.get(index - 1)) || separates(tokens.get(index));
    is_clean.then(|| tokens.gap_span(index))
}

/// Names a place after the first strategy that accepts it, if any does.
fn accepted(source: &Source, change: &Change, old: &[usize], place: Place) -> Option<Place> {
    if place.changes_another_string(source, change) {
        return None;
    }
    let mut strategy = strategy_for_indentation(source, change, old, &place);
    for (&at, &line) in old.iter().zip(&place.filled) {
        let likeness = compare(change.old[at], place.text(source, line))?;
        if !likeness.differences.is_empty() {
            return None;
        }
        strategy = strategy.max(likeness.strategy);
    }
    strategy = strategy.max(strategy_for_blank_lines(change, old, &place));
    Some(Place { strategy, ..place })
}

fn strategy_for_indentation(source: &Source, change: &Change, old: &[usize], place: &Place) -> Strategy {
    let typed = |position: usize| indent(change.old[old[position]]);
    let found = |position: usize| indent(place.text(source, place.filled[position]));
    if (1..old.len()).any(|position| typed(position) != found(position)) {
        return Strategy::IndentationFlexible;
    }
    if typed(0) == found(0) {
        return Strategy::Exact;
    }
    if typed(0).is_empty() && !change.starts_line {
        return Strategy::LineTrimmed;
    }
    let has_stray_space = typed(0).strip_suffix(found(0)) == Some(" ") || (found(0).is_empty() && old.len() > 1);
    if has_stray_space { Strategy::TrimmedBoundary } else { Strategy::IndentationFlexible }
}

fn strategy_for_blank_lines(change: &Change, old: &[usize], place: &Place) -> Strategy {
    let last = old.len() - 1;
    let same_before = place.filled[0] - place.lines.start == old[0];
    let same_after = place.lines.end - place.filled[last] == change.old.len() - old[last];
    if !same_before || !same_after {
        return Strategy::TrimmedBoundary;
    }
    let distance = |pair: &[usize]| pair[1] - pair[0];
    let same_inside = old.windows(2).map(distance).eq(place.filled.windows(2).map(distance));
    if same_inside { Strategy::Exact } else { Strategy::WhitespaceNormalized }
}

/// The strategy that a place sets as a limit for its rivals, if it is real evidence against looser ones.
///
/// Whole lines with the right indentation beat looser places. Of two places that are both loose, neither is the better.
pub(crate) fn limit_set_by(place: &Place, change: &Change) -> Option<Strategy> {
    let shows_indentation = change.old.len() > 1 || (change.starts_line && change.ends_line);
    (shows_indentation && place.is_whole_lines() && place.strategy.keeps_indentation()).then_some(place.strategy)
}

/// Drops the places that a better one among them rules out.
pub(crate) fn best(mut places: Vec<Place>, change: &Change) -> Vec<Place> {
    if let Some(limit) = places.iter().filter_map(|place| limit_set_by(place, change)).min() {
        places.retain(|place| place.strategy <= limit);
    }
    places
}

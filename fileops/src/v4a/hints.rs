//! Follows `@@` hints to the part of the file that they name.

use memchr::memmem;

use super::outline::{block, lies_between_blocks};
use crate::fuzzy::locate::Place;
use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::key;

/// A hint that fits more lines than this says nothing.
const MAX_HINTED_LINES: usize = 256;

/// The lines that the innermost hint can mean. There are none if some hint is not in the file.
pub(super) fn hinted_lines(source: &Source, hints: &[String]) -> Vec<usize> {
    let (lines, followed) = follow(source, hints);
    if followed == hints.len() { lines } else { Vec::new() }
}

/// Follows the hints inwards as far as the file has them. Returns the lines that the last can mean, and their count.
pub(super) fn follow(source: &Source, hints: &[String]) -> (Vec<usize>, usize) {
    let mut lines: Vec<usize> = Vec::new();
    for (followed, hint) in hints.iter().enumerate() {
        let candidates = lines_like(source, hint);
        let next = |outer: &usize| {
            let first = *candidates.get(candidates.partition_point(|line| line <= outer))?;
            block(source, *outer).is_none_or(|block| block.contains(&first)).then_some(first)
        };
        let mut inner = if followed == 0 { candidates.clone() } else { lines.iter().filter_map(next).collect() };
        inner.dedup();
        if inner.is_empty() || inner.len() > MAX_HINTED_LINES {
            return (lines, followed);
        }
        lines = inner;
    }
    (lines, hints.len())
}

/// The lines that equal the hint, or else those that hold it without splitting a word.
fn lines_like(source: &Source, hint: &str) -> Vec<usize> {
    let key = key(hint);
    let finder = memmem::Finder::new(&key);
    let holding: Vec<(usize, &[u8])> = source.keyed_lines().filter(|(_, line)| finder.find(line).is_some()).collect();
    let in_word = |character: char| character == '_' || character.is_alphanumeric();
    let as_words = |line: &str| {
        line.match_indices(hint).any(|(at, _)| {
            let joins_before = hint.starts_with(in_word) && line[..at].ends_with(in_word);
            let joins_after = hint.ends_with(in_word) && line[at + hint.len()..].starts_with(in_word);
            !joins_before && !joins_after
        })
    };
    let whole: Vec<usize> = holding.iter().filter(|(_, line)| *line == key).map(|(number, _)| *number).collect();
    if !whole.is_empty() {
        return whole;
    }
    let fits = |line: &str| as_words(line) || !line.contains(hint);
    holding.into_iter().map(|(number, _)| number).filter(|number| fits(source.line(*number))).collect()
}

/// The places that a hinted line leads to. More than one means that the hint does not decide.
pub(super) fn places_under(
    source: &Source,
    head: usize,
    places: &[Place],
    best: impl Fn(Vec<Place>) -> Vec<Place>,
) -> Vec<Place> {
    let after = places.iter().filter(|place| place.lines.end > head);
    let block = block(source, head);
    let inside: Vec<Place> = after
        .clone()
        .filter(|place| block.as_ref().is_some_and(|block| place.lines.start < block.end))
        .cloned()
        .collect();
    if !inside.is_empty() {
        let inside = best(inside);
        let adjacent = inside.iter().find(|place| place.lines.start == head + 1 || place.lines.start == head);
        return adjacent.map_or_else(|| inside.clone(), |place| vec![place.clone()]);
    }
    // Past the hinted block, a place that lies wholly inside another is not the one meant.
    let is_allowed =
        |place: &&Place| block.is_none() || place.lines.clone().any(|line| lies_between_blocks(source, head, line));
    let mut following = best(after.filter(is_allowed).cloned().collect());
    if block.is_none() {
        following.truncate(1);
    }
    following
}

//! Follows `@@` hints to the part of the file that they name.

use std::ops::Range;

use memchr::memmem;

use crate::fuzzy::locate::Place;
use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::{indent, key};

/// A hint that fits more lines than this says nothing.
const MAX_HINTED_LINES: usize = 256;

/// The lines that the innermost hint can mean. There are none if some hint is not in the file.
pub(super) fn hinted_lines(source: &Source, hints: &[String]) -> Vec<usize> {
    let Some((outermost, inner)) = hints.split_first() else { return Vec::new() };
    let mut lines = lines_like(source, outermost);
    for hint in inner {
        if lines.is_empty() || lines.len() > MAX_HINTED_LINES {
            break;
        }
        let candidates = lines_like(source, hint);
        let next = |outer: &usize| {
            let first = *candidates.get(candidates.partition_point(|line| line <= outer))?;
            block(source, *outer).is_none_or(|block| block.contains(&first)).then_some(first)
        };
        lines = lines.iter().filter_map(next).collect();
        lines.dedup();
    }
    if lines.len() > MAX_HINTED_LINES { Vec::new() } else { lines }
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

/// The lines nested under this one, if any are. Brackets, comments and labels at its own depth do not end them.
fn block(source: &Source, head: usize) -> Option<Range<usize>> {
    let depth = indent(source.line(head)).len();
    let is_deeper = |line: usize| !source.is_blank(line) && indent(source.line(line)).len() > depth;
    let starts_another = |line: usize| {
        let text = source.line(line).trim();
        let is_label = text.strip_suffix(':').is_some_and(|name| name.chars().all(|c| c == '_' || c.is_alphanumeric()));
        let under_brace = || source.line(head).contains('(') && !source.line(head).trim_end().ends_with(':');
        text.starts_with(|c: char| c.is_alphanumeric() || "_@[\"'<-".contains(c))
            && text != "where"
            && !(is_label && under_brace())
    };
    let end = (head + 1..source.len()).find(|line| !is_deeper(*line) && starts_another(*line)).unwrap_or(source.len());
    (head + 1..end).any(is_deeper).then_some(head..end)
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
    // Past the hinted block, nested lines belong to some other block.
    let depth = indent(source.line(head)).len();
    let is_outer = |line: usize| !source.is_blank(line) && indent(source.line(line)).len() <= depth;
    let mut following =
        best(after.filter(|place| block.is_none() || place.lines.clone().any(is_outer)).cloned().collect());
    if block.is_none() {
        following.truncate(1);
    }
    following
}

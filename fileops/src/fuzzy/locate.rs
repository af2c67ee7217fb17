//! Strategies two to seven. One pass finds every place that differs only cosmetically,
//! and each place is then named after the first strategy that accepts it.

use std::ops::Range;

use super::change::{Change, Row};
use super::source::{Source, TooRepetitive};
use super::tokens::{Tokens, compare, indent, is_blank, push_key, respaces_string};
use super::{Excerpt, Strategy};

/// Where the old lines lie in the file.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) strategy: Strategy,
    /// The file's line for each old line that is not blank.
    pub(super) filled: Vec<usize>,
    /// All the file's lines that the old text covers.
    pub(crate) lines: Range<usize>,
    /// How many bytes of the first line come before the match.
    pub(super) prefix: usize,
    /// How many bytes of the last line come after it.
    pub(super) suffix: usize,
    /// The line in which a differing word was forgiven.
    pub(super) forgiven: Option<usize>,
}

impl Place {
    /// The whole lines from the filled line with this rank on, and the blank ones at their edges.
    pub(super) fn at_rank(source: &Source, change: &Change, old: &[usize], rank: usize) -> Self {
        let filled = source.filled[rank..rank + old.len()].to_vec();
        let (first, last) = (filled[0], filled[old.len() - 1]);
        let floor = rank.checked_sub(1).map_or(0, |previous| source.filled[previous] + 1);
        let ceiling = source.filled.get(rank + old.len()).copied().unwrap_or(source.len());
        let lines =
            first.saturating_sub(old[0]).max(floor)..(last + change.old.len() - old[old.len() - 1]).min(ceiling);
        Self { filled, ..Self::of_lines(lines) }
    }

    /// A place that holds no filled line.
    pub(crate) fn of_lines(lines: Range<usize>) -> Self {
        Self { strategy: Strategy::Exact, filled: Vec::new(), lines, prefix: 0, suffix: 0, forgiven: None }
    }

    /// The part of a line that lies inside the place.
    pub(super) fn text<'a>(&self, source: &Source<'a>, line: usize) -> &'a str {
        let text = source.line(line);
        let start = if line == self.lines.start { self.prefix } else { 0 };
        &text[start..text.len() - if line + 1 == self.lines.end { self.suffix } else { 0 }]
    }

    pub(super) fn bytes(&self, source: &Source) -> Range<usize> {
        let end = match self.suffix {
            0 => source.start(self.lines.end),
            suffix => source.start(self.lines.end - 1) + source.line(self.lines.end - 1).len() - suffix,
        };
        source.start(self.lines.start) + self.prefix..end
    }

    /// The place without its leading blank lines before this offset, unless more of it lies there.
    pub(super) fn starting_from(&self, source: &Source, offset: usize) -> Option<Self> {
        let start =
            (self.lines.start..=*self.filled.first()?).find(|line| source.start(*line) + self.prefix >= offset)?;
        Some(Self { lines: start..self.lines.end, ..self.clone() })
    }

    pub(crate) fn forgiven_line(&self, source: &Source) -> Option<Excerpt> {
        self.forgiven.map(|line| Excerpt::of(source, line..line + 1))
    }

    fn is_whole(&self) -> bool {
        self.prefix == 0 && self.suffix == 0
    }
}

pub(super) fn needle<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let mut needle = Vec::new();
    for line in lines {
        let before = needle.len();
        push_key(line, &mut needle);
        needle.extend((needle.len() > before).then_some(b'\n'));
    }
    needle.pop();
    needle
}

/// Every place that some strategy up to the seventh accepts, in order.
pub(crate) fn places(source: &Source, change: &Change) -> Result<Vec<Place>, TooRepetitive> {
    let old = change.filled();
    if old.is_empty() {
        return Ok(Vec::new());
    }
    let needle = needle(change.old.iter().copied());
    let mut places = Vec::new();
    for offset in source.find_keys(&needle)? {
        let ((rank, start), (last_rank, end)) = (source.rank_at(offset), source.rank_at(offset + needle.len()));
        let ends_early = end < source.key(last_rank).len();
        let claims_start = change.starts_line || indent(change.old[0]).len() > 1 || change.old[0].starts_with('\t');
        if (start > 0 && claims_start) || (ends_early && change.ends_line) {
            continue;
        }
        let mut place = Place::at_rank(source, change, &old, rank);
        source.spend(place.bytes(source).len())?;
        if start > 0 {
            let Some(gap) = cut(source.line(place.lines.start), start) else { continue };
            place.prefix = if indent(change.old[0]).is_empty() { gap.end } else { gap.start };
        }
        if ends_early {
            let line = source.line(place.lines.end - 1);
            let Some(gap) = cut(line, end) else { continue };
            let takes_gap = change.old[change.old.len() - 1].ends_with([' ', '\t']);
            place.suffix = line.len() - if takes_gap { gap.end } else { gap.start };
        }
        if let Some(strategy) = first_to_accept(source, change, &old, &place) {
            places.push(Place { strategy, ..place });
        }
    }
    Ok(places)
}

/// The gap at which a match starts or ends inside a line. It may not split a name such as `a.b` or `a-b`.
fn cut(line: &str, key_offset: usize) -> Option<Range<usize>> {
    let tokens = Tokens::of(line);
    let index = tokens.gap_at_key_offset(key_offset).filter(|index| (1..tokens.len()).contains(index))?;
    let separates = |token: &str| token.starts_with(|c: char| "()[]{}<>,;:\"'`".contains(c) || c >= '\u{2000}');
    let clean = !tokens.gap(index).is_empty() || separates(tokens.get(index - 1)) || separates(tokens.get(index));
    clean.then(|| tokens.gap_span(index))
}

fn first_to_accept(source: &Source, change: &Change, old: &[usize], place: &Place) -> Option<Strategy> {
    let mut strategy = Strategy::Exact;
    let mut reindented = Vec::new();
    if changes_another_string(source, change, place) {
        return None;
    }
    for (rank, (&at, &line)) in old.iter().zip(&place.filled).enumerate() {
        let (typed, found) = (change.old[at], place.text(source, line));
        strategy = strategy.max(compare(typed, found).filter(|likeness| likeness.differences.is_empty())?.strategy);
        if indent(typed) != indent(found) {
            reindented.push(rank);
        }
        if rank > 0 && at - old[rank - 1] != line - place.filled[rank - 1] {
            strategy = strategy.max(Strategy::WhitespaceNormalized);
        }
    }
    let (typed, found) = (indent(change.old[old[0]]), indent(place.text(source, place.filled[0])));
    let indentation = match reindented[..] {
        [] => Strategy::Exact,
        [0] if typed.is_empty() && !change.starts_line => Strategy::LineTrimmed,
        [0] if typed.strip_suffix(found) == Some(" ") || (found.is_empty() && old.len() > 1) => {
            Strategy::TrimmedBoundary
        }
        _ => Strategy::IndentationFlexible,
    };
    let blank_edges = (place.filled[0] - place.lines.start, place.lines.end - place.filled[old.len() - 1]);
    if blank_edges != (old[0], change.old.len() - old[old.len() - 1]) {
        strategy = strategy.max(Strategy::TrimmedBoundary);
    }
    Some(strategy.max(indentation))
}

/// A space inside quotes is part of a value, so a line that is changed or deleted must have it as the file does.
pub(super) fn changes_another_string(source: &Source, change: &Change, place: &Place) -> bool {
    let filled =
        change.rows.iter().filter_map(|row| Some((*row, change.old[row.old()?]))).filter(|row| !is_blank(row.1));
    filled
        .zip(&place.filled)
        .any(|((row, typed), line)| !change.leaves_alone(row) && respaces_string(typed, place.text(source, *line)))
}

/// Keeps the places of the first strategy that finds any, where that is real evidence: whole lines with
/// the right indentation beat looser places, but of two places that are both loose neither is the better.
pub(crate) fn best(mut places: Vec<Place>, change: &Change) -> Vec<Place> {
    let decisive = change.old.len() > 1 || (change.starts_line && change.ends_line);
    let first = places.iter().filter(|place| place.is_whole()).map(|place| place.strategy).min();
    if let Some(first) = first.filter(|first| decisive && *first <= Strategy::WhitespaceNormalized) {
        places.retain(|place| place.strategy <= first);
    }
    places
}

/// What stands beside a match inside a line must stay on that line, so the edit must keep the line outermost.
pub(super) fn keeps_cut_lines(change: &Change, place: &Place) -> bool {
    let is_pair = |row: Option<&Row>| matches!(row, Some(Row::Pair(..)));
    let deletes_fragment = change.old.len() == 1 && change.new.is_empty();
    deletes_fragment
        || ((place.prefix == 0 || is_pair(change.rows.first())) && (place.suffix == 0 || is_pair(change.rows.last())))
}

//! Strategies eight and nine: a long block in which one word of one line is misspelt.
//!
//! Another real word is never forgiven. It is often all that tells the block that the model remembers, which is gone,
//! from its twin, which must not be edited.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::change::Change;
use super::excerpt::Matches;
use super::locate::first_ranks;
use super::misspelling::is_misspelling;
use super::place::Place;
use super::refusal::{Reason, Refusal};
use super::source::{Source, TooRepetitive};
use super::strategy::Strategy;
use super::tokens::{Difference, Tokens, compare, holds_whole_words, is_word, joined_keys, key};

const MIN_LINES: usize = 5;
/// Closing brackets prove nothing, so some of the lines that do match must hold words.
const MIN_TELLING_LINES: usize = 2;
/// How many lines a rival block may have gained.
const RIVAL_SLACK: usize = 3;

/// The one place that differs only by a misspelt word, if there is one. It starts `within` these lines.
pub(crate) fn place(source: &Source, change: &Change, within: Range<usize>) -> Result<Option<Place>, Refusal> {
    let old = change.filled();
    if old.len() < MIN_LINES {
        return Ok(None);
    }
    let keys = old.iter().map(|at| key(change.old[*at])).collect();
    let block = Block { source, change, old, keys };
    let windows = block.close_windows(within)?;
    for window in &windows {
        let Some(odd) = window.odd_line else { continue };
        let place = Place::at_rank(source, change, &block.old, window.rank);
        source.spend(place.bytes(source).len())?;
        if !block.is_forgivable(&place, odd)? {
            continue;
        }
        if let Some(rival) = block.rearranged_rival(window.rank, odd)? {
            return Err(Refusal::ambiguous(source, &Matches::from_iter([place.lines, rival])));
        }
        if windows.len() > 1 {
            let rivals = windows.iter().map(|window| block.lines(window.rank..window.rank + block.len()));
            return Err(Refusal::ambiguous(source, &rivals.collect()));
        }
        let at_edge = odd == 0 || odd + 1 == block.len();
        let strategy = if at_edge { Strategy::ContextAware } else { Strategy::BlockAnchor };
        return Ok(Some(Place { strategy, forgiven: Some(place.filled[odd]), ..place }));
    }
    Ok(None)
}

/// The filled old lines of a change, to be compared with the file's.
struct Block<'a> {
    source: &'a Source<'a>,
    change: &'a Change<'a>,
    /// The index of each among the old lines.
    old: Vec<usize>,
    keys: Vec<Vec<u8>>,
}

/// A run of the file's filled lines that nearly equals the block.
struct Window {
    rank: usize,
    /// The position of the line that differs, if exactly one does.
    odd_line: Option<usize>,
}

impl<'a> Block<'a> {
    fn len(&self) -> usize {
        self.old.len()
    }

    fn typed(&self, position: usize) -> &'a str {
        self.change.old[self.old[position]]
    }

    fn lines(&self, ranks: Range<usize>) -> Range<usize> {
        self.source.filled[ranks.start]..self.source.filled[ranks.end - 1] + 1
    }

    /// The tokens in which a line of the block differs from a line of the file, if the two split alike.
    fn differences(&self, position: usize, line: usize) -> Option<Vec<Difference<'a>>> {
        Some(compare(self.typed(position), self.source.line(line))?.differences)
    }

    /// The windows that differ in at most one line, and those that differ by one word in each of two.
    fn close_windows(&self, within: Range<usize>) -> Result<Vec<Window>, TooRepetitive> {
        let mut windows = Vec::new();
        for rank in self.candidate_ranks(within)? {
            let is_one_word_off = |position: usize| {
                self.differences(position, self.source.filled[rank + position]).is_some_and(|words| words.len() == 1)
            };
            match self.first_odd_lines(rank)?[..] {
                [] => windows.push(Window { rank, odd_line: None }),
                [only] => windows.push(Window { rank, odd_line: Some(only) }),
                [first, second] if is_one_word_off(first) && is_one_word_off(second) => {
                    windows.push(Window { rank, odd_line: None });
                }
                _ => {}
            }
        }
        Ok(windows)
    }

    /// Where a close window can start. It differs in two lines at most, so it has one of the three rarest.
    fn candidate_ranks(&self, within: Range<usize>) -> Result<BTreeSet<usize>, TooRepetitive> {
        let ranks = first_ranks(self.source, self.len(), within);
        let occurrences =
            |position: usize| self.source.with_key(&self.keys[position], ranks.start + position..ranks.end + position);
        let mut positions: Vec<usize> = (0..self.len()).collect();
        positions.sort_by_cached_key(|position| occurrences(*position).len());
        let mut candidates = BTreeSet::new();
        for position in positions.into_iter().take(3) {
            self.source.spend(occurrences(position).len())?;
            candidates.extend(occurrences(position).iter().map(|entry| entry.rank() - position));
        }
        Ok(candidates)
    }

    /// The positions of the first three lines that differ from the window at this rank.
    fn first_odd_lines(&self, rank: usize) -> Result<Vec<usize>, TooRepetitive> {
        let mut odd_lines = Vec::new();
        for (position, key) in self.keys.iter().enumerate() {
            if self.source.key(rank + position) == key {
                self.source.spend(key.len())?;
                continue;
            }
            odd_lines.push(position);
            if odd_lines.len() == 3 {
                break;
            }
        }
        Ok(odd_lines)
    }

    /// Another place that has the odd line just as it was typed, among most of the block's other lines.
    /// That is likely the block meant, with lines added, dropped or moved since the model saw it.
    fn rearranged_rival(&self, rank: usize, odd: usize) -> Result<Option<Range<usize>>, TooRepetitive> {
        let source = self.source;
        let is_outside = |other: &usize| !(rank..rank + self.len()).contains(other);
        let twins = source.with_key(&self.keys[odd], 0..source.filled.len()).iter().map(|entry| entry.rank());
        for twin in twins.filter(|twin| is_outside(twin) && source.key(*twin) == self.keys[odd]) {
            let start = twin.saturating_sub(odd + RIVAL_SLACK);
            let end = source.filled.len().min(twin + self.len() - odd + RIVAL_SLACK);
            let present: HashSet<&[u8]> = (start..end).filter(is_outside).map(|other| source.key(other)).collect();
            source.spend((start..end).map(|other| source.key(other).len()).sum())?;
            source.spend(self.keys.iter().map(Vec::len).sum())?;
            let missing = self.keys.iter().filter(|key| !present.contains(&key[..])).count();
            if missing <= self.len() / 4 {
                return Ok(Some(self.lines(start..end)));
            }
        }
        Ok(None)
    }

    /// Whether the place differs from the block only by one misspelt word, in the line at the position `odd`.
    fn is_forgivable(&self, place: &Place, odd: usize) -> Result<bool, TooRepetitive> {
        let differences = |position: usize| self.differences(position, place.filled[position]);
        let Some(&[word]) = differences(odd).as_deref() else { return Ok(false) };
        let others = (0..self.len()).filter(|position| *position != odd);
        let others_match = others.clone().all(|position| differences(position).is_some_and(|words| words.is_empty()));
        let telling: HashSet<&str> =
            others.map(|position| self.typed(position)).filter(|line| Tokens::of(line).iter().any(is_word)).collect();
        if !others_match || telling.len() < MIN_TELLING_LINES || !is_misspelling(word.typed, word.found) {
            return Ok(false);
        }
        if place.changes_another_string(self.source, self.change) || self.spreads(word.typed, odd) {
            return Ok(false);
        }
        Ok(!is_word_of(self.source, word.typed)?)
    }

    /// Whether the edit would write the misspelt word into another line than the one that it was found in.
    fn spreads(&self, word: &str, odd: usize) -> bool {
        let other_rows = self.change.rows.iter().filter(|row| row.old() != Some(self.old[odd]));
        other_rows.filter_map(|row| row.new_line()).any(|new| holds_whole_words(self.change.new[new], word))
    }
}

fn is_word_of(source: &Source, word: &str) -> Result<bool, TooRepetitive> {
    for rank in source.with_words_of(word) {
        let line = source.line(source.filled[rank]);
        source.spend(line.len())?;
        if holds_whole_words(line, word) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Refuses when the new lines, as typed or as they would be written, already stand in the file.
/// An edit that only trims the block's edges always finds them inside the block, which proves nothing.
pub(super) fn check_not_applied(source: &Source, change: &Change, place: &Place, written: &str) -> Result<(), Refusal> {
    for needle in [joined_keys(change.new.iter().copied()), joined_keys(written.lines())] {
        for ranks in possible_occurrences(source, &needle) {
            source.spend(needle.len())?;
            let keys = needle.split(|byte| *byte == b'\n');
            if !ranks.clone().map(|rank| source.key(rank)).eq(keys) {
                continue;
            }
            let lines = source.filled[ranks.start]..source.filled[ranks.end - 1] + 1;
            let is_inside = place.lines.contains(&lines.start) && lines.end <= place.lines.end;
            let trims_block = is_inside && ranks.len() < place.filled.len();
            if !trims_block {
                return Err(Refusal::at(Reason::AlreadyApplied, source, lines));
            }
        }
    }
    Ok(())
}

/// The runs of filled lines that have the rarest of these joined keys in the right position.
fn possible_occurrences(source: &Source, needle: &[u8]) -> Vec<Range<usize>> {
    let keys: Vec<&[u8]> = needle.split(|byte| *byte == b'\n').collect();
    let ranks = first_ranks(source, keys.len(), 0..source.len());
    let occurrences = |position: usize| source.with_key(keys[position], ranks.start + position..ranks.end + position);
    let rarest = (0..keys.len()).min_by_key(|position| occurrences(*position).len()).unwrap_or_default();
    let starts = occurrences(rarest).iter().map(|entry| entry.rank() - rarest);
    starts.map(|start| start..start + keys.len()).collect()
}

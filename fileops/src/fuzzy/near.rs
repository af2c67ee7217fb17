//! Strategies eight and nine: a long block in which one word of one line is wrong.

use std::collections::HashSet;
use std::ops::Range;

use super::Strategy;
use super::change::Change;
use super::locate::{Place, changes_another_string, needle};
use super::refusal::{Reason, Refusal};
use super::source::{Source, TooRepetitive};
use super::tokens::{Tokens, compare, is_word, key};

const MIN_LINES: usize = 5;
/// Closing brackets prove nothing, so some of the lines that do match must hold words.
const MIN_TELLING_LINES: usize = 2;
/// How many lines a rival block may have gained.
const RIVAL_SLACK: usize = 3;
const MIN_MISSPELT_LETTERS: usize = 4;

/// The one place that differs by a forgivable word, if there is one.
pub(crate) fn place(source: &Source, change: &Change) -> Result<Option<Place>, Refusal> {
    let old = change.filled();
    if old.len() < MIN_LINES {
        return Ok(None);
    }
    let close = close_windows(source, change, &old)?;
    let mut found = None;
    for &(rank, odd) in &close {
        let place = Place::at_rank(source, change, &old, rank);
        source.spend(place.bytes(source).len())?;
        if let Some(odd) = odd.filter(|odd| forgivable(source, change, &old, &place, *odd)) {
            if let Some(rival) = rearranged_rival(source, change, &old, rank, odd)? {
                return Err(Refusal::ambiguous(source, [place.lines, rival].into_iter()));
            }
            let at_edge = odd == 0 || odd + 1 == old.len();
            let strategy = if at_edge { Strategy::ContextAware } else { Strategy::BlockAnchor };
            found = Some(Place { strategy, forgiven: Some(place.filled[odd]), ..place });
            break;
        }
    }
    if found.is_some() && close.len() > 1 {
        let lines = |rank: usize| source.filled[rank]..source.filled[rank + old.len() - 1] + 1;
        return Err(Refusal::ambiguous(source, close.iter().map(|(rank, _)| lines(*rank))));
    }
    Ok(found)
}

/// The windows that differ in one line, with that line's index, and those that differ by a word in each of two.
fn close_windows(
    source: &Source,
    change: &Change,
    old: &[usize],
) -> Result<Vec<(usize, Option<usize>)>, TooRepetitive> {
    let keys: Vec<Vec<u8>> = old.iter().map(|at| key(change.old[*at])).collect();
    let mut close = Vec::new();
    for rank in 0..(source.filled.len() + 1).saturating_sub(old.len()) {
        let mut work = 0;
        let mut odd = (0..old.len()).filter(|at| {
            let same = source.key(rank + at) == keys[*at];
            work += if same { keys[*at].len() } else { 0 };
            !same
        });
        let one_word_off = |at: usize| {
            let (typed, found) = (change.old[old[at]], source.line(source.filled[rank + at]));
            compare(typed, found).is_some_and(|likeness| likeness.differences.len() == 1)
        };
        match [odd.next(), odd.next(), odd.next()] {
            [only, None, _] => close.push((rank, only)),
            [Some(first), Some(second), None] if one_word_off(first) && one_word_off(second) => {
                close.push((rank, None))
            }
            _ => {}
        }
        source.spend(work)?;
    }
    Ok(close)
}

/// Another place that has the odd line just as it was typed, among most of the block's other lines.
/// That is likely the block meant, with lines added, dropped or moved since the model saw it.
fn rearranged_rival(
    source: &Source,
    change: &Change,
    old: &[usize],
    rank: usize,
    odd: usize,
) -> Result<Option<Range<usize>>, TooRepetitive> {
    let keys: Vec<Vec<u8>> = old.iter().map(|at| key(change.old[*at])).collect();
    let is_outside = |other: &usize| !(rank..rank + old.len()).contains(other);
    for twin in (0..source.filled.len()).filter(|other| is_outside(other) && source.key(*other) == keys[odd]) {
        let around =
            twin.saturating_sub(odd + RIVAL_SLACK)..source.filled.len().min(twin + old.len() - odd + RIVAL_SLACK);
        let present: HashSet<&[u8]> = around.clone().filter(is_outside).map(|other| source.key(other)).collect();
        source.spend(around.clone().map(|other| source.key(other).len()).chain(keys.iter().map(Vec::len)).sum())?;
        if keys.iter().filter(|key| !present.contains(&key[..])).count() <= old.len() / 4 {
            return Ok(Some(source.filled[around.start]..source.filled[around.end - 1] + 1));
        }
    }
    Ok(None)
}

fn forgivable(source: &Source, change: &Change, old: &[usize], place: &Place, odd: usize) -> bool {
    let differences = |at: usize| compare(change.old[old[at]], source.line(place.filled[at])).map(|x| x.differences);
    let others = || (0..old.len()).filter(|at| *at != odd);
    let Some([(typed, found)]) = differences(odd).and_then(|list| <[_; 1]>::try_from(list).ok()) else { return false };
    let telling: HashSet<&str> =
        others().map(|at| change.old[old[at]]).filter(|line| Tokens::of(line).iter().any(is_word)).collect();
    let left_alone = change.rows.iter().any(|row| row.old() == Some(old[odd]) && change.leaves_alone(*row));
    telling.len() >= MIN_TELLING_LINES
        && !changes_another_string(source, change, place)
        && others().all(|at| differences(at).is_some_and(|list| list.is_empty()))
        && if left_alone { are_other_words(typed, found) } else { is_misspelling(source, typed, found) }
}

/// Numbers are not words, and neither is the number that tells `item_1` from `item_2`.
fn are_other_words(typed: &str, found: &str) -> bool {
    let is_name = |token: &str| is_word(token) && !token.starts_with(char::is_numeric);
    let letters = |token: &str| token.replace(char::is_numeric, "");
    is_name(typed) && is_name(found) && letters(typed) != letters(found)
}

/// Two neighbouring letters are swapped, and the result is not itself a word of this file.
fn is_misspelling(source: &Source, typed: &str, found: &str) -> bool {
    let (mut letters, right): (Vec<char>, Vec<char>) = (typed.chars().collect(), found.chars().collect());
    let Some(at) = letters.iter().zip(&right).position(|(left, right)| left != right) else { return false };
    if letters.len() < MIN_MISSPELT_LETTERS.max(at + 2) || !letters[at..at + 2].iter().all(|c| c.is_alphabetic()) {
        return false;
    }
    letters.swap(at, at + 1);
    let in_word = |character: char| character == '_' || character.is_alphanumeric();
    let stands_alone =
        |at: usize| !source.text[..at].ends_with(in_word) && !source.text[at + typed.len()..].starts_with(in_word);
    letters == right
        && are_other_words(typed, found)
        && !source.text.match_indices(typed).any(|(at, _)| stands_alone(at))
}

/// Refuses when the new lines, as typed or as they would be written, already stand in the file.
/// An edit that only trims the block's edges always finds them inside the block, which proves nothing.
pub(super) fn check_not_applied(source: &Source, change: &Change, place: &Place, written: &str) -> Result<(), Refusal> {
    for needle in [needle(change.new.iter().copied()), needle(written.lines())] {
        if needle.is_empty() {
            continue;
        }
        for offset in source.find_keys(&needle)? {
            let ((first, start), (last, end)) = (source.rank_at(offset), source.rank_at(offset + needle.len()));
            let lines = source.filled[first]..source.filled[last] + 1;
            let inside = place.lines.contains(&lines.start) && lines.end <= place.lines.end;
            let trims_block = inside && last - first + 1 < place.filled.len();
            if start == 0 && end == source.key(last).len() && !trims_block {
                return Err(Refusal::at(Reason::AlreadyApplied, source, lines));
            }
        }
    }
    Ok(())
}

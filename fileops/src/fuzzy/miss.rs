//! Explains a miss: that the new text is there already, or which lines come closest to the old text.
//!
//! Resemblance only ever chooses what to show. No edit rests on it.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use super::change::Change;
use super::excerpt::Excerpt;
use super::locate;
use super::refusal::{Reason, Refusal};
use super::source::Source;
use super::tokens::{Tokens, is_word, joined_keys, key};

const TRIGRAM_SLOTS: usize = 1 << 16;
/// How many filled lines away from the closest ones the old text's first and last lines are looked for.
const MAX_REACH: usize = 400;
/// New text of fewer characters than this stands in most files by chance, unless it is a whole line.
const MIN_TELLING_BYTES: usize = 5;

/// The refusal for a change whose old text is nowhere in the file.
pub(crate) fn explain(source: &Source, change: &Change) -> Refusal {
    let keys: Vec<Vec<u8>> = change.old.iter().map(|line| key(line)).filter(|key| !key.is_empty()).collect();
    let typed: HashSet<&[u8]> = keys.iter().map(Vec::as_slice).collect();
    let closest = closest_ranks(source, &keys, &typed).map(|ranks| {
        let first = source.filled[ranks.start];
        let last = source.filled[ranks.end - 1];
        first.saturating_sub(1)..source.len().min(last + 2)
    });
    let quote = |lines: Range<usize>| Excerpt::stressing(source, lines, |line| !typed.contains(&key(line)[..]));
    let Some(made) = lines_with_new_text(source, change) else {
        return Refusal { reason: Reason::NotFound, excerpts: closest.map(quote).into_iter().collect() };
    };
    let excerpts = match closest {
        Some(closest) if closest.start <= made.end && made.start <= closest.end => {
            vec![quote(closest.start.min(made.start)..closest.end.max(made.end))]
        }
        // The new text may stand elsewhere by chance, so the lines for a retry are shown as well.
        Some(closest) => vec![quote(made), quote(closest)],
        None => vec![quote(made)],
    };
    Refusal { reason: Reason::AlreadyApplied, excerpts }
}

/// The first place where the new text stands, if finding it says anything about the edit.
fn lines_with_new_text(source: &Source, change: &Change) -> Option<Range<usize>> {
    let writes_words = change.written_lines().any(|line| Tokens::of(line).iter().any(is_word));
    // What is left of a block after its first or last lines are deleted is in the file either way.
    let keeps_ends = [change.rows.first(), change.rows.last()].into_iter().flatten().all(|row| !row.is_delete());
    let is_long = joined_keys(change.new.iter().copied()).len() >= MIN_TELLING_BYTES;
    if !(writes_words || (is_long && keeps_ends)) {
        return None;
    }
    let made = change.of_new_lines();
    let place = locate::places(source, &made).map_while(Result::ok).find(|place| is_long || place.is_whole_lines())?;
    Some(place.lines)
}

/// The ranks of the lines that most resemble the old ones, from the first of those to the last.
fn closest_ranks(source: &Source, keys: &[Vec<u8>], typed: &HashSet<&[u8]>) -> Option<Range<usize>> {
    let window = best_window(resemblance(source, keys, typed), keys.len().min(source.filled.len()))?;
    let first = keys.first()?;
    let last = keys.last()?;
    // The old text may start or end inside a line, but a short piece of one is found anywhere.
    let is_first = |rank: &usize| {
        source.key(*rank) == first || (first.len() >= MIN_TELLING_BYTES && source.key(*rank).ends_with(first))
    };
    let is_last = |rank: &usize| {
        source.key(*rank) == last || (last.len() >= MIN_TELLING_BYTES && source.key(*rank).starts_with(last))
    };
    let start = (0..window.end).rev().take(window.len() + MAX_REACH).find(is_first).unwrap_or(window.start);
    // A last line such as `}` occurs often, so it is looked for below the last line that is known to match.
    let matched_end = window.clone().rfind(|rank| typed.contains(source.key(*rank))).unwrap_or(window.start);
    let end =
        (matched_end..source.filled.len()).take(window.len() + MAX_REACH).find(is_last).map_or(0, |rank| rank + 1);
    Some(start.min(window.start)..end.max(window.end))
}

/// The run of so many scores that has the highest sum, unless all are zero.
fn best_window(scores: impl Iterator<Item = usize>, length: usize) -> Option<Range<usize>> {
    let mut window = VecDeque::with_capacity(length + 1);
    let mut sum = 0;
    let mut best_sum = 0;
    let mut best = None;
    for (position, score) in scores.enumerate() {
        window.push_back(score);
        sum += score;
        if window.len() > length {
            sum -= window.pop_front().unwrap_or_default();
        }
        if window.len() == length && sum > best_sum {
            best_sum = sum;
            best = Some(position + 1 - length..position + 1);
        }
    }
    best
}

/// Scores each filled line by the runs of three bytes that it shares with the old lines.
fn resemblance(source: &Source, keys: &[Vec<u8>], typed: &HashSet<&[u8]>) -> impl Iterator<Item = usize> {
    let mut is_known = vec![false; TRIGRAM_SLOTS];
    for run in keys.iter().flat_map(|key| key.windows(3)) {
        is_known[slot(run)] = true;
    }
    let longest = keys.iter().map(Vec::len).max().unwrap_or(0);
    let score = move |key: &[u8]| {
        let shared = key.windows(3).filter(|run| is_known[slot(run)]).count();
        // The share of the line counts as well, so that a long line does not win by its length.
        let likeness = 16 * shared.min(longest) * shared / key.len();
        let is_equal = shared == key.len().saturating_sub(2) && typed.contains(key);
        if is_equal { likeness + 16 * key.len() } else { likeness }
    };
    (0..source.filled.len()).map(move |rank| score(source.key(rank)))
}

/// Hashes a run of three bytes to one of [`TRIGRAM_SLOTS`].
fn slot(run: &[u8]) -> usize {
    let value = u32::from_le_bytes([run[0], run[1], run[2], 0]);
    (value.wrapping_mul(0x9e37_79b1) >> 16) as usize
}

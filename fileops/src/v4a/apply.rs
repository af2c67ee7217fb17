//! Finds each hunk's place through the fuzzy chain, and applies it.

use super::hints::{follow, hinted_lines, places_under};
use super::{Hunk, Sign};
use crate::fuzzy::change::{Change, Row};
use crate::fuzzy::decode::{Reading, readings};
use crate::fuzzy::locate::{self, Place};
use crate::fuzzy::source::{Source, spliced};
use crate::fuzzy::{self, Attempt, BOM, Excerpt, Refusal, Strategy};

/// Each hunk and each hint is one pass over the text, so their number times its size is bounded.
const MAX_SCANNED_BYTES: usize = 1 << 30;

/// A text with hunks applied.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The whole text afterwards.
    pub text: String,
    /// The latest strategy that any hunk needed.
    pub strategy: Strategy,
    /// The lines in which a differing word was forgiven.
    pub forgiven: Vec<Excerpt>,
}

/// A hunk that could not be applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("hunk {hunk}: {failure}")]
#[non_exhaustive]
pub struct HunkError {
    /// Which one, from 1.
    pub hunk: usize,
    /// Why not.
    pub failure: HunkFailure,
}

/// Why a hunk could not be applied. Line numbers count the hunks before it as applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HunkFailure {
    /// The chain refused it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It needs its hint, which is not in the file.
    #[error("its @@ hint does not name a line of the file. Copy the hint from the file, or add lines of context")]
    HintNotFound,
    /// Its lines are in the file, but not where its hint or `*** End of File` says.
    #[error(
        "its lines are in the file, but not where its @@ hint or End of File marker says. Correct that, or leave it out"
    )]
    Elsewhere(Vec<Excerpt>),
    /// It only adds, and has nothing but a line number to say where.
    #[error("a line number alone does not place new lines. Add the line above them as context")]
    OnlyNumbered,
    /// There are too many hunks for a text of this size.
    #[error("there are too many hunks for a file of this size. Send them in several patches")]
    TooMany,
}

impl HunkFailure {
    /// The places that matched, or else the closest lines.
    pub fn excerpts(&self) -> &[Excerpt] {
        match self {
            Self::Refused(Refusal { excerpts, .. }) | Self::Elsewhere(excerpts) => excerpts,
            Self::HintNotFound | Self::OnlyNumbered | Self::TooMany => &[],
        }
    }
}

/// Applies hunks in order. They match whole lines, and their context is never rewritten.
pub fn apply(text: &str, hunks: &[Hunk]) -> Result<Applied, HunkError> {
    let body = text.strip_prefix(BOM).unwrap_or(text);
    let passes: usize = hunks.iter().map(|hunk| 1 + hunk.hints.len()).sum();
    if passes.saturating_mul(text.len()) > MAX_SCANNED_BYTES {
        return Err(HunkError { hunk: hunks.len(), failure: HunkFailure::TooMany });
    }
    let mut applied = Applied { text: body.to_owned(), strategy: Strategy::Exact, forgiven: Vec::new() };
    let mut cursor = 0;
    for index in 0..hunks.len() {
        let is_anchored = index > 0 && !hunks[index - 1].changes_anything();
        cursor = apply_first(&mut applied, &hunks[index..], cursor, is_anchored)
            .map_err(|failure| HunkError { hunk: index + 1, failure })?;
    }
    applied.text.insert_str(0, &text[..text.len() - body.len()]);
    Ok(applied)
}

/// Applies the first of the hunks, and returns the line after its last change, where the next is looked for first.
/// It `is_anchored` if the hunk before it was only context; the cursor is then the line after that.
fn apply_first(applied: &mut Applied, hunks: &[Hunk], cursor: usize, is_anchored: bool) -> Result<usize, HunkFailure> {
    let source = Source::new(&applied.text);
    let mut hunk = hunks[0].with_empty_lines_added(|hunk| has_every_blank_line(&source, hunk));
    let blank_lines = hunk.take_leading_empty_lines();
    let restored = with_unsigned_context(&source, &hunk);
    let hunk = restored.as_ref().unwrap_or(&hunk);
    let readings = decodings(hunk);
    let attempts = attempts(hunk, &readings);
    let (attempt, place) = if attempts[0].change.old.is_empty() {
        let point = insertion_point(&source, hunk, cursor, is_anchored)?;
        let line = point + (point..source.len()).take(blank_lines).take_while(|line| source.is_blank(*line)).count();
        (&attempts[0], Place::of_lines(line..line))
    } else {
        let (attempt, places) = find(&source, &attempts)?;
        (attempt, choose(&source, hunk, &hunks[1..], &attempt.change, places, cursor)?)
    };
    let splice = attempt.rewrite(&source, &place)?;
    let written = splice.text.lines().count();
    let trailing_context = hunk.lines.iter().rev().take_while(|line| line.0 == Sign::Context).count();
    let trailing_context = if hunk.changes_anything() { trailing_context } else { 0 };
    let floor = if restored.is_some() { Strategy::IndentationFlexible } else { attempt.floor };
    applied.strategy = applied.strategy.max(place.strategy).max(floor);
    applied.forgiven.extend(place.forgiven_line(&source));
    applied.text = spliced(&applied.text, &[splice]);
    Ok(place.lines.start + written.saturating_sub(trailing_context))
}

fn has_every_blank_line(source: &Source, hunk: &Hunk) -> bool {
    let change = plain_change(hunk);
    let places = locate::places(source, &change).unwrap_or_default();
    places.iter().any(|place| place.lines.len() >= change.old.len())
}

/// The hunk as it reads if its context was copied without signs, provided that only then its indentation fits.
/// Otherwise the space taken for a sign would pass for a narrower margin, and new lines would be pushed in by one.
fn with_unsigned_context(source: &Source, hunk: &Hunk) -> Option<Hunk> {
    let filled = |sign| hunk.lines.iter().filter(move |line| line.0 == sign && !fuzzy::tokens::is_blank(&line.1));
    // Such a hunk may as well have left out a margin of one space.
    let is_flush = filled(Sign::Added).any(|line| !line.1.starts_with(' '));
    if is_flush && hunk.unsigned.is_empty() && filled(Sign::Removed).next().is_none() {
        return None;
    }
    let mut restored = hunk.clone();
    for (index, (sign, text)) in restored.lines.iter_mut().enumerate() {
        if *sign == Sign::Context && !text.is_empty() && hunk.unsigned.binary_search(&index).is_err() {
            text.insert(0, ' ');
        }
    }
    let fits = |hunk: &Hunk| {
        let places = locate::places(source, &plain_change(hunk)).unwrap_or_default();
        places.iter().any(|place| place.strategy <= Strategy::WhitespaceNormalized)
    };
    (restored != *hunk && !fits(hunk) && fits(&restored)).then_some(restored)
}

fn decodings(hunk: &Hunk) -> Vec<Reading> {
    let side = |sign| hunk.without(sign).flat_map(|line| [line, "\n"]).collect::<String>();
    let (old, new) = (side(Sign::Added), side(Sign::Removed));
    let same_shape = |left: &str, right: &str| left.lines().count() == right.lines().count();
    let mut readings = readings(&old, &new);
    readings.retain(|reading| same_shape(&reading.old, &old) && same_shape(&reading.new, &new));
    readings
}

fn attempts<'a>(hunk: &'a Hunk, readings: &'a [Reading]) -> Vec<Attempt<'a>> {
    let decoded = readings.iter().map(|reading| Attempt {
        change: change(hunk, reading.old.lines().collect(), reading.new.lines().collect()),
        floor: Strategy::EscapeNormalized,
        unclear: reading.unclear,
    });
    [Attempt { change: plain_change(hunk), floor: Strategy::Exact, unclear: false }]
        .into_iter()
        .chain(decoded)
        .collect()
}

fn plain_change(hunk: &Hunk) -> Change<'_> {
    change(hunk, hunk.without(Sign::Added).collect(), hunk.without(Sign::Removed).collect())
}

/// The signs say which lines stay; only within a run of `-` and `+` is there anything to work out.
fn change<'a>(hunk: &Hunk, old: Vec<&'a str>, new: Vec<&'a str>) -> Change<'a> {
    let mut change = Change { old, new, rows: Vec::new(), starts_line: true, ends_line: true };
    let (mut old, mut new) = (0, 0);
    for run in hunk.lines.chunk_by(|left, right| left.0 != Sign::Context && right.0 != Sign::Context) {
        let count = |absent| run.iter().filter(|line| line.0 != absent).count();
        let (old_end, new_end) = (old + count(Sign::Added), new + count(Sign::Removed));
        match run[0].0 {
            Sign::Context => change.rows.push(Row::Pair(old, new)),
            Sign::Removed | Sign::Added => change.align(old..old_end, new..new_end),
        }
        (old, new) = (old_end, new_end);
    }
    change
}

fn find<'a, 'b>(source: &Source, attempts: &'a [Attempt<'b>]) -> Result<(&'a Attempt<'b>, Vec<Place>), Refusal> {
    let blank = blank_places(source, &attempts[0].change);
    if !blank.is_empty() {
        return Ok((&attempts[0], blank));
    }
    fuzzy::find(source, attempts)?.ok_or_else(|| Refusal::not_found(source, &attempts[0].change.old))
}

/// The places for a hunk whose old lines are all blank, which the chain has nothing to find by.
fn blank_places(source: &Source, change: &Change) -> Vec<Place> {
    if change.old.is_empty() || !change.old.iter().all(|line| fuzzy::tokens::is_blank(line)) {
        return Vec::new();
    }
    let mut run = 0;
    let ends = (0..source.len()).filter(|line| {
        run = if source.is_blank(*line) { run + 1 } else { 0 };
        run >= change.old.len()
    });
    ends.map(|end| Place::of_lines(end + 1 - change.old.len()..end + 1)).collect()
}

/// A hunk that only adds goes after its hinted line or its anchor, or else at the end.
fn insertion_point(source: &Source, hunk: &Hunk, cursor: usize, is_anchored: bool) -> Result<usize, HunkFailure> {
    if hunk.hints.is_empty() || hunk.at_end_of_file {
        return match hunk.stated_line {
            _ if hunk.at_end_of_file => Ok(source.len()),
            _ if is_anchored => Ok(cursor),
            Some(1) => Ok(0),
            // Models miscount, so a number is believed only at the file's edges.
            Some(line) if line <= source.len() => Err(HunkFailure::OnlyNumbered),
            _ => Ok(source.len()),
        };
    }
    let lines = preferring(hinted_lines(source, &hunk.hints), |line| line + 1 >= cursor);
    match lines[..] {
        [] => Err(HunkFailure::HintNotFound),
        [line] => Ok(line + 1),
        _ => Err(Refusal::ambiguous(source, lines.iter().map(|line| *line..line + 1)).into()),
    }
}

/// Those that pass the test, or all if none does.
fn preferring<T>(mut items: Vec<T>, test: impl Fn(&T) -> bool) -> Vec<T> {
    if items.iter().any(&test) {
        items.retain(test);
    }
    items
}

fn choose(
    source: &Source,
    hunk: &Hunk,
    later: &[Hunk],
    change: &Change,
    all: Vec<Place>,
    cursor: usize,
) -> Result<Place, HunkFailure> {
    let leading_context = hunk.lines.iter().take_while(|line| line.0 == Sign::Context).count();
    let best = |places| locate::best(places, change);
    // Hunks come in order, but an exact place before the cursor is not given up for a loose one after it.
    let ahead = |places| preferring(best(places), |place: &Place| place.lines.start + leading_context >= cursor);
    let mut places = all.clone();
    if hunk.at_end_of_file {
        let last_filled = (0..source.len()).rfind(|line| !source.is_blank(*line));
        places.retain(|place| last_filled.is_none_or(|last| place.lines.end > last));
        places = preferring(best(places), |place| place.lines.end == source.len());
    }
    let (hinted, followed) = follow(source, &hunk.hints);
    if followed < hunk.hints.len() && !hunk.has(Sign::Context) {
        return Err(HunkFailure::HintNotFound);
    }
    if hinted.is_empty() {
        places = ahead(places);
    } else {
        places = hinted.iter().flat_map(|line| places_under(source, *line, &places, ahead)).collect();
        places.sort_by_key(|place| place.lines.start);
        places.dedup_by_key(|place| place.lines.start);
        places = ahead(places);
    }
    if places.len() > 1 && !order_forces_first(source, &places, later) {
        return Err(Refusal::ambiguous(source, places.iter().map(|place| place.lines.clone())).into());
    }
    let elsewhere =
        || HunkFailure::Elsewhere(Refusal::ambiguous(source, all.iter().map(|place| place.lines.clone())).excerpts);
    places.into_iter().next().ok_or_else(elsewhere)
}

/// Whether the later hunks, each placed as late as it can be, leave room for the first of these places only.
fn order_forces_first(source: &Source, places: &[Place], later: &[Hunk]) -> bool {
    let mut limit = usize::MAX;
    for hunk in later.iter().rev() {
        let change = plain_change(hunk);
        let Ok(found) = locate::places(source, &change) else { return false };
        let mut starts = locate::best(found, &change).into_iter().map(|place| place.lines.start);
        limit = starts.rfind(|start| *start < limit).unwrap_or(limit);
    }
    places[0].lines.start < limit && places[1].lines.start >= limit
}

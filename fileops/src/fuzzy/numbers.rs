//! Line numbers that a model copied from a listing of the file.

use std::ops::Range;

use super::source::Source;
use super::tokens::{body, is_blank};

/// What listings put between a line's number and its text.
const SEPARATORS: [&str; 4] = ["|", "→", "\t", ": "];
/// How far a pasted number may be from the lines that are edited, since the file may have changed since the listing.
const MAX_DRIFT: usize = 5;

/// Splits `12|text` into its number and its text.
pub(crate) fn split_number<'a>(line: &'a str, separator: &str) -> Option<(u64, &'a str)> {
    let line = line.trim_start_matches(' ');
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let (number, rest) = line.split_at(digits);
    let number = number.parse().ok()?;
    if let Some(text) = rest.strip_prefix(separator) {
        return Some((number, text));
    }
    // On a blank line, the separator may have lost its own trailing space.
    (rest.trim_end() == separator.trim_end()).then(|| (number, rest.trim_start_matches(':')))
}

/// The separator with which every filled line of a text is numbered, in ascending order.
pub(super) fn listing_separator(text: &str) -> Option<&'static str> {
    SEPARATORS.into_iter().find(|separator| {
        let lines = text.lines().filter(|line| !is_blank(line));
        let numbers: Option<Vec<u64>> = lines.map(|line| number_of(line, separator)).collect();
        // A tab or a colon after a number is common in data, so one such line is not enough.
        let fewest = if matches!(*separator, "|" | "→") { 1 } else { 2 };
        numbers.is_some_and(|numbers| numbers.len() >= fewest && numbers.is_sorted_by(|left, right| left < right))
    })
}

fn number_of(line: &str, separator: &str) -> Option<u64> {
    let (number, _) = split_number(line, separator)?;
    Some(number)
}

/// Whether a line has a made-up label where its neighbours have numbers, such as `12a|`, `+|` or only spaces.
pub(super) fn has_odd_label(line: &str, separator: &str) -> bool {
    let Some((label, _)) = line.split_once(separator).filter(|_| matches!(separator, "|" | "→")) else {
        return false;
    };
    let is_variant =
        label.trim_start().starts_with(|first: char| first.is_ascii_digit()) && !label.trim().contains(' ');
    let is_filler = !label.is_empty() && label.chars().all(|character| " +*?".contains(character));
    label.len() <= 8 && (is_variant || is_filler) && split_number(line, separator).is_none()
}

/// Whether any line of a text starts like a line of a listing.
pub(super) fn has_numbered_line(text: &str) -> bool {
    text.lines().any(|line| SEPARATORS.iter().any(|separator| numbered_text(line, separator).is_some()))
}

/// The number of a line that has the separator itself after it. A bare number is no line of a listing.
fn numbered_text(line: &str, separator: &str) -> Option<u64> {
    number_of(line, separator).filter(|_| line.contains(separator))
}

/// Whether the lines that an edit writes at a place carry the numbers of a listing, which the file's lines lack.
pub(super) fn are_pasted<'a>(source: &Source, written: impl Iterator<Item = &'a str>, place: Range<usize>) -> bool {
    let written: Vec<&str> = written.collect();
    SEPARATORS.iter().any(|separator| are_pasted_with(source, &written, &place, separator))
}

fn are_pasted_with(source: &Source, written: &[&str], place: &Range<usize>, separator: &str) -> bool {
    let Some(first_line) = written.iter().find(|line| numbered_text(line, separator).is_some()) else { return false };
    // The rows of a table start with numbers too. Its other rows then do, or its header has as many cells.
    let cells = |line: &str| body(line).matches(separator).count();
    let mut nearby = (place.start.saturating_sub(2)..source.len().min(place.end + 2)).map(|line| source.line(line));
    if nearby.any(|line| numbered_text(line, separator).is_some() || cells(line) == cells(first_line)) {
        return false;
    }
    let numbers: Vec<u64> = written.iter().filter_map(|line| numbered_text(line, separator)).collect();
    let listed_lines = place.start.saturating_sub(MAX_DRIFT)..place.end + written.len() + MAX_DRIFT;
    let fits_place = usize::try_from(numbers[0]).is_ok_and(|number| number > 0 && listed_lines.contains(&number));
    let counts_up = numbers.len() > 1 && numbers.windows(2).all(|pair| pair[0] < pair[1]);
    let is_every_line = numbers.len() == written.len();
    if separator == ": " {
        // Numbers before a colon are common as keys, so they must be just those of the lines.
        let are_line_numbers = (place.start as u64 + 1..).take(numbers.len()).eq(numbers.iter().copied());
        return are_line_numbers && counts_up && is_every_line;
    }
    if separator == "\t" && !first_line.starts_with(' ') {
        return fits_place && counts_up;
    }
    // Any two of the three signs are enough.
    [fits_place, counts_up, is_every_line].into_iter().filter(|sign| *sign).count() >= 2
}

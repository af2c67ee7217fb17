//! Quotes lines of the file, numbered as it is stored.

use std::ops::Range;

use serde::Serialize;

use super::source::Source;
use super::tokens::indent;

/// A longer stretch is quoted by its ends and by the lines that matter.
const MAX_LINES: usize = 60;
/// How many lines at each end of a longer stretch are always quoted.
const END_LINES: usize = 10;
const MAX_LINE_BYTES: usize = 1_000;
/// How far a quote reaches, each way, for a line that tells one match from another.
const MAX_REACH: usize = 29;
const MAX_PLACES: usize = 200;
/// Past this many places, each shows only its first line.
const MAX_FULL_PLACES: usize = 20;

/// Lines of the file, verbatim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// The number of the first line, from 1.
    pub line: usize,
    /// The lines, each as `number|text`. A line in square brackets says how many were left out.
    pub text: String,
}

impl Excerpt {
    pub(crate) fn of(source: &Source, lines: Range<usize>) -> Self {
        Self::stressing(source, lines, |_| true)
    }

    /// Quotes lines. If they are too many, it quotes those at both ends, and the first of the others that `matter`.
    pub(super) fn stressing(source: &Source, lines: Range<usize>, matters: impl Fn(&str) -> bool) -> Self {
        let (source, lines) = source.stored_lines(lines);
        let mut shown: Vec<usize> = lines.clone().take(MAX_LINES).collect();
        if lines.len() > MAX_LINES {
            let middle = lines.start + END_LINES..lines.end - END_LINES;
            shown.truncate(END_LINES);
            shown.extend(middle.clone().filter(|line| matters(source.line(*line))).take(MAX_LINES - 2 * END_LINES));
            shown.extend(middle.end..lines.end);
        }
        let mut quoted = Vec::new();
        let mut next = lines.start;
        for line in shown {
            if line > next {
                quoted.push(format!("[{} lines left out]", line - next));
            }
            quoted.push(numbered(source, line));
            next = line + 1;
        }
        Self { line: lines.start + 1, text: quoted.join("\n") }
    }
}

fn numbered(source: &Source, line: usize) -> String {
    let text = source.line(line);
    let number = line + 1;
    if text.len() <= MAX_LINE_BYTES {
        return format!("{number}|{text}");
    }
    format!("{number}|{} [line truncated]", &text[..text.floor_char_boundary(MAX_LINE_BYTES)])
}

/// Whether so many lines below a place are all indented at least as far as its first line.
fn stays_in_block(source: &Source, place: &Range<usize>, lines_below: usize) -> bool {
    let depth = |line: usize| indent(source.line(line)).len();
    let mut below = place.end..place.end + lines_below;
    below.all(|line| line < source.len() && (source.is_blank(line) || depth(line) >= depth(place.start)))
}

/// The places that one text fits. All are counted, but only as many are kept as a refusal shows.
#[derive(Default)]
pub(crate) struct Matches {
    pub(super) count: usize,
    places: Vec<Range<usize>>,
}

impl FromIterator<Range<usize>> for Matches {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(places: I) -> Self {
        let mut matches = Self::default();
        for lines in places {
            matches.push(lines);
        }
        matches
    }
}

impl Matches {
    pub(super) fn push(&mut self, lines: Range<usize>) {
        self.count += 1;
        if self.places.len() < MAX_PLACES {
            self.places.push(lines);
        }
    }

    /// Quotes each place with enough of its surroundings to tell it from the others.
    pub(crate) fn excerpts(&self, source: &Source) -> Vec<Excerpt> {
        let mut excerpts = Vec::new();
        for (position, lines) in self.places.iter().enumerate() {
            let first_line = lines.start..source.len().min(lines.start + 1);
            let mut excerpt = Excerpt::of(source, first_line);
            if position < MAX_FULL_PLACES {
                excerpt.text = Excerpt::of(source, self.with_telling_lines(source, lines)).text;
            }
            excerpts.push(excerpt);
        }
        excerpts
    }

    /// Widens a place by a line each way, and then to the nearest line in which it differs from each other place.
    fn with_telling_lines(&self, source: &Source, lines: &Range<usize>) -> Range<usize> {
        let text_at =
            |line: Option<usize>| line.filter(|line| *line < source.len()).map(|line| source.line(line).trim());
        let mut above = 1;
        let mut below = 1;
        for other in self.places.iter().filter(|other| *other != lines) {
            let differs_above = |distance: &usize| {
                text_at(lines.start.checked_sub(*distance)) != text_at(other.start.checked_sub(*distance))
            };
            let differs_below =
                |distance: &usize| text_at(Some(lines.end + distance - 1)) != text_at(Some(other.end + distance - 1));
            match ((1..=MAX_REACH).find(differs_above), (1..=MAX_REACH).find(differs_below)) {
                // A line below that is past the place's block would name the next function, and mislead.
                (Some(up), Some(down)) if down < up && stays_in_block(source, lines, down) => below = below.max(down),
                (Some(up), _) => above = above.max(up),
                (None, Some(down)) => below = below.max(down),
                (None, None) => {}
            }
        }
        lines.start.saturating_sub(above)..source.len().min(lines.end + below)
    }
}

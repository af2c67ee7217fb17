//! Masks a line and cuts it down to the part around its match.

use std::ops::Range;
use std::sync::Arc;

use toolyard_protocol::Secrets;

const LINE_CHARS: usize = 500;
/// How much of a line that is cut comes before its match.
const LEAD_CHARS: usize = 150;
/// Enough bytes for more characters than are shown, however wide each is.
const REACH_BYTES: usize = 4 * LINE_CHARS + 8;

/// The part of a line that is kept while the line is read. A line can be far too long to hold.
pub(super) struct Window<'a> {
    pub(super) bytes: &'a [u8],
    /// Where the match starts in the whole line.
    pub(super) column: usize,
    /// The length of the whole line.
    pub(super) line_length: usize,
}

#[derive(Clone)]
pub(super) struct Clipper {
    pub(super) secrets: Arc<Secrets>,
}

impl Clipper {
    /// The bytes of a line that are needed to show a match at this column, with room to recognise any secret there.
    pub(super) fn window_range(&self, column: usize) -> Range<usize> {
        let reach = REACH_BYTES + self.secrets.longest();
        column.saturating_sub(reach)..column + reach
    }

    pub(super) fn window<'a>(&self, line: &'a [u8], column: usize) -> Window<'a> {
        let range = self.window_range(column);
        Window { bytes: &line[range.start..range.end.min(line.len())], column, line_length: line.len() }
    }

    /// The text to show. Secrets are masked first, since one that a cut has split would no longer be recognised.
    pub(super) fn clip(&self, window: &Window) -> String {
        let range = self.window_range(window.column);
        let bytes = window.bytes.strip_suffix(b"\n").unwrap_or(window.bytes);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let mut starts_late = range.start > 0;
        let mut ends_early = range.end < window.line_length;

        let whole = String::from_utf8_lossy(bytes);
        let mut text = whole.as_ref();
        if starts_late {
            text = self.secrets.trim_cut_start(text.trim_start_matches(char::REPLACEMENT_CHARACTER));
        }
        let trimmed_bytes = whole.len() - text.len();
        if ends_early {
            text = self.secrets.trim_cut_end(text.trim_end_matches(char::REPLACEMENT_CHARACTER));
        }
        let before_match = String::from_utf8_lossy(&bytes[..bytes.len().min(window.column - range.start)]);
        let before_match = &text[..text.floor_char_boundary(before_match.len().saturating_sub(trimmed_bytes))];
        let match_position = self.secrets.masked(before_match).chars().count();

        let mut shown: Vec<char> = self.secrets.masked(text).chars().collect();
        let start = match_position.saturating_sub(LEAD_CHARS).min(shown.len().saturating_sub(LINE_CHARS));
        shown.drain(..start);
        starts_late |= start > 0;
        ends_early |= shown.len() > LINE_CHARS;
        shown.truncate(LINE_CHARS);
        if starts_late && let Some(first) = shown.first_mut() {
            *first = '…';
        }
        if ends_early && let Some(last) = shown.last_mut() {
            *last = '…';
        }
        shown.into_iter().collect()
    }
}

//! The first strategy: the old text is there as it is, and the new text goes in as it is.

use std::borrow::Cow;

use memchr::memmem;

use super::change::{Change, Row};
use super::refusal::{Reason, Refusal};
use super::source::{Source, Splice};
use super::tokens::{indent, is_blank};
use super::{BOM, MAX_RESULT_BYTES, Occurrences};

/// The text with CRLF read as LF, since that is how a model was shown it.
struct View<'a> {
    text: Cow<'a, str>,
    /// The offsets, in the view, of the newlines that lost a carriage return.
    shortened: Vec<usize>,
}

impl<'a> View<'a> {
    fn raw(text: &'a str) -> Self {
        Self { text: text.into(), shortened: Vec::new() }
    }

    fn unix(text: &'a str) -> Self {
        let shortened: Vec<usize> = memmem::find_iter(text.as_bytes(), "\r\n").zip(0..).map(|(at, n)| at - n).collect();
        Self { text: if shortened.is_empty() { text.into() } else { text.replace("\r\n", "\n").into() }, shortened }
    }

    fn original(&self, offset: usize) -> usize {
        offset + self.shortened.partition_point(|at| *at < offset)
    }
}

/// No splices means no match.
pub(super) fn splices(text: &str, old: &str, new: &str, occurrences: Occurrences) -> Result<Vec<Splice>, Refusal> {
    let unix_new = new.replace("\r\n", "\n");
    let about_endings = old.contains('\r') || unix_new == old;
    let view = if about_endings { View::raw(text) } else { View::unix(text) };
    let finder = memmem::Finder::new(old);
    let mut starts: Vec<usize> = finder.find_iter(view.text.as_bytes()).collect();
    if let ([only], Occurrences::One) = (&starts[..], occurrences) {
        let overlapping = finder.find(&view.text.as_bytes()[only + 1..]).map(|at| only + 1 + at);
        starts.extend(overlapping);
    }
    let deletes_first_line = !is_blank(old.lines().next().unwrap_or_default())
        && [new, &unix_new].iter().any(|kept| old.strip_suffix(kept).is_some_and(|gone| gone.ends_with('\n')));
    // Left behind, a deleted line's indentation would push the next line in.
    let left_behind = |at: usize| if deletes_first_line { margin_before(&view.text[..at]).len() } else { 0 };
    let ranges = starts.iter().map(|at| view.original(at - left_behind(*at))..view.original(at + old.len()));
    if starts.len() > 1 && occurrences == Occurrences::One {
        let source = Source::new(text);
        let places = ranges.map(|range| source.line_at(range.start)..source.line_at(range.end - 1) + 1);
        return Err(Refusal::ambiguous(&source, places));
    }
    if starts.len().saturating_mul(new.len()) > MAX_RESULT_BYTES {
        return Err(Reason::TooLarge.into());
    }
    if view.shortened.is_empty() || starts.is_empty() {
        let keep_endings = about_endings || !text.contains('\n');
        let windows_new = is_windows_edit(old, new).then(|| new.replace('\n', "\r\n"));
        let new = windows_new.as_deref().unwrap_or(if keep_endings { new } else { &unix_new });
        return Ok(ranges.map(|range| Splice { range, text: new.to_owned() }).collect());
    }
    let (source, change) = (Source::new(text), pieces(old, &unix_new));
    let splice = |range: std::ops::Range<usize>| Splice {
        text: with_endings(&source, source.line_at(range.start), &change),
        range,
    };
    Ok(ranges.map(splice).collect())
}

/// The indentation that this text ends in, if its last line holds nothing else.
fn margin_before(text: &str) -> &str {
    let rest = text.trim_end_matches([' ', '\t']);
    if rest.is_empty() || rest == BOM || rest.ends_with('\n') { &text[rest.len()..] } else { "" }
}

/// Whether a line typed without its indentation gets it twice, or gains a line right below that lands further out.
/// Either may be meant.
pub(super) fn may_be_misindented(before: &str, old: &str, new: &str) -> bool {
    let margin = margin_before(before);
    let is_outside = |line: &str| {
        indent(line).len() < margin.len() && line.trim_start().starts_with(|first| !")]}<".contains(first))
    };
    let is_outdented = !old.trim_end().contains('\n') && new.lines().nth(1).is_some_and(is_outside);
    !margin.is_empty() && indent(old).is_empty() && (is_outdented || indent(new) == margin)
}

/// A line typed with too little indentation still matches, from the middle of the file's. This says whether the new
/// text has that margin too, so that its later lines would land too far out. `before` is what precedes the match.
pub(super) fn is_too_shallow(before: &str, old: &str, new: &str) -> bool {
    let (missed, typed) = (margin_before(before), indent(old));
    let mut lines = new.lines().filter(|line| !is_blank(line));
    let (Some(first), Some(second)) = (lines.next(), lines.next()) else { return false };
    let opens_block = first.trim_end().ends_with([':', '{', '(', '[']);
    let deepest = typed.len() + if opens_block { missed.len() } else { 0 };
    let starts_inside = !missed.is_empty() && !typed.is_empty();
    starts_inside
        && !old.trim_end().contains('\n')
        && indent(first) == typed
        && (typed.len()..=deepest).contains(&indent(second).len())
}

/// Whether the old text was quoted with the file's CRLF, and the new one, though no mere conversion, typed with LF.
fn is_windows_edit(old: &str, new: &str) -> bool {
    let endings = old.matches("\r\n").count();
    let all_crlf = endings > 0 && endings == old.matches('\n').count() && endings == old.matches('\r').count();
    all_crlf && !new.contains('\r') && old.replace("\r\n", "\n") != new
}

fn pieces<'a>(old: &'a str, new: &'a str) -> Change<'a> {
    let mut change = Change { old: old.split('\n').collect(), new: new.split('\n').collect(), ..Change::default() };
    change.align(0..change.old.len(), 0..change.new.len());
    change
}

/// Gives each new line the ending of the line it came from, or else of its neighbour.
fn with_endings(source: &Source, first_line: usize, change: &Change) -> String {
    let mut text = String::new();
    let mut line = first_line;
    for row in &change.rows {
        line = row.old().map_or(line, |old| first_line + old);
        if let Row::Pair(_, new) | Row::Insert(new) = *row {
            text.push_str(change.new[new]);
            if new + 1 < change.new.len() {
                text.push_str(source.ending_near(line));
            }
        }
    }
    text
}

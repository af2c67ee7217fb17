//! Splits a patch into lines, and takes off what a model put around it or borrowed from unified diffs.

use super::marker::Marker;
use crate::fuzzy::BOM;
use crate::fuzzy::tokens::{indent, is_blank};

/// A line of a patch.
#[derive(Clone, Copy)]
pub(super) struct PatchLine<'a> {
    /// The line's number, from 1.
    pub(super) number: usize,
    /// The line without its ending.
    pub(super) text: &'a str,
    pub(super) ends_in_crlf: bool,
}

/// The lines of a patch that count.
pub(super) fn lines(patch: &str) -> Vec<PatchLine<'_>> {
    let patch = patch.strip_prefix(BOM).unwrap_or(patch);
    // Where there is any newline, a lone carriage return is part of a line's text.
    let line_break = if patch.contains('\n') { '\n' } else { '\r' };
    let typed: Vec<&str> = patch.split_terminator(line_break).collect();
    let mut lines: Vec<&str> = typed.iter().map(|line| line.strip_suffix('\r').unwrap_or(line)).collect();
    remove_margin(&mut lines);
    mend_ending(&mut lines);
    unindent_markers(&mut lines);
    unindent_hunk_headers(&mut lines);
    let counted = (0..lines.len()).filter(|at| !is_unified_file_name(&lines, *at));
    counted.map(|at| PatchLine { number: at + 1, text: lines[at], ends_in_crlf: typed[at].ends_with('\r') }).collect()
}

/// Whether a line is the `--- a/f` or the `+++ b/f` of a unified diff, between a file's header and its first `@@`.
fn is_unified_file_name(lines: &[&str], at: usize) -> bool {
    (at.saturating_sub(2)..at).any(|header_at| {
        let Some([header, old, new, next]) = lines.get(header_at..header_at + 4) else { return false };
        let is_header = matches!(Marker::read(header), Some(Marker::Add(_) | Marker::Update(_)));
        is_header && old.starts_with("--- ") && new.starts_with("+++ ") && next.starts_with("@@")
    })
}

/// A patch that was a string in indented code has that margin on every line.
fn remove_margin(lines: &mut [&str]) {
    let first_marker = lines.iter().copied().find(|line| Marker::read_indented(line).is_some());
    let margin = first_marker.map_or("", indent);
    if lines.iter().all(|line| is_blank(line) || line.starts_with(margin)) {
        for line in lines {
            *line = line.strip_prefix(margin).unwrap_or_default();
        }
    }
}

/// A patch that is still open at its last line may end there in a signed `*** End Patch`, or in its closing fence.
fn mend_ending(lines: &mut [&str]) {
    let Some(last) = lines.iter().rposition(|line| !is_blank(line)) else { return };
    let mut preamble = lines.iter().take_while(|line| Marker::read_indented(line).is_none());
    let is_fenced = preamble.any(|line| line.starts_with("```"));
    let has_closing_fence = is_fenced && last > 0 && lines[last].trim_end() == "```";
    let end = if has_closing_fence { last - 1 } else { last };

    let mut markers = lines[..end].iter().filter_map(|line| Marker::read(line));
    let is_open = markers.rfind(|marker| matches!(marker, Marker::Begin | Marker::End)) == Some(Marker::Begin);
    let has_signed_end = Marker::read(lines[end].trim_start_matches(['+', ' '])) == Some(Marker::End);
    if is_open && has_signed_end {
        lines[end] = "*** End Patch";
    } else if has_closing_fence {
        lines[last] = "";
    }
}

/// Takes the indentation off the markers that have some.
///
/// Inside an update, such a line may also be context: the file that is edited may itself hold a patch.
fn unindent_markers(lines: &mut [&str]) {
    let mut is_in_update = false;
    let mut update_quotes_patch = false;
    for at in 0..lines.len() {
        let line = lines[at];
        let Some(marker) = Marker::read_indented(line) else {
            update_quotes_patch |= is_quoted_patch_line(line);
            continue;
        };
        let may_be_context = is_in_update && line.starts_with(' ');
        if may_be_context && (update_quotes_patch || reads_as_context(lines, at, marker)) {
            update_quotes_patch = true;
            continue;
        }
        lines[at] = line.trim_start();
        if !matches!(marker, Marker::MoveTo(_) | Marker::EndOfFile) {
            is_in_update = matches!(marker, Marker::Update(_) | Marker::Move(_));
            update_quotes_patch = false;
        }
    }
}

/// If an update starts with an `@@` that is indented by more than a sign, takes that indentation off all its `@@` lines.
fn unindent_hunk_headers(lines: &mut [&str]) {
    let mut margin = None;
    let mut follows_marker = false;
    for line in lines {
        let is_header = line.trim_start().starts_with("@@");
        if follows_marker {
            margin = Some(indent(line)).filter(|margin| is_header && *margin != " ");
        }
        follows_marker = Marker::read(line).is_some();
        if is_header && margin == Some(indent(line)) {
            *line = line.trim_start();
        }
    }
}

/// Whether a line of a hunk is, after its own sign, a marker or the start of a hunk.
fn is_quoted_patch_line(line: &str) -> bool {
    let Some(text) = line.strip_prefix([' ', '+', '-']) else { return false };
    text.trim_start().starts_with("@@") || Marker::read_indented(text).is_some()
}

/// Whether the lines beside an indented marker, inside an update, fit a quoted patch better than a real marker.
fn reads_as_context(lines: &[&str], at: usize, marker: Marker) -> bool {
    let next = lines[at + 1..].iter().copied().find(|line| !is_blank(line)).unwrap_or_default();
    let next_is_marker = next.is_empty() || Marker::read_indented(next).is_some();
    // A quoted patch has the signs of its lines in the column where its markers start.
    let column = indent(lines[at]).len();
    let has_quoted_sign = |line: &str| indent(line).len() == column && line.trim_start().starts_with(['+', '-', '@']);
    match marker {
        Marker::Begin => true,
        Marker::End => next.starts_with(['+', '-', ' ', '@', '*']),
        Marker::EndOfFile => !next_is_marker,
        Marker::MoveTo(_) => !matches!(Marker::read(lines[at - 1]), Some(Marker::Update(_))),
        Marker::Add(_) => !next.starts_with('+'),
        Marker::Update(_) => has_quoted_sign(next) || (next_is_marker && !next.contains("Move to")),
        // To delete or rename a file on a guess would be worse than to refuse the hunk.
        Marker::Delete(_) | Marker::Move(_) => column == 1 || !next_is_marker || has_quoted_sign(lines[at - 1]),
        Marker::Unknown => true,
    }
}

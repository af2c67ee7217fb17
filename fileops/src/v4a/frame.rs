//! Takes off what a model put around a patch, and what it borrowed from unified diffs.

use super::parse::{Marker, marker};
use crate::fuzzy::BOM;
use crate::fuzzy::tokens::{indent, is_blank};

/// The lines that count, each with its number from 1.
pub(super) fn lines(patch: &str) -> Vec<(usize, &str)> {
    let mut lines: Vec<&str> = patch.strip_prefix(BOM).unwrap_or(patch).lines().collect();
    remove_margin(&mut lines);
    mend_ending(&mut lines);
    let names_files = |at: usize| match lines.get(at..at + 4) {
        Some([header, old, new, next]) => {
            matches!(marker(header), Some(Marker::Add(_) | Marker::Update(_)))
                && old.starts_with("--- ")
                && new.starts_with("+++ ")
                && next.starts_with("@@")
        }
        _ => false,
    };
    let is_file_name = |at: usize| (at.saturating_sub(2)..at).any(names_files);
    (0..lines.len()).filter(|at| !is_file_name(*at)).map(|at| (at + 1, lines[at])).collect()
}

/// A patch that was a string in indented code has that margin on every line.
fn remove_margin(lines: &mut [&str]) {
    let is_header = |line: &&str| marker(line.trim_start()).is_some_and(|marker| !matches!(marker, Marker::Unknown));
    let margin = lines.iter().copied().find(is_header).map_or("", indent);
    if lines.iter().all(|line| is_blank(line) || line.starts_with(margin)) {
        lines.iter_mut().for_each(|line| *line = line.strip_prefix(margin).unwrap_or_default());
    }
}

/// A patch that is still open at its last line may end there in a signed `*** End Patch`, or in its closing fence.
fn mend_ending(lines: &mut [&str]) {
    let Some(last) = lines.iter().rposition(|line| !is_blank(line)) else { return };
    let is_fence = |line: &str| line.starts_with("```");
    let is_fenced = lines.iter().take_while(|line| marker(line).is_none()).any(|line| is_fence(line));
    let closing_fence = is_fenced && last > 0 && lines[last].trim_end() == "```";
    let end = last - usize::from(closing_fence);
    let envelope =
        lines[..end].iter().filter_map(|line| marker(line)).rfind(|x| matches!(x, Marker::Begin | Marker::End));
    let signed_end = matches!(marker(lines[end].trim_start_matches(['+', ' '])), Some(Marker::End));
    if signed_end && matches!(envelope, Some(Marker::Begin)) {
        lines[end] = "*** End Patch";
    } else if closing_fence {
        lines[last] = "";
    }
}

//! A three-way merge of lines, on bytes, so that line endings and encodings stay as they are.
//!
//! Changes of neighbouring lines merge, where `diff3` and Git would call them a conflict: someone who edits the line
//! below an agent's has not overlapped with it.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

/// A comparison that takes longer than this settles for larger hunks, which can only turn a merge into a conflict.
const COMPARISON_PATIENCE: Duration = Duration::from_secs(5);

/// Lines of the base that one side has replaced. For an insertion the range is empty.
#[derive(PartialEq)]
struct Hunk<'a> {
    replaced: Range<usize>,
    lines: &'a [&'a [u8]],
}

/// Whether content is no text, so that its lines mean nothing.
pub(crate) fn is_binary(content: &[u8]) -> bool {
    content.contains(&0)
}

/// Returns `base` with the changes of both sides, or `None` if they overlap.
pub(crate) fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs].into_iter().any(is_binary) {
        return None;
    }
    let [base, ours, theirs] = [base, ours, theirs].map(lines_of);
    let mut hunks = hunks_between(&base, &ours);
    hunks.extend(hunks_between(&base, &theirs));
    hunks.sort_by_key(|hunk| (hunk.replaced.start, hunk.replaced.end));
    // What both sides have done alike is done once.
    hunks.dedup();
    if hunks.windows(2).any(|pair| overlap(&pair[0], &pair[1])) {
        return None;
    }

    let mut merged: Vec<&[u8]> = Vec::new();
    let mut next_line = 0;
    for hunk in &hunks {
        merged.extend(&base[next_line..hunk.replaced.start]);
        merged.extend(hunk.lines);
        next_line = hunk.replaced.end;
    }
    merged.extend(&base[next_line..]);
    // One side may have added lines after a line from which the other has taken the ending.
    let joins_two_lines = merged.iter().rev().skip(1).any(|line| !line.ends_with(b"\n"));
    (!joins_two_lines).then(|| merged.concat())
}

fn lines_of(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

fn hunks_between<'a>(base: &[&'a [u8]], side: &'a [&'a [u8]]) -> Vec<Hunk<'a>> {
    let deadline = Instant::now() + COMPARISON_PATIENCE;
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, base, side, Some(deadline));
    let mut hunks = Vec::new();
    // The positions are counted here, since an insertion's place in the base is only what its neighbours make it.
    let mut base_line = 0;
    let mut side_line = 0;
    for run in operations.chunk_by(|first, second| (first.tag() == DiffTag::Equal) == (second.tag() == DiffTag::Equal))
    {
        let base_end = base_line + run.iter().map(|operation| operation.old_range().len()).sum::<usize>();
        let side_end = side_line + run.iter().map(|operation| operation.new_range().len()).sum::<usize>();
        if run[0].tag() != DiffTag::Equal {
            hunks.push(Hunk { replaced: base_line..base_end, lines: &side[side_line..side_end] });
        }
        base_line = base_end;
        side_line = side_end;
    }
    hunks
}

/// Whether two hunks replace the same line, or insert at the same place, where neither can be said to come first.
fn overlap(first: &Hunk<'_>, second: &Hunk<'_>) -> bool {
    second.replaced.start < first.replaced.end || first.replaced == second.replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let merged = merge_lines(base.as_bytes(), ours.as_bytes(), theirs.as_bytes());
        assert_eq!(merged, merge_lines(base.as_bytes(), theirs.as_bytes(), ours.as_bytes()));
        merged.map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn changes_that_only_touch_are_merged() {
        assert_eq!(merged("a\nb\n", "A\nb\n", "a\nB\n").unwrap(), "A\nB\n");
        assert_eq!(merged("a\nagent\n", "a\n", "a\nagent\nperson\n").unwrap(), "a\nperson\n");
        assert_eq!(merged("a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC").unwrap(), "A\r\nb\r\nC");
        assert_eq!(merged("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n").unwrap(), "A\nb\nC\n");
    }

    #[test]
    fn changes_that_overlap_are_refused() {
        assert_eq!(merged("a\nb\n", "a\nB\n", "a\nb!\n"), None);
        assert_eq!(merged("a\n", "a\nb\n", "a\nc\n"), None);
        assert_eq!(merged("a\nb\nc\n", "c\n", "a\nnew\nb\nc\n"), None);
        assert_eq!(merged("a\n", "A", "a\nb\n"), None);
        assert_eq!(merged("\0\na\nb\n", "\0\nA\nb\n", "\0\na\nB\n"), None);
    }

    #[test]
    fn bytes_that_are_not_utf8_stay() {
        assert_eq!(merge_lines(b"\xe9\nb\n", b"\xe8\nb\n", b"\xe9\n\xff\n").unwrap(), b"\xe8\n\xff\n");
    }
}

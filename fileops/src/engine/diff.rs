//! Writes a unified diff of bounded size, in bounded memory and time.

use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::cut::{CUT_MARK, count_newlines, first_chars};

const CONTEXT_LINES: usize = 3;
const MAX_LINE_CHARS: usize = 2_000;
const MAX_DIFF_BYTES: usize = 40_000;
/// How many lines of each text are compared at a time. So many lines would fill the diff even if each were empty.
const WINDOW_LINES: usize = MAX_DIFF_BYTES / 2;
/// Past this a diff is still right, but no longer the smallest.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// The diffs of one edit's files.
pub(super) struct UnifiedDiff {
    text: String,
    is_cut: bool,
    deadline: Instant,
}

/// The part of a text that is still to be compared.
struct Remainder<'a> {
    text: &'a str,
    lines_before: usize,
}

impl<'a> Remainder<'a> {
    fn skip_bytes(&mut self, count: usize) {
        let (skipped, rest) = self.text.split_at(count);
        self.lines_before += count_newlines(skipped);
        self.text = rest;
    }

    fn window(&self) -> Vec<&'a str> {
        self.text.split_inclusive('\n').take(WINDOW_LINES).collect()
    }

    /// Returns lines of the window as a hunk's header gives them. An empty range names the line before it.
    fn span(&self, lines: Range<usize>) -> String {
        let first = self.lines_before + lines.start + usize::from(!lines.is_empty());
        format!("{first},{}", lines.len())
    }
}

impl UnifiedDiff {
    pub(super) fn new() -> Self {
        Self { text: String::new(), is_cut: false, deadline: Instant::now() + DIFF_TIME }
    }

    /// Whether something has been left out, so that nothing more will be taken.
    pub(super) fn is_full(&self) -> bool {
        self.is_cut
    }

    /// Starts a file. A side without a name is a file that does not exist.
    pub(super) fn add_names(&mut self, from: Option<&str>, to: Option<&str>) {
        self.add_line("--- ", from.unwrap_or("/dev/null"));
        self.add_line("+++ ", to.unwrap_or("/dev/null"));
    }

    /// Adds the hunks of a file. It compares a window of lines at a time, so memory does not grow with the file.
    pub(super) fn add_texts(&mut self, old: &str, new: &str) {
        let unused_end = unused_end(old, new);
        let mut old = Remainder { text: &old[..old.len() - unused_end], lines_before: 0 };
        let mut new = Remainder { text: &new[..new.len() - unused_end], lines_before: 0 };
        while !self.is_cut && old.text != new.text {
            let unused_start = unused_start(old.text, new.text);
            old.skip_bytes(unused_start);
            new.skip_bytes(unused_start);
            let old_lines = old.window();
            let new_lines = new.window();
            let mut operations =
                capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(self.deadline));
            let is_last_window = old_lines.len() < WINDOW_LINES && new_lines.len() < WINDOW_LINES;
            // Near the end of a window a difference may be the window's own doing, so stop at the last gap between hunks.
            let gap = operations.iter().rposition(is_gap).filter(|index| !is_last_window && *index > 0);
            let resume_at = gap.map(|index| operations[index]);
            operations.truncate(gap.map_or(operations.len(), |index| index + 1));
            for hunk in group_diff_ops(operations, CONTEXT_LINES) {
                self.add_header(&hunk, &old, &new);
                self.add_hunk(&hunk, &old_lines, &new_lines);
            }
            let Some(gap) = resume_at else {
                self.is_cut |= !is_last_window;
                return;
            };
            old.skip_bytes(total_bytes(&old_lines[..gap.old_range().start + CONTEXT_LINES]));
            new.skip_bytes(total_bytes(&new_lines[..gap.new_range().start + CONTEXT_LINES]));
        }
    }

    pub(super) fn finish(mut self) -> String {
        if self.is_cut {
            self.text.push_str("[The rest of the diff is omitted.]\n");
        }
        self.text
    }

    fn add_header(&mut self, hunk: &[DiffOp], old: &Remainder<'_>, new: &Remainder<'_>) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { return };
        let old_span = old.span(first.old_range().start..last.old_range().end);
        let new_span = new.span(first.new_range().start..last.new_range().end);
        self.add_line("@@ ", &format!("-{old_span} +{new_span} @@"));
    }

    fn add_hunk(&mut self, hunk: &[DiffOp], old_lines: &[&str], new_lines: &[&str]) {
        for operation in hunk {
            if operation.tag() == DiffTag::Equal {
                self.add_lines(" ", &old_lines[operation.old_range()]);
            } else {
                self.add_lines("-", &old_lines[operation.old_range()]);
                self.add_lines("+", &new_lines[operation.new_range()]);
            }
        }
    }

    fn add_lines(&mut self, sign: &str, lines: &[&str]) {
        for line in lines {
            match line.strip_suffix('\n') {
                Some(text) => self.add_line(sign, text.strip_suffix('\r').unwrap_or(text)),
                None => {
                    self.add_line(sign, line);
                    self.add_line("\\ ", "No newline at end of file");
                }
            }
        }
    }

    fn add_line(&mut self, sign: &str, text: &str) {
        self.is_cut |= self.text.len() > MAX_DIFF_BYTES;
        if self.is_cut {
            return;
        }
        let shown = first_chars(text, MAX_LINE_CHARS);
        let mark = if shown.len() < text.len() { CUT_MARK } else { "" };
        _ = writeln!(self.text, "{sign}{shown}{mark}");
    }
}

/// Whether an operation is a run of equal lines that is long enough to part two hunks.
fn is_gap(operation: &DiffOp) -> bool {
    operation.tag() == DiffTag::Equal && operation.old_range().len() > 2 * CONTEXT_LINES
}

fn total_bytes(lines: &[&str]) -> usize {
    lines.iter().map(|line| line.len()).sum()
}

fn common_length(old: impl Iterator<Item = u8>, new: impl Iterator<Item = u8>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).count()
}

/// Returns the bytes of the whole lines that both texts start with, less those that a hunk needs as context.
fn unused_start(old: &str, new: &str) -> usize {
    let common = common_length(old.bytes(), new.bytes());
    let newline = memchr::memrchr_iter(b'\n', &old.as_bytes()[..common]).nth(CONTEXT_LINES);
    newline.map_or(0, |position| position + 1)
}

/// Returns the bytes of the whole lines that both texts end with, less those that a hunk needs as context.
fn unused_end(old: &str, new: &str) -> usize {
    let room = old.len().min(new.len()) - common_length(old.bytes(), new.bytes());
    let common = common_length(old.bytes().rev(), new.bytes().rev()).min(room);
    let newline = memchr::memchr_iter(b'\n', &old.as_bytes()[old.len() - common..]).nth(CONTEXT_LINES);
    newline.map_or(0, |position| common - position - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(old: &str, new: &str) -> String {
        let mut diff = UnifiedDiff::new();
        diff.add_texts(old, new);
        diff.finish()
    }

    #[test]
    fn changes_that_lie_windows_apart_get_the_hunks_of_a_whole_diff() {
        let old: String = (1..=3 * WINDOW_LINES).map(|number| format!("<{number}>\n")).collect();
        let new = old.replace("<5>\n", "").replace("<20001>\n", "a\nb\nc\n").replace("<59000>", "d");
        let whole = similar::TextDiff::from_lines(&old, &new).unified_diff().to_string();
        assert_eq!(diff(&old, &new), whole);
    }

    #[test]
    fn a_change_of_every_line_is_cut_and_says_so() {
        let shown = diff(&"a\nb\n".repeat(WINDOW_LINES), &"c\nd\n".repeat(WINDOW_LINES));
        assert!(shown.len() < MAX_DIFF_BYTES + 100);
        assert!(shown.ends_with("[The rest of the diff is omitted.]\n"));
    }
}

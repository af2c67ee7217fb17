//! The unified diff in a result.

use std::fmt::Write;

use similar::{DiffTag, group_diff_ops};

use super::page::{CLIP_MARK, clip};
use crate::fuzzy::change::diff;

const CONTEXT: usize = 3;
const MAX_LINE_CHARS: usize = 2_000;
const MAX_DIFF_BYTES: usize = 40_000;

/// The diffs of one result, cut off at a size.
#[derive(Default)]
pub(super) struct Diff {
    text: String,
    cut: bool,
}

impl Diff {
    /// A side without a name is a file that does not exist.
    pub(super) fn add(&mut self, from: Option<&str>, to: Option<&str>, old: &str, new: &str) {
        self.line("--- ", from.unwrap_or("/dev/null"));
        self.line("+++ ", to.unwrap_or("/dev/null"));
        if self.cut {
            return;
        }
        let (skipped, old, new) = changed_stretch(old, new);
        let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        for group in group_diff_ops(diff(&old, &new), CONTEXT) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let span =
                |start: usize, end: usize| format!("{},{}", skipped + start + usize::from(end > start), end - start);
            let (from, to) = (
                span(first.old_range().start, last.old_range().end),
                span(first.new_range().start, last.new_range().end),
            );
            self.line("@@ ", &format!("-{from} +{to} @@"));
            for (tag, from, to) in group.iter().map(|operation| operation.as_tag_tuple()) {
                if tag == DiffTag::Equal {
                    self.lines(" ", &old[from]);
                } else {
                    self.lines("-", &old[from]);
                    self.lines("+", &new[to]);
                }
            }
        }
    }

    fn lines(&mut self, sign: &str, lines: &[&str]) {
        for line in lines {
            self.line(sign, line.strip_suffix('\n').map_or(line, |text| text.strip_suffix('\r').unwrap_or(text)));
            if !line.ends_with('\n') {
                self.line("\\ ", "No newline at end of file");
            }
        }
    }

    fn line(&mut self, sign: &str, text: &str) {
        self.cut |= self.text.len() > MAX_DIFF_BYTES;
        if !self.cut {
            let kept = clip(text, MAX_LINE_CHARS);
            _ = writeln!(self.text, "{sign}{kept}{}", if kept.len() < text.len() { CLIP_MARK } else { "" });
        }
    }

    pub(super) fn finish(self) -> String {
        self.text + if self.cut { "[The rest of the diff is omitted.]\n" } else { "" }
    }
}

/// Leaves out the lines that both texts start and end with, but for their context. Also counts those at the start.
fn changed_stretch<'a>(old: &'a str, new: &'a str) -> (usize, &'a str, &'a str) {
    let same = |pair: &(u8, u8)| pair.0 == pair.1;
    let head = old.bytes().zip(new.bytes()).take_while(same).count();
    let start = memchr::memrchr_iter(b'\n', &old.as_bytes()[..head]).nth(CONTEXT).map_or(0, |at| at + 1);
    let tail = old.bytes().rev().zip(new.bytes().rev()).take(old.len().min(new.len()) - head).take_while(same).count();
    let unused =
        memchr::memchr_iter(b'\n', &old.as_bytes()[old.len() - tail..]).nth(CONTEXT).map_or(0, |at| tail - at - 1);
    let skipped = memchr::memchr_iter(b'\n', &old.as_bytes()[..start]).count();
    (skipped, &old[start..old.len() - unused], &new[start..new.len() - unused])
}

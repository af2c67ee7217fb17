//! A file's text, indexed once so that every strategy searches it in linear time.

use std::cell::Cell;
use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::tokens::{indent, is_blank, push_key};

/// How many times over the text may be examined before a search gives up.
const PASSES: usize = 32;
const FREE_WORK: usize = 4 << 20;

/// The search met so many lookalikes that it stopped.
pub(crate) struct TooRepetitive;

pub(crate) struct Source<'a> {
    pub(super) text: &'a str,
    /// Where each line starts, and then the end of the text.
    starts: Vec<usize>,
    /// The numbers, from zero, of the lines that are not blank.
    pub(super) filled: Vec<usize>,
    /// The key of each filled line, with a newline after it.
    pub(super) keys: Vec<u8>,
    key_starts: Vec<usize>,
    work_left: Cell<usize>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let mut starts = vec![0];
        starts.extend(memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1));
        if starts.last() != Some(&text.len()) {
            starts.push(text.len());
        }
        let (mut filled, mut keys, mut key_starts) = (Vec::new(), Vec::with_capacity(text.len() + 1), vec![0]);
        for (number, span) in starts.windows(2).enumerate() {
            let before = keys.len();
            push_key(&text[span[0]..span[1]], &mut keys);
            if keys.len() > before {
                keys.push(b'\n');
                filled.push(number);
                key_starts.push(keys.len());
            }
        }
        Self { text, starts, filled, keys, key_starts, work_left: Cell::new(FREE_WORK + PASSES * text.len()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn start(&self, line: usize) -> usize {
        self.starts[line]
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset) - 1
    }

    /// A line without its ending.
    pub(crate) fn line(&self, line: usize) -> &'a str {
        &self.text[self.starts[line]..self.starts[line + 1] - self.ending(line).len()]
    }

    pub(super) fn ending(&self, line: usize) -> &'static str {
        match &self.text.as_bytes()[self.starts[line]..self.starts[line + 1]] {
            [.., b'\r', b'\n'] => "\r\n",
            [.., b'\n'] => "\n",
            _ => "",
        }
    }

    /// The ending for a new line beside this one.
    pub(super) fn ending_near(&self, line: usize) -> &'static str {
        let nearby = (0..self.len().min(line + 1)).rev().map(|line| self.ending(line));
        nearby.take(2).find(|ending| !ending.is_empty()).unwrap_or("\n")
    }

    pub(crate) fn is_blank(&self, line: usize) -> bool {
        is_blank(self.line(line))
    }

    /// The key of the filled line with this rank.
    pub(super) fn key(&self, rank: usize) -> &[u8] {
        &self.keys[self.key_starts[rank]..self.key_starts[rank + 1] - 1]
    }

    /// The rank of the filled line that holds this offset of `keys`, and the offset within its key.
    pub(super) fn rank_at(&self, offset: usize) -> (usize, usize) {
        let rank = self.key_starts.partition_point(|start| *start <= offset) - 1;
        (rank, offset - self.key_starts[rank])
    }

    /// Each line's number and key, blank lines left out.
    pub(crate) fn keyed_lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.filled.iter().enumerate().map(|(rank, line)| (*line, self.key(rank)))
    }

    /// Every offset of `needle` in `keys`, overlapping ones too.
    pub(super) fn find_keys(&self, needle: &[u8]) -> Result<Vec<usize>, TooRepetitive> {
        let finder = memmem::Finder::new(needle);
        let mut found = Vec::new();
        let mut from = 0;
        while let Some(at) = self.keys.get(from..).and_then(|rest| finder.find(rest)) {
            self.spend(needle.len())?;
            found.push(from + at);
            from += at + 1;
        }
        Ok(found)
    }

    pub(super) fn spend(&self, work: usize) -> Result<(), TooRepetitive> {
        self.work_left.get().checked_sub(work).map(|left| self.work_left.set(left)).ok_or(TooRepetitive)
    }

    /// The file's commonest step of indentation among those allowed.
    pub(super) fn indent_unit(&self, allowed: &[&'static str]) -> Option<&'static str> {
        let mut counts = vec![0_usize; allowed.len()];
        let mut previous = "";
        for level in self.filled.iter().map(|line| indent(self.line(*line))) {
            let step = level.strip_prefix(previous);
            if let Some(index) = allowed.iter().position(|unit| Some(*unit) == step) {
                counts[index] += 1;
            }
            previous = level;
        }
        allowed.iter().zip(counts).rev().filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count).map(|x| *x.0)
    }
}

/// New text for a range of bytes.
pub(crate) struct Splice {
    pub(crate) range: Range<usize>,
    pub(crate) text: String,
}

/// Applies splices that are in order and do not overlap.
pub(crate) fn spliced(text: &str, splices: &[Splice]) -> String {
    let mut result = String::with_capacity(text.len() + splices.iter().map(|splice| splice.text.len()).sum::<usize>());
    let mut done = 0;
    for splice in splices {
        result.push_str(&text[done..splice.range.start]);
        result.push_str(&splice.text);
        done = splice.range.end;
    }
    result + &text[done..]
}

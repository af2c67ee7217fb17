//! A file's text, split into lines and indexed once for every strategy.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use memchr::{memchr_iter, memchr2_iter};

use super::index::{self, Entry, Index};
use super::tokens::{indent, is_blank, push_key};

/// How many times over the text may be examined before a search gives up.
const PASSES: usize = 32;
/// The bytes that a search may examine on top of that, so that no small file is too repetitive.
const FREE_WORK: usize = 4 << 20;
/// The steps of indentation that files use. Of two that are equally common, the earlier is taken.
pub(super) const INDENT_UNITS: [&str; 5] = ["\t", "    ", "  ", "   ", "        "];

/// The search met so many lookalikes that it stopped.
pub(crate) struct TooRepetitive;

/// What ends a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LineBreaks {
    /// LF and CRLF, as `read_file` counts lines.
    Newlines,
    /// Those, and a carriage return on its own.
    AlsoCarriageReturns,
}

/// Whether a text has a carriage return that no newline follows.
pub(crate) fn has_lone_carriage_return(text: &str) -> bool {
    memchr_iter(b'\r', text.as_bytes()).any(|at| text.as_bytes().get(at + 1) != Some(&b'\n'))
}

/// The file that a [`Source`] was made from, when their lines differ. Refusals quote it, since the model can read it.
struct Stored<'a> {
    source: &'a Source<'a>,
    /// For each line of the derived source, the line of the stored one that it is or stands at.
    lines: Vec<usize>,
}

pub(crate) struct Source<'a> {
    pub(crate) text: &'a str,
    breaks: LineBreaks,
    /// Where each line starts, and then the end of the text.
    starts: Vec<usize>,
    /// The number of each filled line, from zero, by rank.
    pub(crate) filled: Vec<usize>,
    /// The key of each filled line, with a newline after it.
    pub(super) keys: Vec<u8>,
    key_starts: Vec<usize>,
    stored: Option<Stored<'a>>,
    by_key: OnceCell<Index>,
    by_word: OnceCell<Index>,
    /// How often each of [`INDENT_UNITS`] is the step from one line to the next.
    unit_counts: OnceCell<[usize; INDENT_UNITS.len()]>,
    /// The bytes that the current search has examined.
    work: Cell<usize>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self::with_breaks(text, LineBreaks::Newlines)
    }

    pub(crate) fn with_breaks(text: &'a str, breaks: LineBreaks) -> Self {
        let starts = line_starts(text, breaks);
        let mut filled = Vec::with_capacity(starts.len());
        let mut keys = Vec::with_capacity(text.len() + 1);
        let mut key_starts = Vec::with_capacity(starts.len());
        key_starts.push(0);
        for (number, span) in starts.windows(2).enumerate() {
            let length_before = keys.len();
            push_key(&text[span[0]..span[1]], &mut keys);
            if keys.len() > length_before {
                keys.push(b'\n');
                filled.push(number);
                key_starts.push(keys.len());
            }
        }
        Self {
            text,
            breaks,
            starts,
            filled,
            keys,
            key_starts,
            stored: None,
            by_key: OnceCell::new(),
            by_word: OnceCell::new(),
            unit_counts: OnceCell::new(),
            work: Cell::new(0),
        }
    }

    /// The same text, with lone carriage returns as line breaks too.
    pub(crate) fn split_at_carriage_returns(&'a self) -> Self {
        let split = Self::with_breaks(self.text, LineBreaks::AlsoCarriageReturns);
        let lines = (0..split.len()).map(|line| self.line_at(split.start(line))).collect();
        Self { stored: Some(Stored { source: self, lines }), ..split }
    }

    /// An edited version of this text. `origins` has, for each of its lines, the line of this one that it stands at.
    pub(crate) fn revised(&'a self, text: &'a str, origins: Vec<usize>) -> Self {
        Self { stored: Some(Stored { source: self, lines: origins }), ..Self::with_breaks(text, self.breaks) }
    }

    /// The file as it is stored, and the lines of it that these lines stand for.
    pub(super) fn stored_lines(&self, lines: Range<usize>) -> (&Source<'a>, Range<usize>) {
        let Some(stored) = &self.stored else { return (self, lines) };
        let length = stored.source.len();
        let origin = |line: usize| stored.lines.get(line).copied().unwrap_or(length).min(length.saturating_sub(1));
        let start = origin(lines.start);
        let end = if lines.is_empty() { start } else { length.min(origin(lines.end - 1) + 1) };
        stored.source.stored_lines(start..end)
    }

    /// The line of the stored file that this line stands for.
    pub(crate) fn stored_line(&self, line: usize) -> usize {
        let (_, lines) = self.stored_lines(line..line);
        lines.start
    }

    /// The number of lines.
    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The offset at which a line starts. One past the last line, it is the length of the text.
    pub(crate) fn start(&self, line: usize) -> usize {
        self.starts[line]
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset) - 1
    }

    /// A line without its ending.
    pub(crate) fn line(&self, line: usize) -> &'a str {
        let whole = self.line_with_ending(line);
        &whole[..whole.len() - self.ending(line).len()]
    }

    pub(crate) fn line_with_ending(&self, line: usize) -> &'a str {
        &self.text[self.starts[line]..self.starts[line + 1]]
    }

    pub(crate) fn ending(&self, line: usize) -> &'static str {
        match self.line_with_ending(line).as_bytes() {
            [.., b'\r', b'\n'] => "\r\n",
            [.., b'\n'] => "\n",
            [.., b'\r'] if self.breaks == LineBreaks::AlsoCarriageReturns => "\r",
            _ => "",
        }
    }

    /// The ending for a new line beside this one: its own, or that of the line before if it has none.
    pub(super) fn ending_near(&self, line: usize) -> &'static str {
        let upwards = (0..self.len().min(line + 1)).rev();
        upwards.take(2).map(|line| self.ending(line)).find(|ending| !ending.is_empty()).unwrap_or("\n")
    }

    /// The number of lines in a piece of new text, counted as this source counts its own.
    pub(crate) fn count_lines(&self, text: &str) -> usize {
        line_starts(text, self.breaks).len() - 1
    }

    pub(crate) fn is_blank(&self, line: usize) -> bool {
        is_blank(self.line(line))
    }

    /// The key of the filled line with this rank.
    pub(crate) fn key(&self, rank: usize) -> &[u8] {
        &self.keys[self.key_starts[rank]..self.key_starts[rank + 1] - 1]
    }

    /// The rank of the first filled line at or after this line.
    pub(crate) fn rank_from(&self, line: usize) -> usize {
        self.filled.partition_point(|filled| *filled < line)
    }

    /// The line that is so many filled lines above this one, or the first line if there are fewer.
    pub(crate) fn filled_lines_up(&self, line: usize, count: usize) -> usize {
        if count == 0 {
            return line;
        }
        self.rank_from(line).checked_sub(count).map_or(0, |rank| self.filled[rank])
    }

    /// Where an offset into `keys` lies.
    pub(super) fn key_position(&self, offset: usize) -> KeyPosition {
        let rank = self.key_starts.partition_point(|start| *start <= offset) - 1;
        KeyPosition { rank, offset: offset - self.key_starts[rank] }
    }

    /// The filled lines, among these ranks, that may have this key.
    pub(crate) fn with_key(&self, key: &[u8], ranks: Range<usize>) -> &[Entry] {
        let build = || Index::new((0..self.filled.len()).map(|rank| (rank, self.key(rank))));
        index::within(self.by_key.get_or_init(build).get(key), ranks)
    }

    /// The ranks of the lines that may hold every whole word of a text.
    pub(crate) fn with_words_of(&self, text: &str) -> Box<dyn Iterator<Item = usize> + '_> {
        let words_of = |rank: usize| index::words(self.line(self.filled[rank])).map(move |word| (rank, word));
        let by_word = self.by_word.get_or_init(|| Index::new((0..self.filled.len()).flat_map(words_of)));
        let occurrences = index::words(text).map(|word| by_word.get(word));
        match occurrences.min_by_key(|entries| entries.len()) {
            Some(rarest) => Box::new(rarest.iter().map(Entry::rank)),
            None => Box::new(0..self.filled.len()),
        }
    }

    /// Counts bytes as examined, and fails once a search has examined too many.
    pub(crate) fn spend(&self, bytes: usize) -> Result<(), TooRepetitive> {
        self.work.set(self.work.get().saturating_add(bytes));
        if self.work.get() > FREE_WORK + PASSES * self.text.len() {
            return Err(TooRepetitive);
        }
        Ok(())
    }

    /// Starts the count afresh for the next search, and returns how many bytes the last one examined.
    pub(crate) fn take_work(&self) -> usize {
        self.work.take()
    }

    /// The file's commonest step of indentation among those that are allowed.
    pub(super) fn indent_unit(&self, is_allowed: impl Fn(&str) -> bool) -> Option<&'static str> {
        let counts = self.unit_counts.get_or_init(|| self.count_indent_units());
        let used = INDENT_UNITS.into_iter().zip(*counts).filter(|(unit, count)| *count > 0 && is_allowed(unit));
        // `max_by_key` takes the last of equals, so the list is reversed to prefer the first.
        let (unit, _) = used.rev().max_by_key(|(_, count)| *count)?;
        Some(unit)
    }

    fn count_indent_units(&self) -> [usize; INDENT_UNITS.len()] {
        let mut counts = [0; INDENT_UNITS.len()];
        let mut previous = "";
        for line in &self.filled {
            let current = indent(self.line(*line));
            let step = current.strip_prefix(previous);
            if let Some(position) = INDENT_UNITS.iter().position(|unit| Some(*unit) == step) {
                counts[position] += 1;
            }
            previous = current;
        }
        counts
    }
}

/// A point in the keys of a [`Source`].
pub(super) struct KeyPosition {
    pub(super) rank: usize,
    /// How many bytes of that line's key come before the point.
    pub(super) offset: usize,
}

fn line_starts(text: &str, breaks: LineBreaks) -> Vec<usize> {
    let bytes = text.as_bytes();
    let mut starts = vec![0];
    match breaks {
        LineBreaks::Newlines => starts.extend(memchr_iter(b'\n', bytes).map(|at| at + 1)),
        LineBreaks::AlsoCarriageReturns => {
            let ends = memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
            starts.extend(ends.map(|at| at + 1));
        }
    }
    if starts.last() != Some(&text.len()) {
        starts.push(text.len());
    }
    starts
}

/// New text for a range of bytes.
pub(crate) struct Splice {
    pub(crate) range: Range<usize>,
    pub(crate) text: String,
}

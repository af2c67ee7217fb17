//! Follows `@@` hints to the lines of the file that they name.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use memchr::memmem;

use super::outline;
use crate::fuzzy::source::{Source, TooRepetitive};
use crate::fuzzy::tokens::{holds_whole_words, key};

/// A hint that fits more lines than this says nothing.
const MAX_HINTED_LINES: usize = 256;

/// Where a stack of hints leads.
pub(super) struct Hinted {
    /// The lines that the innermost hint can mean, among the hints that the file has.
    pub(super) lines: Vec<usize>,
    /// Whether the file has every hint.
    pub(super) is_complete: bool,
}

/// Looks up hints and blocks in one text. Many hunks can share a hint, so each answer is worked out once.
pub(super) struct Hints<'a> {
    source: &'a Source<'a>,
    lines_by_hint: RefCell<HashMap<String, Rc<[usize]>>>,
    blocks: RefCell<HashMap<usize, Option<Range<usize>>>>,
}

impl<'a> Hints<'a> {
    pub(super) fn new(source: &'a Source<'a>) -> Self {
        Self { source, lines_by_hint: RefCell::default(), blocks: RefCell::default() }
    }

    /// Follows the hints inwards, as far as the file has them.
    pub(super) fn follow(&self, hints: &[String]) -> Result<Hinted, TooRepetitive> {
        let mut lines: Vec<usize> = Vec::new();
        for hint in hints {
            let candidates = self.lines_like(hint)?;
            let mut inner = Vec::new();
            if lines.is_empty() {
                inner.extend(candidates.iter().take(MAX_HINTED_LINES + 1));
            }
            for outer in &lines {
                inner.extend(self.first_under(*outer, &candidates)?);
            }
            inner.dedup();
            if inner.is_empty() || inner.len() > MAX_HINTED_LINES {
                return Ok(Hinted { lines, is_complete: false });
            }
            lines = inner;
        }
        Ok(Hinted { lines, is_complete: true })
    }

    /// This line and the lines that belong to it, if any do.
    pub(super) fn block(&self, head: usize) -> Result<Option<Range<usize>>, TooRepetitive> {
        if let Some(block) = self.blocks.borrow().get(&head) {
            return Ok(block.clone());
        }
        let block = outline::block(self.source, head);
        if let Some(block) = &block {
            self.source.spend(self.source.start(block.end) - self.source.start(block.start))?;
        }
        self.blocks.borrow_mut().insert(head, block.clone());
        Ok(block)
    }

    /// The first of these lines that comes after `outer`, unless it lies past the block of `outer`.
    fn first_under(&self, outer: usize, lines: &[usize]) -> Result<Option<usize>, TooRepetitive> {
        let Some(&first) = lines.get(lines.partition_point(|line| *line <= outer)) else { return Ok(None) };
        Ok(self.block(outer)?.is_none_or(|block| block.contains(&first)).then_some(first))
    }

    fn lines_like(&self, hint: &str) -> Result<Rc<[usize]>, TooRepetitive> {
        if let Some(lines) = self.lines_by_hint.borrow().get(hint) {
            return Ok(Rc::clone(lines));
        }
        let lines: Rc<[usize]> = find_lines_like(self.source, hint)?.into();
        self.lines_by_hint.borrow_mut().insert(hint.to_owned(), Rc::clone(&lines));
        Ok(lines)
    }
}

/// The lines that equal the hint, or else those that hold it without splitting a word.
fn find_lines_like(source: &Source, hint: &str) -> Result<Vec<usize>, TooRepetitive> {
    let key = key(hint);
    let ranks = source.with_key(&key, 0..source.filled.len()).iter().map(|entry| entry.rank());
    let mut lines: Vec<usize> = ranks.filter(|rank| source.key(*rank) == key).map(|rank| source.filled[rank]).collect();
    if !lines.is_empty() {
        return Ok(lines);
    }
    let finder = memmem::Finder::new(&key);
    for rank in source.with_words_of(hint) {
        let line = source.line(source.filled[rank]);
        source.spend(line.len())?;
        // A line that holds the hint only with other spacing has still been found by its whole words.
        let keeps_words_whole = || holds_whole_words(line, hint) || !line.contains(hint);
        if finder.find(source.key(rank)).is_some() && keeps_words_whole() {
            lines.push(source.filled[rank]);
        }
    }
    Ok(lines)
}

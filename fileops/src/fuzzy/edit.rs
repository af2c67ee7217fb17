//! What a replacement is asked for, and what it gives back.

use super::excerpt::Excerpt;
use super::strategy::Strategy;

/// The most text that one call may add to a file.
pub(super) const MAX_ADDED_BYTES: usize = 64 << 20;

/// How many places an edit is meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occurrences {
    /// The edit must fit exactly one place.
    One,
    /// The edit is made in every place of the first strategy that finds any. No misspelling is forgiven.
    All,
}

/// An edit that was made.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edit {
    /// The whole text afterwards.
    pub text: String,
    /// The strategy that matched.
    pub strategy: Strategy,
    /// How many places changed.
    pub replacements: usize,
    /// The line, as the file had it, in which a misspelt word was forgiven.
    pub forgiven: Option<Excerpt>,
    /// Whether the new text went in as typed, at a depth that is likely a slip.
    pub misindented: bool,
}

/// The edited text as it is built, from the start of the file to its end.
///
/// Each replacement is written out at once, so a million of them need no more memory than their result.
pub(super) struct Output<'a> {
    original: &'a str,
    /// How much of the original has been copied or replaced.
    consumed: usize,
    edit: Edit,
}

impl<'a> Output<'a> {
    pub(super) fn new(original: &'a str) -> Self {
        let edit = Edit {
            text: String::new(),
            strategy: Strategy::Exact,
            replacements: 0,
            forgiven: None,
            misindented: false,
        };
        Self { original, consumed: 0, edit }
    }

    pub(super) fn consumed(&self) -> usize {
        self.consumed
    }

    /// Replaces a range of the original. Whatever part of it an earlier replacement took is left out.
    pub(super) fn replace(&mut self, range: std::ops::Range<usize>, text: &str, strategy: Strategy) {
        if self.edit.replacements == 0 {
            self.edit.text.reserve(self.original.len() + text.len());
        }
        let start = range.start.max(self.consumed);
        self.edit.text.push_str(&self.original[self.consumed..start]);
        self.edit.text.push_str(text);
        self.edit.replacements += 1;
        self.edit.strategy = self.edit.strategy.max(strategy);
        self.consumed = range.end;
    }

    pub(super) fn finish(mut self) -> Edit {
        self.edit.text.push_str(&self.original[self.consumed..]);
        self.edit
    }
}

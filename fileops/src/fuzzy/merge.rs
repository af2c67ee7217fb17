//! Carries the edit of one line over to the file's version of that line, token by token.

use std::collections::HashMap;

use similar::DiffTag;

use super::change::diff;
use super::tokens::{Tokens, is_word, key, plain};

/// The typographic marks that the model typed where the file has plain ones.
/// A model that did so in the old text is not believed about the marks in the new text.
#[derive(Default)]
pub(super) struct Typography<'a> {
    found_by_typed: HashMap<&'a str, &'a str>,
}

impl<'a> Typography<'a> {
    /// Notes the marks of one old line that the file's line has in plain form.
    pub(super) fn learn(&mut self, typed: &'a str, found: &'a str) {
        if typed.is_ascii() || !found.is_ascii() {
            return;
        }
        let typed = Tokens::of(typed);
        let found = Tokens::of(found);
        let gaps = (0..typed.len().min(found.len())).map(|at| (typed.gap(at), found.gap(at)));
        for (typed, found) in typed.iter().zip(found.iter()).chain(gaps) {
            if !typed.is_ascii() && key(typed) == key(found) {
                self.found_by_typed.insert(typed, found);
            }
        }
    }

    /// Returns new text as the file would spell it.
    pub(super) fn respell(&self, text: &str) -> String {
        if self.found_by_typed.is_empty() || text.is_ascii() {
            return text.to_owned();
        }
        let tokens = Tokens::of(text);
        let pieces = (0..tokens.len()).flat_map(|at| [tokens.gap(at), tokens.get(at)]);
        let mut respelt = String::new();
        for piece in pieces.chain([tokens.gap(tokens.len())]) {
            let piece = self.found_by_typed.get(piece).copied().unwrap_or(piece);
            respelt.extend(piece.chars().map(plain));
        }
        respelt
    }
}

/// Where a token of the new line comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// The new token is this old token.
    Kept(usize),
    /// The new token stands in the place of this old token.
    Replaces(usize),
    Added,
}

impl Origin {
    fn old(self) -> Option<usize> {
        match self {
            Self::Kept(old) | Self::Replaces(old) => Some(old),
            Self::Added => None,
        }
    }
}

/// Makes the change from `old` to `new` in `found`, which has the tokens of `old` but for cosmetics and a misspelling.
pub(super) fn merge(old: &str, new: &str, found: &str, typography: &Typography) -> String {
    if old == new {
        return found.to_owned();
    }
    if old == found {
        return typography.respell(new);
    }
    let line = Line::new(old, new, found);
    let mut merged = String::new();
    let mut unused_gap = 0;
    for at in 0..=line.new.len() {
        match line.old_gap(at).filter(|gap| *gap >= unused_gap) {
            Some(gap) => {
                merged.push_str(line.found.gap(gap));
                unused_gap = gap + 1;
            }
            None => merged.push_str(&typography.respell(line.new.gap(at))),
        }
        match line.origins.get(at) {
            Some(Origin::Kept(old)) => merged.push_str(line.found.get(*old)),
            Some(_) => merged.push_str(&typography.respell(line.new.get(at))),
            None => {}
        }
    }
    merged
}

/// The three versions of one line, and how the new one's tokens come from the old one's.
struct Line<'a> {
    old: Tokens<'a>,
    new: Tokens<'a>,
    found: Tokens<'a>,
    origins: Vec<Origin>,
}

impl<'a> Line<'a> {
    fn new(old: &'a str, new: &'a str, found: &'a str) -> Self {
        let [old, new, found] = [old, new, found].map(Tokens::of);
        let mut origins = Vec::new();
        let old_tokens: Vec<&str> = old.iter().collect();
        let new_tokens: Vec<&str> = new.iter().collect();
        for operation in diff(&old_tokens, &new_tokens) {
            match operation.as_tag_tuple() {
                (DiffTag::Equal, from, _) => origins.extend(from.map(Origin::Kept)),
                (_, from, to) if from.len() == to.len() => origins.extend(from.map(Origin::Replaces)),
                (_, _, to) => origins.extend(to.map(|_| Origin::Added)),
            }
        }
        Self { old, new, found, origins }
    }

    /// The old gap that the new gap at this index repeats, if the file's version of it can serve.
    fn old_gap(&self, at: usize) -> Option<usize> {
        let is_unchanged = |gap: &usize| self.old.gap(*gap) == self.new.gap(at);
        if at == 0 {
            return Some(0).filter(is_unchanged);
        }
        if at == self.new.len() {
            return Some(self.old.len()).filter(is_unchanged);
        }
        let after_left = self.origins[at - 1].old().map(|old| old + 1);
        let before_right = self.origins[at].old();
        // Opening or closing a gap is safe only between the kinds of token that the file has it between.
        let may_open_or_close = after_left == before_right && self.keeps_kind(at - 1) && self.keeps_kind(at);
        let serves =
            |gap: &usize| may_open_or_close || self.found.gap(*gap).is_empty() == self.old.gap(*gap).is_empty();
        let inner_gaps = after_left.into_iter().chain(before_right).filter(|gap| (1..self.old.len()).contains(gap));
        inner_gaps.filter(is_unchanged).find(serves)
    }

    /// Whether a new token is the old one, or a word in the place of a word.
    fn keeps_kind(&self, at: usize) -> bool {
        match self.origins[at] {
            Origin::Kept(_) => true,
            Origin::Replaces(old) => is_word(self.old.get(old)) && is_word(self.new.get(at)),
            Origin::Added => false,
        }
    }
}

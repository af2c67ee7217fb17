//! Carries the edit of one line over to the file's version of that line, token by token.

use std::collections::HashMap;

use similar::DiffTag;

use super::change::diff;
use super::tokens::{Tokens, is_word, key, plain};

/// The typographic marks that the model put where the file has plain ones, so that it is not believed about others.
#[derive(Default)]
pub(super) struct Typography<'a>(HashMap<&'a str, &'a str>);

impl<'a> Typography<'a> {
    pub(super) fn learn(&mut self, typed: &'a str, found: &'a str) {
        if !typed.is_ascii() && found.is_ascii() {
            let (typed, found) = (Tokens::of(typed), Tokens::of(found));
            let gaps = (0..typed.len().min(found.len())).map(|at| (typed.gap(at), found.gap(at)));
            let pairs = typed.iter().zip(found.iter()).chain(gaps);
            self.0.extend(pairs.filter(|(typed, found)| !typed.is_ascii() && key(typed) == key(found)));
        }
    }

    /// New text as the file would spell it.
    pub(super) fn respell(&self, text: &str) -> String {
        if self.0.is_empty() || text.is_ascii() {
            return text.to_owned();
        }
        let tokens = Tokens::of(text);
        let pieces =
            (0..tokens.len()).flat_map(|at| [tokens.gap(at), tokens.get(at)]).chain([tokens.gap(tokens.len())]);
        pieces.flat_map(|piece| self.0.get(piece).unwrap_or(&piece).chars()).map(plain).collect()
    }
}

/// Where a token of the new line comes from.
#[derive(Clone, Copy)]
enum Origin {
    Kept(usize),
    /// It stands in the place of this old token.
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

/// `old` and `found` have the same tokens but for cosmetics and a forgiven word.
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

struct Line<'a> {
    old: Tokens<'a>,
    new: Tokens<'a>,
    found: Tokens<'a>,
    origins: Vec<Origin>,
}

impl<'a> Line<'a> {
    fn new(old: &'a str, new: &'a str, found: &'a str) -> Self {
        let (old, new, found) = (Tokens::of(old), Tokens::of(new), Tokens::of(found));
        let mut origins = Vec::new();
        for operation in diff(&old.iter().collect::<Vec<_>>(), &new.iter().collect::<Vec<_>>()) {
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
        let unchanged = |gap: &usize| self.old.gap(*gap) == self.new.gap(at);
        if at == 0 || at == self.new.len() {
            return Some(if at == 0 { 0 } else { self.old.len() }).filter(unchanged);
        }
        let (left, right) = (self.origins[at - 1].old().map(|old| old + 1), self.origins[at].old());
        let same_kind = |at: usize| match self.origins[at] {
            Origin::Kept(_) => true,
            Origin::Replaces(old) => is_word(self.old.get(old)) && is_word(self.new.get(at)),
            Origin::Added => false,
        };
        // Opening or closing a gap is safe only between the kinds of token that the file has it between.
        let may_open_or_close = left == right && same_kind(at - 1) && same_kind(at);
        let serves =
            |gap: &usize| may_open_or_close || self.found.gap(*gap).is_empty() == self.old.gap(*gap).is_empty();
        left.into_iter().chain(right).filter(|gap| (1..self.old.len()).contains(gap)).filter(unchanged).find(serves)
    }
}

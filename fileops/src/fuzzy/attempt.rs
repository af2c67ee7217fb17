//! One way to read an edit, and how it is written at a place.

use super::change::Change;
use super::decode::Reading;
use super::place::Place;
use super::refusal::{Reason, Refusal};
use super::source::{Source, Splice};
use super::strategy::Strategy;
use super::{near, numbers, rewrite};

/// An edit as it was typed, or as it reads once it is decoded.
pub(crate) struct Attempt<'a> {
    pub(crate) change: Change<'a>,
    /// The earliest strategy that can take the credit.
    pub(crate) floor: Strategy,
    /// Why the new text cannot be trusted, even if the old text is found.
    doubt: Option<Reason>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn as_typed(change: Change<'a>, floor: Strategy) -> Self {
        Self { change, floor, doubt: None }
    }

    pub(crate) fn decoded(mut change: Change<'a>, reading: &Reading) -> Self {
        change.starts_line |= reading.whole_lines;
        Self { change, floor: Strategy::EscapeNormalized, doubt: reading.doubt }
    }

    /// The new text for a place, in the style of the lines around it.
    pub(crate) fn rewrite(&self, source: &Source, place: &Place) -> Result<Splice, Refusal> {
        let refuse = |reason| Refusal::at(reason, source, place.lines.clone());
        if let Some(reason) = self.doubt {
            return Err(refuse(reason));
        }
        if place.prefix == 0 && numbers::are_pasted(source, self.change.written_lines(), place.lines.clone()) {
            return Err(refuse(Reason::LineNumbers));
        }
        let splice = rewrite::rewrite(source, &self.change, place).map_err(refuse)?;
        if place.forgiven.is_some() {
            near::check_not_applied(source, &self.change, place, &splice.text)?;
        }
        Ok(splice)
    }
}

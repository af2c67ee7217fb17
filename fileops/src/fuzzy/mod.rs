//! Finds the text that a model meant, and applies its edit to the file's own bytes.
//!
//! Nine [strategies](Strategy) are tried in order. None of them accepts a place for being similar enough:
//! each names the differences it forgives, and anything else is a [`Refusal`].
//!
//! Throughout this module, *typed* text is what the model sent and *found* text is what the file has in that place.
//! A *filled* line is one that is not blank, and its *rank* is its position among the filled lines. A line's *key* is
//! what is left of it without spacing and typography.

// The entry point, and its types.
mod edit;
pub(crate) mod excerpt;
mod refusal;
mod replace;
mod strategy;

// Reading the file and the two strings.
pub(crate) mod change;
pub(crate) mod decode;
mod escapes;
mod index;
pub(crate) mod numbers;
pub(crate) mod source;
pub(crate) mod tokens;

// Finding the place, or explaining why there is none.
mod exact;
pub(crate) mod locate;
pub(crate) mod miss;
mod misspelling;
pub(crate) mod near;
pub(crate) mod place;

// Writing the new lines in the file's own style.
pub(crate) mod attempt;
mod blanks;
pub(crate) mod columns;
mod endings;
mod indent;
mod margin;
mod merge;
mod rewrite;
mod scale;
mod strings;
mod table;
mod writer;

pub use self::edit::{Edit, Occurrences};
pub use self::excerpt::Excerpt;
pub use self::refusal::{Reason, Refusal};
pub use self::replace::replace;
pub use self::strategy::Strategy;
pub(crate) use self::tokens::BOM;

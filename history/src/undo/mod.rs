//! Showing a project's changes, and taking them back.
//!
//! `select` finds the steps of a request, `plan` merges their reversal into the files as they are, and `reversal` has
//! the plan applied and noted.

mod diff;
mod exposed;
mod handle;
mod plan;
mod report;
mod reversal;
mod select;

pub use self::diff::printable;
pub use self::handle::Undo;
pub use self::report::{ChangeKind, ChangingCall, Diff, FileChange, Outcome, Problem, UndoError};
pub use self::reversal::Options;
pub use self::select::Selection;

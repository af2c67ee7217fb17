//! The record of calls, the tracking of a project's files, and undo.
//!
//! Invariants:
//! - A change belongs to the calls and jobs that were running. If none was, it is the person's, and no undo touches it.
//! - An undo changes all its files or none, follows no link, and destroys nothing of which the store has no copy.
//! - Nothing is written to `.git`, and Git is not needed.
//! - A failure of the store never fails a call. The call's result says that it cannot be undone.
//!
//! | module | job |
//! |---|---|
//! | `tree` | Lists and watches a project's folder |
//! | `store` | Keeps contents, the last picture of each project, and the steps that calls have made |
//! | `tracker` | Compares the folder with the picture, and says whose each change is |
//! | `following` | Tells the tracker when calls and jobs start and end |
//! | `undo`, `apply` | Show changes, merge their reversal into the files, and write it |
//! | `mirror` | Keeps a copy of the project in a sandbox that cannot reach the folder |
//! | [`record`] | Writes and reads the record of calls |
//!
//! A `toolyard::Runtime` that was built with `history()` hands out an [`Undo`]:
//!
//! ```
//! use toolyard_history::{Options, Selection, Undo, UndoError};
//!
//! async fn take_back_the_last_call(undo: &Undo) -> Result<(), UndoError> {
//!     println!("{}", undo.diff(Selection::Latest).await?.text);
//!     for file in undo.undo(Selection::Latest, Options::default()).await?.files {
//!         println!("{} {}", file.change, file.path.display());
//!     }
//!     Ok(())
//! }
//! ```

mod apply;
mod following;
mod lookup;
mod merge;
mod mirror;
pub mod record;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod tool;
mod tracker;
mod tree;
mod undo;

#[doc(hidden)]
pub use following::{Follower, Sight, WithoutUndo};
#[doc(hidden)]
pub use lookup::{find_project, highest_call, named_project, project_around};
#[doc(hidden)]
pub use mirror::Mirror;
pub use settings::Settings;
#[doc(hidden)]
pub use tool::{Audience, tool};
#[doc(hidden)]
pub use undo::printable;
pub use undo::{ChangeKind, ChangingCall, Diff, FileChange, Options, Outcome, Problem, Selection, Undo, UndoError};

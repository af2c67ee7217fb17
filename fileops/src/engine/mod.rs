//! The typed file engine behind the tools. It knows no tool's name and makes no wire JSON.
//!
//! Start at [`Files`]. Every change takes the course in `edit.rs`: fetch, lock, plan on the host, commit. `write.rs`,
//! `replace.rs`, `insert.rs` and `transaction.rs` each supply a plan.
//!
//! | stage | on the host | at the far end |
//! |---|---|---|
//! | Fetch | `fetch.rs` takes a snapshot of each path | `remote/probe.sh` |
//! | Lock | `state.rs` makes the edits of this runtime take turns | |
//! | Plan | A planner turns the snapshots (`locked.rs`) into steps, and touches nothing | |
//! | Commit | `remote/commit/run.rs` sends the steps, and `changes.rs` says what they did | `remote/commit/commit.sh` |

mod changes;
pub(crate) mod cut;
mod diff;
mod edit;
mod error;
mod fetch;
mod files;
mod hunks;
mod insert;
mod locked;
mod notice;
pub(crate) mod policy;
mod quotes;
mod read;
mod reading;
mod replace;
mod spelling;
mod state;
mod transaction;
mod viewer;
mod write;

pub use self::changes::{Change, ChangeSet, Version};
pub(crate) use self::edit::check_input_size;
pub use self::error::{FileError, FileErrorKind};
pub use self::files::Files;
pub(crate) use self::files::{Proposal, Typed, compute};
pub use self::notice::Notice;
pub use self::policy::is_env_file;
pub(crate) use self::read::ReadRequest;
pub use self::reading::{Content, Image, Lines, Listing, Reading, Text};
pub use self::state::{Extent, FileKey, FileLock, FileStateRegistry, Fingerprint, Stale};
pub use viewer::EditViewer;

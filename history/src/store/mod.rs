//! Where contents and changes are kept: one SQLite database for all the projects of a home folder.
//!
//! SQLite makes the store whole after a crash, lets processes share it, and enforces its cap. A content, the entry that
//! names it and the change that explains it are written in one transaction, so none is ever there without the others.
//! `schema.sql` describes the tables.

mod change;
mod contents;
mod database;
mod files;
mod room;
mod running;
mod steps;

pub(crate) use self::change::{Change, Reason, State, listed};
pub(crate) use self::database::{Result, Store, StoreError, now};
pub(crate) use self::files::{Entry, Project};
pub(crate) use self::room::Room;
pub(crate) use self::running::{Ancestor, RunningCall};
pub(crate) use self::steps::{Stage, Step, StepId, StepKind, StoredCall};

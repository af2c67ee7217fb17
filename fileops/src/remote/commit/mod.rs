//! One round trip that changes all the files of an edit or none, and the repair of one that was killed.
//!
//! The header of `commit.sh` explains the protocol, and that of `journal.sh` the stored format.

mod records;
mod repair;
mod run;
mod scripts;
mod step;
#[cfg(test)]
mod tests;

pub(crate) use self::repair::{Finding, repair};
pub(crate) use self::run::{Commit, CommitError};
pub(crate) use self::scripts::LOCK_PATIENCE;
pub(crate) use self::step::Step;

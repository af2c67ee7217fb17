//! The far end: the bash scripts that look at files and change them, wherever the terminal runs.
//!
//! [`probe`] fetches files in one round trip, and [`commit`] changes them in another. The header of `commit/commit.sh`
//! explains the commit protocol.

pub(crate) mod commit;
pub(crate) mod probe;
mod script;
pub(crate) mod snapshot;

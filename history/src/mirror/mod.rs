//! Gives a sandbox that cannot reach the project a copy of it, and keeps the two in step.
//!
//! A *ledger* on the host has what the far end held at each path when the two last spoke. An *exchange* has two steps:
//! the *pull* applies the far end's differences from the ledger to the host's folder, merging where the user has changed
//! the same file, and the *push* sends whatever the host's folder then has that the ledger does not. There is one after
//! each call that may have changed something, and one before a call if the host's folder has changed. A call that
//! changes nothing costs one `find` at the far end, and nothing on the host, whose folder is watched.
//!
//! Invariants:
//! - The ledger is written after the step that it records. A crash or a cut connection leaves both sides with the
//!   same change, which the next exchange sees, and never with a change that is forgotten.
//! - A file is deleted on the host only if the far end confirms that it is gone from the very copy that the ledger
//!   describes. A sandbox that is new, emptied or restored from an older snapshot gets a new copy instead.
//! - Nothing from the far end is trusted. `writer.rs` alone changes the host's folder, never through a link, and
//!   nothing that could be taken for `.git` reaches it.
//!
//! Start reading at `service.rs`, then `copy.rs` and `exchange.rs`.

mod copy;
mod error;
mod exchange;
mod far;
mod far_changes;
mod git;
mod host;
mod keeper;
mod ledger;
mod limits;
mod notes;
mod pull;
mod push;
mod sending;
mod service;
mod shelf;
mod state;
mod withheld;
mod writer;

pub use self::service::Mirror;

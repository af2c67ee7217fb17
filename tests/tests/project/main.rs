//! Working on a project: where shells start, the copy, the record and undo.
//!
//! Under a fixture of `cargo xtask`, the tests in `every_backend` run on its backend. All others are local.

// Helpers outside `#[test]` functions may unwrap too: a panic is how a test fails.
#![allow(clippy::unwrap_used)]

mod copy;
mod every_backend;
mod naming;
mod questions;
mod record;
mod rig;
mod undo;

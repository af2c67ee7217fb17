//! Keeps commands from making the person's own Git run code, while they can still commit.
//!
//! A repository is the *person's* if it was there at the start, or appeared while nothing ran in the sandbox. All in it
//! that can name a program is kept read-only (`guard`). Any other repository that the person's Git would enter is the
//! *agent's*. It stays writable, so that `git init` and `git clone` work, and is *disarmed*: whatever in it could run a
//! program is set aside (`disarm`). `survey` finds both kinds.

mod config;
pub(super) mod disarm;
mod guard;
pub(super) mod placeholders;
pub(super) mod program;
pub(super) mod repository;
pub(super) mod survey;

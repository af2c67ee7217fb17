//! `toolyard diff`, `undo` and `redo`, the `undo` tool, and undo through the crate.

mod calls;
mod every_backend;
mod faults;
mod files;
mod helpers;
mod ignored;
mod library;
mod switches;

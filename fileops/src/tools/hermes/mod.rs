//! `read_file`, `write_file` and `patch`, with the arguments and results that Hermes gives them.

mod patch;
mod read;
pub(super) mod search;
mod write;

pub(super) use self::patch::Patch;
pub(super) use self::read::ReadFile;
pub(super) use self::write::WriteFile;

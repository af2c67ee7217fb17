//! File tools that recover sloppy edits and never damage a file.

pub mod fuzzy;
#[cfg(feature = "tools")]
mod search;
pub mod v4a;

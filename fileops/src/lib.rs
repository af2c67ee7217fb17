//! File tools that recover sloppy edits and never damage a file.

#[cfg(feature = "tools")]
mod search;

//! File tools that recover sloppy edits and never damage a file.

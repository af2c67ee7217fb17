//! Tests of `search_files`. Every search runs twice, with ripgrep and without, and the two answers must be equal.

mod plain_text;
mod results;
mod tree;
mod zeros;

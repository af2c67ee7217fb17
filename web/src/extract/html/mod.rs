//! Turns HTML into a title and Markdown, in bounded time, memory and stack.

mod article;
mod inline;
mod markdown;
mod parse;
mod refresh;
mod table;
#[cfg(test)]
mod tests;
mod tidy;
mod tree;

pub(super) use markdown::convert;
pub(super) use refresh::refresh_target;

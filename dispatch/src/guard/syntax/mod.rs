//! A parser for bash that keeps what decides which commands run, and with what.
//!
//! `tree` has the result, `parser` reads the text a token at a time, and `commands` and `words` hold the grammar. The
//! work is bounded in time and in depth. The classifier's tests compare the parser with bash itself.
//!
//! The parser is our own, because the available ones misread valid scripts without reporting an error. After
//! `a | b | c`, tree-sitter-bash 0.25 can take the next line for arguments. brush-parser 0.4 takes `( ( ls ) )` for
//! arithmetic, and its time is exponential in the nesting.

mod budget;
mod commands;
mod escapes;
mod parser;
mod tree;
mod words;

pub(super) use budget::{Fault, WorkBudget};
pub(super) use commands::parse;
pub(super) use escapes::unescape;
pub(super) use parser::name_length;
pub(super) use tree::{Branch, Chain, Command, Kind, Link, Part, Pipeline, Redirect, Script, Word};

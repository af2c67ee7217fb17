//! A parser for bash that keeps what decides which commands run, and with what.
//!
//! `tree` has the result, `parser` reads the text a token at a time, and `commands` and `words` hold the grammar. The
//! work is bounded in time and in depth. The classifier's tests compare the parser with bash itself.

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

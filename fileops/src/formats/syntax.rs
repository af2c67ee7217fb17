//! Finds the first syntax error of a text, in each language that is checked.

use std::collections::HashSet;
use std::fmt::Display;

use jsonc_parser::ParseOptions;
use saphyr_parser::{Event, Parser, ScalarStyle};
use serde::Serialize;
use serde::de::IgnoredAny;

/// Python itself gives up at 200.
const MAX_PYTHON_NESTING: usize = 2_000;
const BASE_STACK_BYTES: usize = 2 << 20;
/// Freeing a syntax tree recurses once for each level, and a level can be a single byte of source.
const STACK_PER_BYTE: usize = 512;
const TOO_DEEP: Lint = Lint::Skipped { message: "No syntax check for code that is nested this deeply." };

/// The outcome of a check of syntax.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Lint {
    Ok,
    Error { output: String },
    Skipped { message: &'static str },
}

pub(super) fn python(text: &str) -> Lint {
    if is_nested_too_deeply(text) {
        return TOO_DEEP;
    }
    let parse = || match ruff_python_parser::parse_module(text) {
        Ok(_) => Lint::Ok,
        Err(error) => error_at(text, error.location.start().into(), &error.error),
    };
    let thread = std::thread::Builder::new().stack_size(BASE_STACK_BYTES + STACK_PER_BYTE * text.len());
    std::thread::scope(|scope| match thread.spawn_scoped(scope, parse) {
        Ok(parser) => parser.join().unwrap_or(TOO_DEEP),
        Err(_) => TOO_DEEP,
    })
}

/// The Python parser recurses for each open bracket and for each prefix operator in a row.
fn is_nested_too_deeply(python: &str) -> bool {
    let mut open_brackets = 0_usize;
    let mut prefix_operators = 0;
    for byte in python.bytes().filter(|byte| !byte.is_ascii_whitespace()) {
        match byte {
            b'(' | b'[' | b'{' => open_brackets += 1,
            b')' | b']' | b'}' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        prefix_operators = if matches!(byte, b'-' | b'+' | b'~' | b'*') { prefix_operators + 1 } else { 0 };
        if open_brackets.max(prefix_operators) > MAX_PYTHON_NESTING {
            return true;
        }
    }
    false
}

pub(super) fn json(text: &str) -> Lint {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Lint::Ok,
        Err(error) => Lint::Error { output: error.to_string() },
    }
}

/// Checks JSON that may have comments and trailing commas, and no other extension.
pub(super) fn json_with_comments(text: &str) -> Lint {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    match jsonc_parser::parse_to_value(text, &options) {
        Ok(_) => Lint::Ok,
        Err(error) => Lint::Error { output: error.to_string() },
    }
}

pub(super) fn toml(text: &str) -> Lint {
    match toml::de::DeTable::parse(text) {
        Ok(_) => Lint::Ok,
        Err(error) => error_at(text, error.span().map_or(0, |span| span.start), error.message()),
    }
}

/// A YAML collection whose end has not been reached.
enum Collection {
    Sequence,
    Mapping { keys: HashSet<Key>, expects_key: bool },
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    text: String,
    /// `1` and `"1"` are two keys, while `a` and `"a"` are one.
    is_string: bool,
}

/// Checks YAML. A key that is given twice is an error too, since most loaders would silently keep only its last value.
pub(super) fn yaml(text: &str) -> Lint {
    let mut open = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return Lint::Error { output: error.to_string() },
        };
        if let Event::Scalar(text, style, _, None) = &event
            && let Some(Collection::Mapping { keys, expects_key: true }) = open.last_mut()
            && text != "<<"
        {
            let is_string = *style != ScalarStyle::Plain || is_plain_string(text);
            if !keys.insert(Key { text: text.to_string(), is_string }) {
                return Lint::Error { output: format!("line {}: duplicate key {text:.100}", span.start.line()) };
            }
        }
        match event {
            Event::MappingStart(..) => open.push(Collection::Mapping { keys: HashSet::new(), expects_key: true }),
            Event::SequenceStart(..) => open.push(Collection::Sequence),
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                end_node(&mut open);
            }
            Event::Scalar(..) | Event::Alias(_) => end_node(&mut open),
            _ => {}
        }
    }
    Lint::Ok
}

/// In a mapping, keys and values take turns.
fn end_node(open: &mut [Collection]) {
    if let Some(Collection::Mapping { expects_key, .. }) = open.last_mut() {
        *expects_key = !*expects_key;
    }
}

/// Whether a YAML scalar means the same with and without quotes.
fn is_plain_string(scalar: &str) -> bool {
    let starts_like_a_word = scalar.starts_with(|first: char| first.is_alphabetic() || "_/$".contains(first));
    let keywords = ["true", "false", "null", "yes", "no", "on", "off"];
    starts_like_a_word && !keywords.iter().any(|keyword| scalar.eq_ignore_ascii_case(keyword))
}

fn error_at(text: &str, offset: usize, problem: impl Display) -> Lint {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
    Lint::Error { output: format!("line {line}, column {column}: {problem}") }
}

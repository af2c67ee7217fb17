//! Checks the syntax of what was written, on the host.

use std::collections::HashSet;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::extension;
use crate::fuzzy::BOM;

const MAX_LINT_BYTES: usize = 1 << 20;
/// Python itself gives up at 200.
const MAX_PYTHON_NESTING: usize = 2_000;
/// Freeing a syntax tree recurses once for each level, and a level can be a single byte of source.
const STACK_PER_BYTE: usize = 512;
const LENIENT_JSON: [&str; 7] =
    ["tsconfig", "jsconfig", "devcontainer", ".devcontainer", ".eslintrc", "deno.", "pyrightconfig"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Lint {
    Ok,
    Error { output: String },
    Skipped { message: &'static str },
}

/// `before` is what the file held, to tell a new error from an old one.
pub(crate) fn lint(path: &str, before: Option<&str>, text: &str) -> Lint {
    match check(path, text) {
        Lint::Error { output } if before.is_some_and(|before| matches!(check(path, before), Lint::Error { .. })) => {
            Lint::Error { output: format!("{output} (the file already had a syntax error before this change)") }
        }
        lint => lint,
    }
}

fn check(path: &str, text: &str) -> Lint {
    let text = text.strip_prefix(BOM).unwrap_or(text);
    let name = path.rsplit('/').next().unwrap_or(path);
    let lenient = path.contains("/.vscode/") || LENIENT_JSON.iter().any(|start| name.starts_with(start));
    let checker: fn(&str) -> Lint = match extension(path).as_str() {
        "py" | "pyi" | "pyw" => python,
        "json" if lenient => |text| json(&without_comments(text)),
        "jsonc" => |text| json(&without_comments(text)),
        "json" | "ipynb" | "geojson" => json,
        "yaml" | "yml" => yaml,
        "toml" => toml,
        _ => return Lint::Skipped { message: "No syntax check for this kind of file." },
    };
    if text.len() > MAX_LINT_BYTES {
        Lint::Skipped { message: "No syntax check for a file over 1 MiB." }
    } else {
        checker(text)
    }
}

fn error_at(text: &str, offset: usize, problem: impl std::fmt::Display) -> Lint {
    let before = &text[..text.floor_char_boundary(offset)];
    let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
    Lint::Error { output: format!("line {}, column {column}: {problem}", before.matches('\n').count() + 1) }
}

fn python(text: &str) -> Lint {
    const TOO_DEEP: Lint = Lint::Skipped { message: "No syntax check for code that is nested this deeply." };
    let (mut depth, mut prefixes) = (0_usize, 0);
    for byte in text.bytes().filter(|byte| !byte.is_ascii_whitespace()) {
        depth = (depth + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        prefixes = if b"-+~*".contains(&byte) { prefixes + 1 } else { 0 };
        if depth.max(prefixes) > MAX_PYTHON_NESTING {
            return TOO_DEEP;
        }
    }
    let parse = || match ruff_python_parser::parse_module(text) {
        Ok(_) => Lint::Ok,
        Err(error) => error_at(text, error.location.start().into(), &error.error),
    };
    let thread = std::thread::Builder::new().stack_size((2 << 20) + STACK_PER_BYTE * text.len());
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok()).unwrap_or(TOO_DEEP)
}

fn json(text: &str) -> Lint {
    serde_json::from_str::<IgnoredAny>(text)
        .map_or_else(|error| Lint::Error { output: error.to_string() }, |_| Lint::Ok)
}

fn yaml(text: &str) -> Lint {
    // For each open collection, its keys if it is a mapping, and how many nodes it has had.
    let mut open: Vec<(Option<HashSet<_>>, usize)> = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return Lint::Error { output: error.to_string() },
        };
        if let (Event::Scalar(key, style, _, None), Some((Some(keys), nodes))) = (&event, open.last_mut())
            && nodes.is_multiple_of(2)
            && key != "<<"
            && !keys.insert((key.clone(), *style == ScalarStyle::Plain && !is_plain_string(key)))
        {
            // Most loaders would silently keep only the last value.
            return Lint::Error { output: format!("line {}: duplicate key {key:.100}", span.start.line()) };
        }
        match event {
            Event::MappingStart(..) => open.push((Some(HashSet::new()), 0)),
            Event::SequenceStart(..) => open.push((None, 0)),
            Event::MappingEnd | Event::SequenceEnd => _ = open.pop(),
            _ => {}
        }
        if let (Event::Scalar(..) | Event::Alias(_) | Event::MappingEnd | Event::SequenceEnd, Some((_, nodes))) =
            (event, open.last_mut())
        {
            *nodes += 1;
        }
    }
    Lint::Ok
}

/// Whether a YAML scalar means the same with and without quotes.
fn is_plain_string(scalar: &str) -> bool {
    scalar.starts_with(|first: char| first.is_alphabetic() || "_/$".contains(first))
        && !["true", "false", "null", "yes", "no", "on", "off"].iter().any(|word| scalar.eq_ignore_ascii_case(word))
}

fn toml(text: &str) -> Lint {
    match toml::de::DeTable::parse(text) {
        Ok(_) => Lint::Ok,
        Err(error) => error_at(text, error.span().map_or(0, |span| span.start), error.message()),
    }
}

/// Blanks comments and trailing commas, and keeps every position.
fn without_comments(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut comma) = (0, None);
    while at < bytes.len() {
        let until = |end: &str| text[at + 2..].find(end).map_or(text.len(), |length| at + 2 + length + end.len());
        let comment_end = match bytes[at..] {
            [b'/', b'/', ..] => until("\n"),
            [b'/', b'*', ..] => until("*/"),
            _ => at,
        };
        if comment_end > at {
            bytes[at..comment_end].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            at = comment_end;
            continue;
        }
        match bytes[at] {
            b',' => comma = Some(at),
            b'}' | b']' => comma.take().into_iter().for_each(|comma| bytes[comma] = b' '),
            b'"' => {
                comma = None;
                at += 1;
                while bytes.get(at).is_some_and(|byte| *byte != b'"') {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
            }
            byte if !byte.is_ascii_whitespace() => comma = None,
            _ => {}
        }
        at += 1;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_has_its_errors_found_with_their_line() {
        for (path, good, bad) in [
            ("a.py", "x = 1\nprint(f'{x!r}')\n", "x = 1\ndef f(:\n"),
            ("a.json", "\u{feff}{\r\n\"a\": 1}", "{\n\"a\": 1,}"),
            ("tsconfig.json", "{ // é\n\"a\": \"//\\\"\", /* b */ }", "{ // c\n\"a\" 1}"),
            ("a.yml", "a: !Ref b\n---\nc: [1]\n", "a: 1\nb: c: d\n"),
            ("a.yaml", "a: &x {a: a}\nb: [a, a]\n<<: *x\n<<: *x\n1: a\n'1': a\n---\na:\n", "a: [{b: 1}]\na: 2\n"),
            ("a.yaml", "true: 1\n'true': 2\n", "a: 1\n\"a\": 2\n"),
            ("a.toml", "[a]\nb = 1\n", "b = 1\nb = 2\n"),
        ] {
            assert_eq!(lint(path, None, good), Lint::Ok, "{path}");
            assert!(
                matches!(lint(path, Some(good), bad), Lint::Error { output } if output.contains("line 2") && !output.contains("already")),
                "{path}"
            );
            assert!(
                matches!(lint(path, Some(bad), bad), Lint::Error { output } if output.contains("already")),
                "{path}"
            );
        }
    }

    #[test]
    fn deep_nesting_overflows_no_stack() {
        for (piece, count) in [("(", 100_000), ("-", 100_000), ("1+", 100_000), ("a.", 100_000), ("not ", 5_000)] {
            assert!(!matches!(lint("a.py", None, &(piece.repeat(count) + "x")), Lint::Error { .. }), "{piece}");
        }
        for path in ["a.json", "a.yaml", "a.toml"] {
            let start = if path == "a.toml" { "a = " } else { "" };
            assert!(
                matches!(lint(path, None, &(start.to_owned() + &"[".repeat(100_000))), Lint::Error { .. }),
                "{path}"
            );
        }
        assert_eq!(lint("a.yaml", None, &"- ".repeat(20_000)), Lint::Ok);
    }
}

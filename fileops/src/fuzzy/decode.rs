//! The fifth strategy: undoes what a model did to both strings in passing them on.
//! A decoding applies only if it changes the old text; the new text alone is no evidence.

use std::collections::HashSet;
use std::ops::Range;

use super::tokens::is_blank;

const NUMBER_SEPARATORS: [&str; 4] = ["|", "→", "\t", ": "];
const ENTITIES: [(&str, &str); 6] =
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&#x27;", "'"), ("&amp;", "&")];

/// One way to read the two strings.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub(crate) old: String,
    pub(crate) new: String,
    /// Line numbers were taken off, so each line is whole.
    pub(super) whole_lines: bool,
    /// The new text holds a backslash that may or may not be an escape.
    pub(crate) unclear: bool,
}

/// Which escapes are decoded.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    /// `\t` in the indentation.
    Indentation,
    /// `\n`, `\r` and `\t`.
    Controls,
    /// `\"` and `\'`.
    Quotes,
    /// Quotes and `\\`.
    QuotesAndBackslashes,
    /// All of these, `\/` and `\uXXXX`.
    All,
}

/// Every reading that differs from the plain one, the least changed first.
pub(crate) fn readings(old: &str, new: &str) -> Vec<Reading> {
    let plain = Reading { old: old.into(), new: new.into(), ..Reading::default() };
    let mut readings = vec![plain.clone()];
    if old.contains('\\') {
        use Escapes::{All, Controls, Indentation, Quotes, QuotesAndBackslashes};
        readings.extend([Indentation, Controls, Quotes, All, QuotesAndBackslashes].map(|kind| unescaped(&plain, kind)));
    }
    readings.extend(unescaped_outside_strings(&plain));
    for decoding in [without_fence, without_numbers, without_entities] {
        let more: Vec<Reading> = readings.iter().filter_map(decoding).collect();
        readings.extend(more);
    }
    let mut distinct: Vec<Reading> = Vec::new();
    for reading in readings {
        if reading.old != old && distinct.iter().all(|other| other.old != reading.old) {
            distinct.push(reading);
        }
    }
    distinct
}

fn unescaped(plain: &Reading, escapes: Escapes) -> Reading {
    let Reading { old, new, .. } = plain;
    // Real newlines beside the old text's escaped ones show that the new text came through unharmed.
    let new_is_plain = new.trim_end().contains('\n') && !old.trim_end().contains('\n') && old.contains("\\n");
    if new_is_plain && matches!(escapes, Escapes::Controls | Escapes::All) {
        return Reading { old: unescape(old, escapes), ..plain.clone() };
    }
    let only_new_has = |escape: &str| new.contains(escape) && !old.contains(escape);
    let has_bare_quote = |text: &str| text.replace("\\\"", "").contains('"');
    let unclear = match escapes {
        Escapes::Indentation | Escapes::QuotesAndBackslashes | Escapes::All => false,
        Escapes::Quotes => only_new_has("\\\\"),
        Escapes::Controls => {
            only_new_has("\\\\")
                || (only_new_has("\\\"") && !has_bare_quote(old) && !has_bare_quote(new))
                || escapes_ending_strings(new) > escapes_ending_strings(old)
        }
    };
    let mut reading = Reading { old: unescape(old, escapes), new: unescape(new, escapes), whole_lines: false, unclear };
    // An old text of one line shows that it came escaped, but has no line break to show what became of those.
    let is_silent = !old.trim_end().contains('\n') && !new.trim_end().contains('\n');
    if is_silent && matches!(escapes, Escapes::Indentation | Escapes::Quotes) {
        let decoded = outside_strings(&reading.new);
        if decoded != reading.new && control_escapes(&reading.old) != control_escapes(&reading.new) {
            reading.unclear |= control_escapes(&reading.old) != [0; 3] || control_escapes(&decoded) != [0; 3];
            reading.new = decoded;
        }
    }
    reading
}

fn control_escapes(text: &str) -> [usize; 3] {
    ["\\n", "\\t", "\\r"].map(|escape| text.matches(escape).count())
}

/// Decodes `\n`, `\r` and `\t`, but not between quotes.
fn outside_strings(text: &str) -> String {
    let (mut decoded, mut rest) = (String::new(), text);
    while let Some(string) = first_string(rest) {
        decoded.extend([&unescape(&rest[..string.start], Escapes::Controls), &rest[string.clone()]]);
        rest = &rest[string.end..];
    }
    decoded + &unescape(rest, Escapes::Controls)
}

/// For code whose line breaks came escaped while the escapes in its own strings stayed as they were.
fn unescaped_outside_strings(plain: &Reading) -> Option<Reading> {
    let old = plain.old.contains("\\n").then(|| outside_strings(&plain.old))?;
    let new = outside_strings(&plain.new);
    // The match proves which escapes of the old text are meant. Those of the new text must be the same.
    let unclear = control_escapes(&old) != control_escapes(&new)
        || escapes_ending_strings(&plain.new) > escapes_ending_strings(&plain.old);
    Some(Reading { old, new, whole_lines: false, unclear })
}

/// The first quoted text, unless its quote is never closed.
fn first_string(text: &str) -> Option<Range<usize>> {
    let is_apostrophe = |at: usize| {
        let before = &text[..at];
        before.ends_with(|c: char| c.is_alphabetic() || "&<".contains(c))
            && !before.ends_with("\\n")
            && !before.ends_with("\\t")
    };
    let (start, quote) = text.match_indices(['"', '\'']).find(|(at, quote)| *quote == "\"" || !is_apostrophe(*at))?;
    let mut escaped = false;
    let length = text[start + 1..].bytes().position(|byte| {
        let closes = !escaped && [byte] == quote.as_bytes();
        escaped = !escaped && byte == b'\\';
        closes
    })?;
    Some(start..start + length + 2)
}

/// Counts each `\n` that is followed by the end of a string literal, as in `print("a\n")`.
fn escapes_ending_strings(text: &str) -> usize {
    let lines: Vec<&str> = text.split("\\n").collect();
    let ends_string = |pair: &[&str], quote: char| {
        pair[0].matches(quote).count() % 2 == 1
            && pair[1].strip_prefix(quote).is_some_and(|rest| rest.is_empty() || rest.starts_with([')', ',', ';', ' ']))
    };
    lines.windows(2).filter(|pair| ends_string(pair, '"') || ends_string(pair, '\'')).count()
}

fn unescape(text: &str, escapes: Escapes) -> String {
    let controls = matches!(escapes, Escapes::Controls | Escapes::All);
    let backslashes = matches!(escapes, Escapes::QuotesAndBackslashes | Escapes::All);
    let quotes = backslashes || escapes == Escapes::Quotes;
    let mut result = String::with_capacity(text.len());
    let mut in_indentation = true;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let (character, length) = match rest.as_bytes() {
            [b'\\', b't', ..] if controls || (in_indentation && escapes == Escapes::Indentation) => ('\t', 2),
            [b'\\', b'n', ..] if controls => ('\n', 2),
            [b'\\', b'r', ..] if controls => ('\r', 2),
            [b'\\', quote @ (b'"' | b'\''), ..] if quotes => (char::from(*quote), 2),
            [b'\\', b'/', ..] if escapes == Escapes::All => ('/', 2),
            [b'\\', b'u', ..] if escapes == Escapes::All => unicode_escape(rest).unwrap_or(('\\', 1)),
            [b'\\', b'\\', ..] => {
                result.extend((!backslashes).then_some('\\'));
                ('\\', 2)
            }
            _ => (first, first.len_utf8()),
        };
        in_indentation = character == '\n' || (in_indentation && character.is_whitespace());
        result.push(character);
        rest = &rest[length..];
    }
    result
}

fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let character = char::decode_utf16([unit(0), unit(6)].into_iter().map_while(|unit| unit)).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// Splits `12|text` into its number and its text.
pub(crate) fn split_number<'a>(line: &'a str, separator: &str) -> Option<(u64, &'a str)> {
    let line = line.trim_start_matches(' ');
    let (number, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    let text = rest
        .strip_prefix(separator)
        .or_else(|| (rest.trim_end() == separator.trim_end()).then(|| rest.trim_start_matches(':')))?;
    Some((number.parse().ok()?, text))
}

fn without_numbers(reading: &Reading) -> Option<Reading> {
    let numbered = |separator: &&str| {
        let lines = reading.old.lines().filter(|line| !is_blank(line));
        let numbers: Option<Vec<u64>> = lines.map(|line| Some(split_number(line, separator)?.0)).collect();
        // A tab or a colon after a number is common in data, so one such line is not enough.
        let least = if matches!(*separator, "|" | "→") { 1 } else { 2 };
        numbers.is_some_and(|numbers| numbers.len() >= least && numbers.is_sorted_by(|left, right| left < right))
    };
    let separator = NUMBER_SEPARATORS.into_iter().find(numbered)?;
    let strip = |text: &str| -> String {
        text.lines().flat_map(|line| [split_number(line, separator).map_or(line, |(_, text)| text), "\n"]).collect()
    };
    let old = strip(&reading.old);
    // Where the file's own lines start with a number, one number on a new line may be the data's.
    let has_numbers = |text: &str| text.lines().any(|line| split_number(line, separator).is_some());
    let repeats_old = || {
        let old: HashSet<&str> = reading.old.lines().filter(|line| !is_blank(line)).collect();
        reading.new.lines().any(|line| old.contains(line))
    };
    let new = strip(&reading.new);
    let new = if has_numbers(&old) && !has_numbers(&new) && !repeats_old() { reading.new.clone() } else { new };
    Some(Reading { old, new, whole_lines: true, ..*reading })
}

fn without_fence(reading: &Reading) -> Option<Reading> {
    fn inside(text: &str) -> Option<&str> {
        let (language, code) = text.trim().strip_prefix("```")?.strip_suffix("```")?.split_once('\n')?;
        (!language.trim().contains(' ')).then_some(code)
    }
    let new = inside(&reading.new).unwrap_or(&reading.new);
    Some(Reading {
        old: inside(&reading.old).filter(|code| !code.contains("```"))?.into(),
        new: new.into(),
        ..*reading
    })
}

fn without_entities(reading: &Reading) -> Option<Reading> {
    let decode =
        |text: &str| ENTITIES.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain));
    reading.old.contains('&').then(|| Reading { old: decode(&reading.old), new: decode(&reading.new), ..*reading })
}

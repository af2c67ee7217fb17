//! Decodes backslash escapes, and finds those that belong to string literals of the code itself.

use std::ops::Range;

/// Which escapes are decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escapes {
    /// `\t` in the indentation.
    Indentation,
    /// `\n`, `\r` and `\t`.
    Controls,
    /// `\"` and `\'`.
    Quotes,
    /// `\"`, `\'` and `\\`.
    QuotesAndBackslashes,
    /// Every escape of JSON, and `\'`.
    All,
}

impl Escapes {
    pub(super) fn include_controls(self) -> bool {
        matches!(self, Self::Controls | Self::All)
    }

    pub(super) fn include_backslashes(self) -> bool {
        matches!(self, Self::QuotesAndBackslashes | Self::All)
    }
}

pub(super) fn unescape(text: &str, escapes: Escapes) -> String {
    let controls = escapes.include_controls();
    let quotes = escapes.include_backslashes() || escapes == Escapes::Quotes;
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
            [b'\\', b'u', ..] if escapes == Escapes::All => match unicode_escape(rest) {
                Some(character) => (character, 6 * character.len_utf16()),
                None => ('\\', 1),
            },
            [b'\\', b'\\', ..] => {
                // A pair that stays is still taken whole, so that its second half starts no escape.
                if !escapes.include_backslashes() {
                    result.push('\\');
                }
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

/// The character of the `\uXXXX`, or of the surrogate pair of them, that a text starts with.
fn unicode_escape(text: &str) -> Option<char> {
    let unit_at = |offset: usize| {
        let digits = text.get(offset..offset + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let units = [unit_at(0), unit_at(6)].into_iter().map_while(|unit| unit);
    char::decode_utf16(units).next()?.ok()
}

pub(super) fn has_unicode_escape(text: &str) -> bool {
    text.match_indices("\\u").any(|(at, _)| unicode_escape(&text[at..]).is_some())
}

/// How many `\n`, `\t` and `\r` a text has written out.
pub(super) fn control_escapes(text: &str) -> [usize; 3] {
    ["\\n", "\\t", "\\r"].map(|escape| text.matches(escape).count())
}

pub(super) fn has_control_escapes(text: &str) -> bool {
    control_escapes(text) != [0; 3]
}

/// Decodes `\n`, `\r` and `\t`, but not between quotes.
pub(super) fn unescape_outside_strings(text: &str) -> String {
    let mut decoded = String::new();
    let mut rest = text;
    while let Some(string) = first_string(rest) {
        decoded.push_str(&unescape(&rest[..string.start], Escapes::Controls));
        decoded.push_str(&rest[string.clone()]);
        rest = &rest[string.end..];
    }
    decoded + &unescape(rest, Escapes::Controls)
}

/// The first quoted text, with its quotes, unless its quote is never closed.
fn first_string(text: &str) -> Option<Range<usize>> {
    let is_apostrophe = |at: usize| {
        let before = &text[..at];
        let follows_escape = before.ends_with("\\n") || before.ends_with("\\t");
        !follows_escape && before.ends_with(|character: char| character.is_alphabetic() || "&<".contains(character))
    };
    let (start, quote) = text.match_indices(['"', '\'']).find(|(at, quote)| *quote == "\"" || !is_apostrophe(*at))?;
    let mut is_escaped = false;
    for (at, byte) in text.bytes().enumerate().skip(start + 1) {
        if !is_escaped && [byte] == quote.as_bytes() {
            return Some(start..at + 1);
        }
        is_escaped = !is_escaped && byte == b'\\';
    }
    None
}

/// Counts each `\n` that is followed by the end of a string literal, as in `print("a\n")`.
pub(super) fn escapes_ending_strings(text: &str) -> usize {
    let ends_string = |before: &str, after: &str, quote: char| {
        let is_open = before.matches(quote).count() % 2 == 1;
        let ends_value = |rest: &str| rest.is_empty() || rest.starts_with([')', ',', ';', ' ']);
        is_open && after.strip_prefix(quote).is_some_and(ends_value)
    };
    let pieces: Vec<&str> = text.split("\\n").collect();
    pieces.windows(2).filter(|pair| ['"', '\''].into_iter().any(|quote| ends_string(pair[0], pair[1], quote))).count()
}

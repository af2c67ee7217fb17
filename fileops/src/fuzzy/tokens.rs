//! Splits a line into words and marks, and says which differences between two lines are only cosmetic.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::strategy::Strategy;

pub(crate) const BOM: &str = "\u{feff}";
/// Scripts from here up are written without spaces, so each character is a token.
const FIRST_UNSPACED: char = '\u{2e80}';
/// The parts of decomposed Korean syllables.
const HANGUL_JAMO: Range<char> = '\u{1100}'..'\u{1200}';
const FIRST_JAMO_VOWEL: char = '\u{1160}';

/// Whether a character is spacing, visible or not.
fn is_gap(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
}

fn is_word_part(character: char) -> bool {
    character == '_' || (character.is_alphanumeric() && character < FIRST_UNSPACED && !HANGUL_JAMO.contains(&character))
}

/// Whether a character composes with the one before it.
fn is_attached(character: char) -> bool {
    !character.is_ascii() && (is_combining_mark(character) || (FIRST_JAMO_VOWEL..HANGUL_JAMO.end).contains(&character))
}

fn is_dash(character: char) -> bool {
    matches!(character, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}')
}

pub(super) fn is_word(token: &str) -> bool {
    token.starts_with(|character: char| character == '_' || character.is_alphanumeric())
}

pub(crate) fn is_blank(line: &str) -> bool {
    line.chars().all(is_gap)
}

pub(super) fn trim(line: &str) -> &str {
    line.trim_matches(is_gap)
}

/// The line without its indentation.
pub(super) fn body(line: &str) -> &str {
    line.trim_start_matches(is_gap)
}

pub(crate) fn indent(line: &str) -> &str {
    &line[..line.len() - body(line).len()]
}

/// The ASCII character that a typographic one stands for.
pub(super) fn plain(character: char) -> char {
    match character {
        '\u{2018}'..='\u{201b}' | '\u{2032}' => '\'',
        '\u{201c}'..='\u{201f}' | '\u{2033}' | '«' | '»' => '"',
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ' ',
        '\u{ff01}'..='\u{ff5e}' if !character.is_alphanumeric() => {
            char::from_u32(u32::from(character) - 0xfee0).unwrap_or(character)
        }
        _ => character,
    }
}

/// Appends what is left of a line without its spacing and typography. Lines that can match have equal keys.
pub(super) fn push_key(line: &str, key: &mut Vec<u8>) {
    if line.is_ascii() {
        let mut previous = 0;
        for byte in line.bytes() {
            let is_spacing = matches!(byte, b' ' | b'\t'..=b'\r');
            let repeats_dash = byte == b'-' && previous == b'-';
            if !is_spacing && !repeats_dash {
                key.push(byte);
            }
            previous = byte;
        }
        return;
    }
    let mut after_dash = false;
    for character in line.nfc() {
        match character {
            _ if is_dash(character) && after_dash => {}
            _ if is_dash(character) => key.push(b'-'),
            _ if is_gap(character) => {}
            '…' => key.extend(b"..."),
            _ => key.extend(plain(character).encode_utf8(&mut [0; 4]).bytes()),
        }
        after_dash = is_dash(character);
    }
}

pub(crate) fn key(line: &str) -> Vec<u8> {
    let mut key = Vec::new();
    push_key(line, &mut key);
    key
}

/// The keys of the filled lines, with a newline between each two, as they stand in the index of a file.
pub(super) fn joined_keys<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let keys: Vec<Vec<u8>> = lines.map(key).filter(|key| !key.is_empty()).collect();
    keys.join(&b'\n')
}

/// Whether `text` holds `part` without splitting a word at either end of it.
pub(crate) fn holds_whole_words(text: &str, part: &str) -> bool {
    let in_word = |character: char| character == '_' || character.is_alphanumeric();
    text.match_indices(part).any(|(at, _)| {
        let joins_before = part.starts_with(in_word) && text[..at].ends_with(in_word);
        let joins_after = part.ends_with(in_word) && text[at + part.len()..].starts_with(in_word);
        !joins_before && !joins_after
    })
}

/// Whether a line ends in a colon or a bracket, so that the next one belongs deeper. A comment opens nothing.
pub(crate) fn opens_block(line: &str) -> bool {
    let is_comment = ["#", "//", "/*", "* "].iter().any(|start| body(line).starts_with(start));
    !is_comment && line.trim_end().ends_with([':', '{', '(', '['])
}

/// Whether a line starts with a closing bracket or tag.
pub(crate) fn closes_block(line: &str) -> bool {
    body(line).starts_with([')', ']', '}']) || body(line).starts_with("</")
}

/// A line as tokens, with a gap, perhaps empty, before each and after the last.
pub(super) struct Tokens<'a> {
    line: &'a str,
    spans: Vec<Range<usize>>,
}

impl<'a> Tokens<'a> {
    pub(super) fn of(line: &'a str) -> Self {
        let mut spans: Vec<Range<usize>> = Vec::new();
        let mut first = ' ';
        for (at, character) in line.char_indices().filter(|(_, character)| !is_gap(*character)) {
            let continues = (is_word_part(first) && is_word_part(character))
                || (is_dash(first) && is_dash(character))
                || (first == '.' && character == '.')
                || is_attached(character);
            match spans.last_mut() {
                Some(span) if continues && span.end == at => span.end += character.len_utf8(),
                _ => {
                    first = character;
                    spans.push(at..at + character.len_utf8());
                }
            }
        }
        Self { line, spans }
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn get(&self, index: usize) -> &'a str {
        &self.line[self.spans[index].clone()]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn gap_span(&self, index: usize) -> Range<usize> {
        let start = index.checked_sub(1).map_or(0, |previous| self.spans[previous].end);
        start..self.spans.get(index).map_or(self.line.len(), |span| span.start)
    }

    pub(super) fn gap(&self, index: usize) -> &'a str {
        &self.line[self.gap_span(index)]
    }

    /// The gap that lies this many bytes into the line's key, unless that is inside a token.
    pub(super) fn gap_at_key_offset(&self, offset: usize) -> Option<usize> {
        let mut key = Vec::new();
        let mut index = 0;
        while key.len() < offset && index < self.len() {
            push_key(self.get(index), &mut key);
            index += 1;
        }
        (key.len() == offset).then_some(index)
    }

    /// Whether closing this gap would make one operator of two, as in `> >` or `= =`.
    fn gap_parts_operators(&self, index: usize) -> bool {
        let left = self.get(index - 1);
        let right = self.get(index);
        let is_operator = |token: &str| token.len() == 1 && "+-*/<>=!&|:?%^".contains(token);
        let is_arrow = matches!(left, "-" | "=") && right == ">";
        is_operator(left) && (left == right || right == "=" || is_arrow)
    }
}

/// Whether two lines of the same tokens differ by a space inside quotes, as `" "` and `""` do.
pub(super) fn respaces_string(typed: &str, found: &str) -> bool {
    let typed = Tokens::of(typed);
    let found = Tokens::of(found);
    let mut open_quote = None;
    let mut differs = false;
    for (index, token) in found.iter().enumerate().take(typed.len()) {
        let touches_previous = found.gap(index).is_empty();
        if open_quote.is_some() && typed.gap(index).is_empty() != touches_previous {
            differs = true;
        }
        let previous = if index > 0 && touches_previous { found.get(index - 1) } else { "" };
        // An apostrophe or a lifetime opens nothing, but the prefix of `b' '` is no word.
        let follows_word = is_word(previous) && previous.len() > 1;
        let is_apostrophe = token == "'" && (follows_word || matches!(previous, "&" | "<"));
        match open_quote {
            _ if previous == "\\" => {}
            Some(quote) if quote == token && differs => return true,
            Some(quote) if quote == token => open_quote = None,
            None if matches!(token, "\"" | "'" | "`") && !is_apostrophe => open_quote = Some(token),
            _ => {}
        }
    }
    false
}

/// How two lines compare, apart from their indentation.
pub(super) struct Likeness<'a> {
    /// The first strategy that accepts their spacing and typography.
    pub(super) strategy: Strategy,
    /// The tokens that differ by more than typography.
    pub(super) differences: Vec<Difference<'a>>,
}

/// A token of the model's, and the other token that the file has in its place.
#[derive(Clone, Copy)]
pub(super) struct Difference<'a> {
    pub(super) typed: &'a str,
    pub(super) found: &'a str,
}

/// Compares two lines token by token. Lines that split differently have no likeness.
pub(super) fn compare<'a>(typed: &'a str, found: &'a str) -> Option<Likeness<'a>> {
    let mut likeness = Likeness { strategy: Strategy::Exact, differences: Vec::new() };
    if body(typed) == body(found) {
        return Some(likeness);
    }
    let typed = Tokens::of(typed);
    let found = Tokens::of(found);
    if typed.len() != found.len() {
        return None;
    }
    for index in 0..typed.len() {
        let pair = Difference { typed: typed.get(index), found: found.get(index) };
        if pair.typed != pair.found {
            let is_plain = pair.typed.is_ascii() && pair.found.is_ascii();
            if is_plain || key(pair.typed) != key(pair.found) {
                likeness.differences.push(pair);
            } else {
                likeness.strategy = Strategy::UnicodeNormalized;
            }
        }
        likeness.strategy = likeness.strategy.max(strategy_for_gap(&typed, &found, index + 1)?);
    }
    Some(likeness)
}

/// The first strategy that forgives the difference in one gap, unless the difference changes an operator.
fn strategy_for_gap(typed: &Tokens, found: &Tokens, index: usize) -> Option<Strategy> {
    let typed_gap = typed.gap(index);
    let found_gap = found.gap(index);
    if typed_gap == found_gap {
        return Some(Strategy::Exact);
    }
    if index == typed.len() {
        return Some(Strategy::LineTrimmed);
    }
    if typed_gap.is_empty() != found_gap.is_empty() && typed.gap_parts_operators(index) {
        return None;
    }
    let is_plain = typed_gap.is_ascii() && found_gap.is_ascii();
    Some(if is_plain { Strategy::WhitespaceNormalized } else { Strategy::UnicodeNormalized })
}

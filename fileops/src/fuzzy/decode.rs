//! The fifth strategy: undoes what a model did to both strings in passing them on.
//!
//! A decoding applies only if it changes the old text; the new text alone is no evidence. If the new text then still
//! looks encoded in a way that the old text could not show, the reading is doubted, and a match is refused.

use std::collections::HashSet;

use super::escapes::{
    Escapes, control_escapes, escapes_ending_strings, has_control_escapes, has_unicode_escape, unescape,
    unescape_outside_strings,
};
pub(crate) use super::numbers::split_number;
use super::numbers::{has_odd_label, listing_separator};
use super::refusal::Reason;
use super::source::has_lone_carriage_return;
use super::tokens::is_blank;

/// `&amp;` comes last, so that `&amp;lt;` is decoded once.
const ENTITIES: [(&str, &str); 10] = [
    ("&lt;", "<"),
    ("&#60;", "<"),
    ("&gt;", ">"),
    ("&#62;", ">"),
    ("&quot;", "\""),
    ("&#34;", "\""),
    ("&apos;", "'"),
    ("&#39;", "'"),
    ("&#x27;", "'"),
    ("&amp;", "&"),
];

/// One way to read the two strings.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub(crate) old: String,
    pub(crate) new: String,
    /// Line numbers were taken off, so each line is whole.
    pub(super) whole_lines: bool,
    /// Why the new text can be read in more than one way.
    pub(super) doubt: Option<Reason>,
    /// The backslash escapes that were decoded.
    escapes: Option<Escapes>,
    /// HTML entities were decoded.
    entities: bool,
}

impl Reading {
    fn with_texts(&self, old: String, new: String) -> Self {
        Self { old, new, ..*self }
    }

    fn doubt_escapes(&mut self) {
        self.doubt.get_or_insert(Reason::UnclearEscapes);
    }
}

/// Every reading that differs from the plain one, the least changed first.
pub(crate) fn readings(old: &str, new: &str) -> Vec<Reading> {
    let plain = Reading { old: old.into(), new: new.into(), ..Reading::default() };
    let mut readings = vec![plain.clone()];
    if old.contains('\\') {
        use Escapes::{All, Controls, Indentation, Quotes, QuotesAndBackslashes};
        readings.extend([Indentation, Controls, Quotes, All, QuotesAndBackslashes].map(|kind| unescaped(&plain, kind)));
    }
    readings.extend(with_line_breaks_unescaped(&plain));
    readings.extend(with_newlines_for_carriage_returns(&plain));
    for decoding in [without_fence, without_numbers, without_entities] {
        let more: Vec<Reading> = readings.iter().filter_map(decoding).collect();
        readings.extend(more);
    }
    let mut distinct: Vec<Reading> = Vec::new();
    for mut reading in readings {
        if reading.old == old || distinct.iter().any(|other| other.old == reading.old) {
            continue;
        }
        if is_half_decoded(&plain, &reading) {
            reading.doubt_escapes();
        }
        distinct.push(reading);
    }
    distinct
}

fn is_one_line(text: &str) -> bool {
    !text.trim_end().contains('\n')
}

fn has_bare_quote(text: &str) -> bool {
    text.replace("\\\"", "").contains('"')
}

fn has_entity(text: &str) -> bool {
    ENTITIES.iter().any(|(entity, _)| text.contains(entity))
}

/// Whether the decoded new text keeps a kind of escape on which the old text is silent.
/// A model that escaped one kind has likely escaped the other, but the escape may also be the code's own.
fn is_half_decoded(typed: &Reading, reading: &Reading) -> bool {
    let only_new_has = |has: &dyn Fn(&str) -> bool| has(&reading.new) && !has(&reading.old);
    let either_has = |has: &dyn Fn(&str) -> bool| has(&typed.old) || has(&typed.new);
    let was_escaped = reading.escapes.is_some() || reading.entities;

    let has_bare_markup = |text: &str| text.contains(['<', '>']) || text.contains("&&") || text.contains("& ");
    if was_escaped && !reading.entities && only_new_has(&has_entity) && !either_has(&has_bare_markup) {
        return true;
    }
    if reading.escapes == Some(Escapes::All) {
        return false;
    }
    if was_escaped && only_new_has(&has_unicode_escape) && !either_has(&|text| !text.is_ascii()) {
        return true;
    }
    // Once `\\` is decoded, a backslash that is left was escaped, and so is meant.
    if reading.escapes.is_some_and(Escapes::include_backslashes) {
        return false;
    }
    let has_loose_controls = |text: &str| unescape_outside_strings(text) != text;
    let keeps_line_breaks = is_one_line(&typed.new) && only_new_has(&has_loose_controls);
    let keeps_quotes = was_escaped && only_new_has(&|text| text.contains("\\\"")) && !either_has(&has_bare_quote);
    keeps_line_breaks || keeps_quotes
}

fn unescaped(plain: &Reading, escapes: Escapes) -> Reading {
    let Reading { old, new, .. } = plain;
    // Real newlines beside the old text's escaped ones show that the new text came through unharmed.
    let new_is_plain = !is_one_line(new) && is_one_line(old) && old.contains("\\n");
    if new_is_plain && escapes.include_controls() {
        return plain.with_texts(unescape(old, escapes), new.clone());
    }
    let mut reading = plain.with_texts(unescape(old, escapes), unescape(new, escapes));
    reading.escapes = Some(escapes);
    let only_new_has_backslashes = new.contains("\\\\") && !old.contains("\\\\");
    if only_new_has_backslashes && matches!(escapes, Escapes::Quotes | Escapes::Controls) {
        reading.doubt_escapes();
    }
    if escapes == Escapes::Controls && escapes_ending_strings(new) > escapes_ending_strings(old) {
        reading.doubt_escapes();
    }
    // An old text of one line shows that it came escaped, but has no line break to show what became of those.
    if is_one_line(old) && is_one_line(new) && matches!(escapes, Escapes::Indentation | Escapes::Quotes) {
        unescape_new_line_breaks(&mut reading);
    }
    reading
}

/// Decodes the control escapes that only the new text has, outside its strings.
fn unescape_new_line_breaks(reading: &mut Reading) {
    let decoded = unescape_outside_strings(&reading.new);
    if decoded == reading.new || control_escapes(&reading.old) == control_escapes(&reading.new) {
        return;
    }
    if has_control_escapes(&reading.old) || has_control_escapes(&decoded) {
        reading.doubt_escapes();
    }
    reading.new = decoded;
}

/// The reading for code whose line breaks came escaped while the escapes in its own strings stayed as they were.
fn with_line_breaks_unescaped(plain: &Reading) -> Option<Reading> {
    if !plain.old.contains("\\n") {
        return None;
    }
    let mut reading = plain.with_texts(unescape_outside_strings(&plain.old), unescape_outside_strings(&plain.new));
    reading.escapes = Some(Escapes::Controls);
    // The match proves which escapes of the old text are meant. Those of the new text must be the same.
    let keeps_other_escapes = control_escapes(&reading.old) != control_escapes(&reading.new);
    if keeps_other_escapes || escapes_ending_strings(&plain.new) > escapes_ending_strings(&plain.old) {
        reading.doubt_escapes();
    }
    Some(reading)
}

/// The reading for lines that were typed with the lone carriage returns of a file that is shown with newlines.
fn with_newlines_for_carriage_returns(plain: &Reading) -> Option<Reading> {
    let convert = |text: &str| text.replace("\r\n", "\n").replace('\r', "\n");
    has_lone_carriage_return(&plain.old).then(|| plain.with_texts(convert(&plain.old), convert(&plain.new)))
}

fn without_numbers(reading: &Reading) -> Option<Reading> {
    let separator = listing_separator(&reading.old)?;
    let strip = |text: &str| -> String {
        text.lines().flat_map(|line| [split_number(line, separator).map_or(line, |(_, text)| text), "\n"]).collect()
    };
    let has_numbers = |text: &str| text.lines().any(|line| split_number(line, separator).is_some());
    let mut stripped = reading.with_texts(strip(&reading.old), strip(&reading.new));
    stripped.whole_lines = true;

    // Where the file's own lines start with a number, one number on a new line may be the data's.
    let numbered_old_lines: HashSet<&str> = reading.old.lines().filter(|line| !is_blank(line)).collect();
    let repeats_old = reading.new.lines().any(|line| numbered_old_lines.contains(line));
    if has_numbers(&stripped.old) && !has_numbers(&stripped.new) && !repeats_old {
        stripped.new = reading.new.clone();
    }
    if has_numbers(&reading.new) && reading.new.lines().any(|line| has_odd_label(line, separator)) {
        stripped.doubt = Some(Reason::LineNumbers);
    }
    Some(stripped)
}

fn without_fence(reading: &Reading) -> Option<Reading> {
    let old = inside_fence(&reading.old).filter(|code| !code.contains("```"))?;
    let new = inside_fence(&reading.new).unwrap_or(&reading.new);
    Some(reading.with_texts(old.into(), new.into()))
}

/// The code of a text that is one fenced block.
fn inside_fence(text: &str) -> Option<&str> {
    let fenced = text.trim().strip_prefix("```")?.strip_suffix("```")?;
    let (language, code) = fenced.split_once('\n')?;
    (!language.trim().contains(' ')).then_some(code)
}

fn without_entities(reading: &Reading) -> Option<Reading> {
    if !has_entity(&reading.old) {
        return None;
    }
    let decode =
        |text: &str| ENTITIES.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain));
    let mut decoded = reading.with_texts(decode(&reading.old), decode(&reading.new));
    decoded.entities = true;
    if has_other_entity(&reading.new) && !has_other_entity(&reading.old) {
        decoded.doubt_escapes();
    }
    Some(decoded)
}

/// Whether a text has an entity that is not decoded here, such as `&nbsp;` or `&#x26;`.
fn has_other_entity(text: &str) -> bool {
    text.match_indices('&').any(|(at, _)| {
        let name = text[at + 1..].trim_start_matches('#');
        let after_name = name.trim_start_matches(|character: char| character.is_ascii_alphanumeric());
        let is_entity = after_name.len() < name.len() && after_name.starts_with(';');
        is_entity && !ENTITIES.iter().any(|(entity, _)| text[at..].starts_with(entity))
    })
}

//! Which legacy encoding a file is in: the one that it declares, or the likeliest.

use std::collections::BTreeSet;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};

const DECLARATION_BYTES: usize = 512;
const DETECTION_BYTES: usize = 32 << 10;
/// The detector is shown this much of the ASCII before the first other byte.
const LEAD_IN_BYTES: usize = 64;
/// With no more distinct characters than this beyond ASCII, statistics cannot tell one language from another.
const FEW_CHARACTERS: usize = 3;

/// Returns the encoding that a file names near its start, if only in passing.
pub(super) fn named(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]);
    by_label(label_in(&start)?)
}

/// Returns the encoding that other programs will read a text in, by its XML prolog, HTML `meta` tag or first comments.
pub(super) fn declared(text: &str) -> Option<&'static Encoding> {
    let start = text[..text.floor_char_boundary(DECLARATION_BYTES)].to_ascii_lowercase();
    let label = if start.starts_with("<?xml") {
        label_in_tag(&start)
    } else if start.trim_start().starts_with('<') {
        start.split("<meta").skip(1).find_map(label_in_tag)
    } else {
        let mut comments = start.lines().take(2).filter(|line| line.starts_with('#') && line.contains("coding"));
        comments.find_map(label_in)
    };
    // The web's standard reads the label `ascii` as Windows-1252, which other programs do not.
    let label = label.filter(|label| !label.contains("ascii"))?;
    by_label(label).filter(|encoding| encoding.is_ascii_compatible())
}

/// Returns the likeliest encoding of bytes that are not UTF-8.
pub(super) fn detected(bytes: &[u8]) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(LEAD_IN_BYTES);
    let end = bytes.len().min(start + DETECTION_BYTES);
    if passes_for_western(&bytes[start..end]) {
        return WINDOWS_1252;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[start..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Deny)
}

fn label_in_tag(from_tag_on: &str) -> Option<&str> {
    label_in(from_tag_on.split('>').next()?)
}

/// Returns the word that follows `coding:`, `coding=` or `charset=`.
fn label_in(text: &str) -> Option<&str> {
    let (_, rest) = ["coding:", "coding=", "charset="].iter().find_map(|key| text.split_once(key))?;
    let ends_label = |character: char| !character.is_ascii_alphanumeric() && !matches!(character, '-' | '_');
    rest.trim_start_matches([' ', '"', '\'']).split(ends_label).next()
}

/// Python's `latin-1` is the web's `latin1`, so a label is also tried without its hyphens.
fn by_label(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).or_else(|| Encoding::for_label(label.replace('-', "").as_bytes()))
}

/// Whether bytes are ASCII but for a few lone characters that make sense in Windows-1252, the commonest by far.
fn passes_for_western(bytes: &[u8]) -> bool {
    let mut distinct = BTreeSet::new();
    for (position, byte) in bytes.iter().enumerate().filter(|(_, byte)| !byte.is_ascii()) {
        distinct.insert(*byte);
        let previous = bytes[..position].last();
        let next = bytes.get(position + 1);
        let touches_a_letter = previous.into_iter().chain(next).any(u8::is_ascii_alphabetic);
        let makes_sense = match byte {
            // The euro sign, ellipsis, quotes, bullet, dashes and trade mark.
            0x80 | 0x85 | 0x91..=0x97 | 0x99 => true,
            // The no-break space, the registered, degree, squared and micro signs, and the accented letters.
            0xa0 | 0xae | 0xb0 | 0xb2 | 0xb5 | 0xc0.. => true,
            0x81..=0x9f => false,
            _ => !touches_a_letter,
        };
        if !makes_sense || distinct.len() > FEW_CHARACTERS || !next.is_none_or(u8::is_ascii) {
            return false;
        }
    }
    true
}

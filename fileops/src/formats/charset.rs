//! Which legacy encoding a file is in: the one that it declares, or the likeliest.

use std::collections::BTreeSet;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};

const DECLARATION_BYTES: usize = 512;
const DETECTION_BYTES: usize = 32 << 10;
/// With no more distinct characters than this beyond ASCII, statistics cannot tell one language from another.
const FEW_CHARACTERS: usize = 3;

/// The encoding that a file names near its start, if only in passing.
pub(super) fn named(bytes: &[u8]) -> Option<&'static Encoding> {
    by_label(label(&String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]))?)
}

/// The encoding that other programs will read the text in, going by its XML prolog, HTML `meta` tag or first comments.
pub(super) fn declared(text: &str) -> Option<&'static Encoding> {
    let start = text[..text.floor_char_boundary(DECLARATION_BYTES)].to_ascii_lowercase();
    let label = if start.starts_with("<?xml") {
        label(start.split('>').next()?)
    } else if start.trim_start().starts_with('<') {
        start.split("<meta").skip(1).find_map(|tag| label(tag.split('>').next()?))
    } else {
        start.lines().take(2).filter(|line| line.starts_with('#') && line.contains("coding")).find_map(label)
    };
    by_label(label.filter(|label| !label.contains("ascii"))?).filter(|encoding| encoding.is_ascii_compatible())
}

fn label(text: &str) -> Option<&str> {
    let (_, rest) = ["coding:", "coding=", "charset="].iter().find_map(|key| text.split_once(key))?;
    rest.trim_start_matches([' ', '"', '\'']).split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next()
}

fn by_label(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).or_else(|| Encoding::for_label(label.replace('-', "").as_bytes()))
}

pub(super) fn detected(bytes: &[u8]) -> &'static Encoding {
    let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(64);
    let end = bytes.len().min(start + DETECTION_BYTES);
    if passes_for_western(&bytes[start..end]) {
        return WINDOWS_1252;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[start..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Deny)
}

/// Whether it is ASCII but for a few lone characters that make sense in Windows-1252, the commonest by far.
fn passes_for_western(bytes: &[u8]) -> bool {
    let is_letter = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphabetic);
    let mut distinct = BTreeSet::new();
    (0..bytes.len()).filter(|at| !bytes[*at].is_ascii()).all(|at| {
        distinct.insert(bytes[at]);
        let makes_sense = match bytes[at] {
            // The euro, ellipsis, quotes, bullet, dashes and marks; then the no-break space, degree, micro and letters.
            0x80 | 0x85 | 0x91..=0x97 | 0x99 | 0xa0 | 0xae | 0xb0 | 0xb2 | 0xb5 | 0xc0.. => true,
            0x81..=0x9f => false,
            _ => !is_letter(at.checked_sub(1)) && !is_letter(Some(at + 1)),
        };
        makes_sense && distinct.len() <= FEW_CHARACTERS && bytes.get(at + 1).is_none_or(u8::is_ascii)
    })
}

//! Mends the fonts that `pdf-extract` would refuse or misread.

use std::collections::BTreeSet;
use std::fmt::Write;

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, GB18030, SHIFT_JIS, UTF_16BE};
use pdf_extract::{Dictionary, Document as Pdf, Object, Stream, dictionary};

/// Character ids have two bytes.
const MAX_CHARACTER_ID: i64 = 0xFFFF;

/// The standard encodings of Chinese, Japanese and Korean fonts, each by a part of its name.
const NAMED_ENCODINGS: [(&str, &Encoding); 8] = [
    ("UCS2", UTF_16BE),
    ("UTF16", UTF_16BE),
    ("GB", GB18030),
    ("RKSJ", SHIFT_JIS),
    ("KSC", EUC_KR),
    ("B5", BIG5),
    ("EUC-H", EUC_JP),
    ("EUC-V", EUC_JP),
];

/// The text encoding of a font that names a standard East Asian one, none of which `pdf-extract` knows.
pub(super) fn named_encoding(pdf: &Pdf, font: &Dictionary) -> Option<&'static Encoding> {
    let name = font.get_deref(b"Encoding", pdf).and_then(Object::as_name).ok()?;
    let name = std::str::from_utf8(name).ok()?;
    NAMED_ENCODINGS.iter().find(|(part, _)| name.contains(part)).map(|(_, encoding)| *encoding)
}

/// A font whose codes are Unicode. It stands in for every font with a [`named_encoding`].
#[derive(Default)]
pub(super) struct UnicodeFont {
    used_codes: BTreeSet<u16>,
}

impl UnicodeFont {
    /// Turns a string of another font into a string of this one.
    pub(super) fn transcode(&mut self, string: &[u8], encoding: &'static Encoding) -> Vec<u8> {
        let (text, _) = encoding.decode_without_bom_handling(string);
        let codes: Vec<u16> = text.chars().map(|character| u16::try_from(character).unwrap_or(0xFFFD)).collect();
        self.used_codes.extend(&codes);
        codes.into_iter().flat_map(u16::to_be_bytes).collect()
    }

    /// The font, with a map for the characters that were transcoded. ASCII has half the width of the rest.
    pub(super) fn dictionary(&self) -> Dictionary {
        let mut map = format!("{} beginbfchar\n", self.used_codes.len());
        for code in &self.used_codes {
            _ = writeln!(map, "<{code:04X}> <{code:04X}>");
        }
        map.push_str("endbfchar\n");
        let ascii_widths = vec![Object::Integer(0), Object::Array(vec![Object::Integer(500); 128])];
        let glyphs = dictionary! { "FontDescriptor" => Dictionary::new(), "W" => ascii_widths };
        dictionary! {
            "Subtype" => "Type0",
            "BaseFont" => "Unicode",
            "Encoding" => "Identity-H",
            "DescendantFonts" => vec![Object::Dictionary(glyphs)],
            "ToUnicode" => Stream::new(Dictionary::new(), map.into_bytes()),
        }
    }
}

/// A copy of the font that `pdf-extract` reads rightly.
pub(super) fn mended(pdf: &Pdf, font: &Dictionary) -> Dictionary {
    let mut font = font.clone();
    // The library panics at this name, and falls back on much the same table without it.
    if font.get(b"Encoding").and_then(Object::as_name).is_ok_and(|name| name == b"StandardEncoding") {
        font.remove(b"Encoding");
    }
    if let Some(glyphs) = descendant_with_listed_widths(pdf, &font) {
        font.set("DescendantFonts", vec![Object::Dictionary(glyphs)]);
    }
    font
}

/// Widths come as `first [width width ...]` or as `first last width`. The library ignores the second form, and then
/// sees gaps inside words, so this rewrites it as the first.
fn descendant_with_listed_widths(pdf: &Pdf, font: &Dictionary) -> Option<Dictionary> {
    let resolve = |object| pdf.dereference(object).ok().map(|(_, resolved)| resolved);
    let descendants = font.get_deref(b"DescendantFonts", pdf).and_then(Object::as_array).ok()?;
    let descendant = resolve(descendants.first()?)?.as_dict().ok()?;
    let mut stored = descendant.get_deref(b"W", pdf).and_then(Object::as_array).ok()?.iter().filter_map(resolve);
    let mut listed = Vec::new();
    while let (Some(first), Some(second)) = (stored.next(), stored.next()) {
        let widths = match second {
            Object::Array(widths) => widths.clone(),
            last => {
                let first_id = first.as_i64().ok()?.clamp(0, MAX_CHARACTER_ID);
                let last_id = last.as_i64().ok()?.clamp(first_id, MAX_CHARACTER_ID);
                vec![stored.next()?.clone(); (last_id - first_id + 1) as usize]
            }
        };
        listed.extend([first.clone(), Object::Array(widths)]);
    }
    let mut descendant = descendant.clone();
    descendant.set("W", listed);
    Some(descendant)
}

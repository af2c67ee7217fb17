//! Turns a file's bytes into text, and text back into exactly such bytes.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use similar::DiffTag;

pub(crate) use super::binary::is_binary;
use super::charset::{declared, detected, named};
use super::wide::{Wide, WideText};
use crate::fuzzy::BOM;
use crate::fuzzy::change::diff;

/// An invalid byte in a UTF-8 file is carried as this private-use character plus its value.
const STRAY_BASE: u32 = 0x10_ff00;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Codec {
    #[default]
    Utf8,
    /// UTF-8 with a few invalid bytes.
    DamagedUtf8,
    Wide(Wide),
    Legacy(&'static Encoding),
}

/// How a file stores its text. The default is plain UTF-8.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Format {
    codec: Codec,
    has_bom: bool,
    /// Lines end in a lone carriage return, which the text shows as a newline.
    has_cr_line_ends: bool,
    is_lossy: bool,
    is_guessed: bool,
}

/// Returns the text of a file without its BOM, and how it is stored. A binary file has neither.
pub(crate) fn decode(bytes: &[u8]) -> Option<(String, Format)> {
    let (mut text, mut format) = match Wide::of(bytes) {
        Some(wide) => decode_wide(bytes, wide)?,
        None if is_binary(bytes) => return None,
        None => decode_narrow(bytes),
    };
    format.has_bom = text.starts_with(BOM);
    if format.has_bom {
        text.drain(..BOM.len());
    }
    format.has_cr_line_ends = !text.contains('\n') && text.contains('\r');
    if format.has_cr_line_ends {
        text = text.replace('\r', "\n");
    }
    Some((text, format))
}

/// Decodes lines that were cut out of a large file. The result is only fit to be shown.
pub(crate) fn decode_lines(bytes: &[u8]) -> (String, Format) {
    // A line that was cut inside a character is no sign of another encoding.
    let is_utf8 = |line: &[u8]| std::str::from_utf8(line).is_ok() || ends_inside_a_character(line);
    let (text, format) = if bytes.split(|byte| *byte == b'\n').all(is_utf8) {
        (String::from_utf8_lossy(bytes).into_owned(), Format::default())
    } else {
        decode_narrow(bytes)
    };
    (text.strip_prefix(BOM).unwrap_or(&text).to_owned(), format)
}

fn decode_wide(bytes: &[u8], wide: Wide) -> Option<(String, Format)> {
    let WideText { text, is_lossy } = wide.decode(bytes);
    if is_binary(text.as_bytes()) {
        return None;
    }
    let is_guessed = !text.starts_with(BOM);
    Some((text, Format { is_lossy, is_guessed, ..Format::of(Codec::Wide(wide)) }))
}

/// Decodes UTF-8 or a legacy encoding. Whatever is guessed, encoding the text again gives the same bytes.
fn decode_narrow(bytes: &[u8]) -> (String, Format) {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return (text.to_owned(), Format::default());
    }
    if is_damaged_utf8(bytes) {
        return (decode_damaged_utf8(bytes), Format::of(Codec::DamagedUtf8));
    }
    let decode_faithfully = |encoding: &'static Encoding| {
        let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
        let (encoded_again, _, _) = encoding.encode(&text);
        (encoded_again == bytes).then(|| (text.to_string(), encoding))
    };
    let decoded = named(bytes).and_then(decode_faithfully).or_else(|| decode_faithfully(detected(bytes)));
    let (text, encoding) = decoded.unwrap_or_else(|| {
        // Windows-1252 gives every byte a character of its own.
        let (text, _) = WINDOWS_1252.decode_without_bom_handling(bytes);
        (text.into_owned(), WINDOWS_1252)
    });
    let is_guessed = declared(&text) != Some(encoding);
    (text, Format { is_guessed, ..Format::of(Codec::Legacy(encoding)) })
}

/// Whether the bytes are valid UTF-8 up to a last character that is not whole.
fn ends_inside_a_character(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none())
}

/// Whether bytes that are not valid UTF-8 have a BOM, or more sound characters beyond ASCII than faults.
fn is_damaged_utf8(bytes: &[u8]) -> bool {
    let mut sound_characters = 0;
    let mut faults = 0;
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars().filter(|character| !character.is_ascii()) {
            if stray_byte(character).is_some() {
                // It could not be told from a carried byte when the text is encoded again.
                return false;
            }
            sound_characters += 1;
        }
        faults += usize::from(!chunk.invalid().is_empty());
    }
    faults -= usize::from(ends_inside_a_character(bytes));
    bytes.starts_with(BOM.as_bytes()) || sound_characters > faults
}

fn decode_damaged_utf8(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|byte| char::from_u32(STRAY_BASE + u32::from(*byte))));
    }
    text
}

fn encode_damaged_utf8(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match stray_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// Returns the invalid byte that a character carries, if it carries one.
fn stray_byte(character: char) -> Option<u8> {
    let value = u32::from(character).checked_sub(STRAY_BASE)?;
    u8::try_from(value).ok()
}

/// Fails with a character that the encoding cannot hold.
fn encode_legacy(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, char> {
    let encode = |text: &str| {
        let (bytes, _, lacks_a_character) = encoding.encode(text);
        (!lacks_a_character).then(|| bytes.into_owned())
    };
    encode(text).ok_or_else(|| {
        let is_lacking = |character: &char| !character.is_ascii() && encode(&character.to_string()).is_none();
        text.chars().find(is_lacking).unwrap_or(char::REPLACEMENT_CHARACTER)
    })
}

impl Format {
    fn of(codec: Codec) -> Self {
        Self { codec, ..Self::default() }
    }

    /// Returns the encoding's name, unless it is UTF-8.
    pub(crate) fn encoding(self) -> Option<String> {
        match self.codec {
            Codec::Utf8 | Codec::DamagedUtf8 => None,
            Codec::Wide(wide) => Some(wide.name().to_owned()),
            Codec::Legacy(encoding) => Some(encoding.name().to_owned()),
        }
    }

    /// Whether the encoding was worked out from the bytes, because no BOM or declaration gives it.
    pub(crate) fn is_guessed(self) -> bool {
        self.is_guessed
    }

    /// Whether some bytes have no place in the text, so that it cannot be written back.
    pub(crate) fn is_lossy(self) -> bool {
        self.is_lossy
    }

    /// Whether the encoding is UTF-16 or UTF-32.
    pub(crate) fn is_wide(self) -> bool {
        matches!(self.codec, Codec::Wide(_))
    }

    /// Returns the format for a text that goes from `old` to `new`, since only its declaration tells what an ASCII file
    /// is stored as. Fails with the name that `new` declares, if the edit makes a true declaration false.
    pub(crate) fn for_edit(self, old: &str, new: &str) -> Result<Self, &'static str> {
        if self.has_bom || old.is_empty() || new.is_ascii() {
            return Ok(self);
        }
        let Some(wanted) = declared(new) else { return Ok(self) };
        match self.codec {
            Codec::Utf8 if wanted != UTF_8 && old.is_ascii() => Ok(Self { codec: Codec::Legacy(wanted), ..self }),
            Codec::Legacy(stored) if stored != wanted && declared(old) == Some(stored) => Err(wanted.name()),
            _ => Ok(self),
        }
    }

    /// Returns the bytes that store a text in this format. Fails with a character that the encoding cannot hold.
    pub(crate) fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let mut text = Cow::Borrowed(text);
        if self.has_bom {
            text = [BOM, &text].concat().into();
        }
        if self.has_cr_line_ends {
            text = text.replace("\r\n", "\r").replace('\n', "\r").into();
        }
        match self.codec {
            Codec::Utf8 => Ok(text.into_owned().into_bytes()),
            Codec::DamagedUtf8 => Ok(encode_damaged_utf8(&text)),
            Codec::Wide(wide) => Ok(wide.encode(&text)),
            Codec::Legacy(encoding) => encode_legacy(&text, encoding),
        }
    }

    /// Gives whole new content the line endings of the text that it replaces, unless it has CRLF of its own.
    pub(crate) fn conform(self, old: &str, content: &str) -> String {
        let content = if self.has_bom { content.strip_prefix(BOM).unwrap_or(content) } else { content };
        let line_ends = old.matches('\n').count();
        let crlf_ends = old.matches("\r\n").count();
        if crlf_ends == 0 || content.contains("\r\n") {
            return content.to_owned();
        }
        if crlf_ends == line_ends {
            return content.replace('\n', "\r\n");
        }
        let usual_ending = if 2 * crlf_ends > line_ends { "\r\n" } else { "\n" };
        with_mixed_endings(old, content, usual_ending)
    }
}

/// Gives each unchanged line of `content` the ending that it has in `old`, and the other lines the usual one.
fn with_mixed_endings(old: &str, content: &str, usual_ending: &str) -> String {
    let old_with_lf = old.replace("\r\n", "\n");
    let stored_lines: Vec<&str> = old.split_inclusive('\n').collect();
    let old_lines: Vec<&str> = old_with_lf.split_inclusive('\n').collect();
    let new_lines: Vec<&str> = content.split_inclusive('\n').collect();
    let mut text = String::with_capacity(content.len());
    for operation in diff(&old_lines, &new_lines) {
        if operation.tag() == DiffTag::Equal {
            text += &stored_lines[operation.old_range()].concat();
        } else {
            text += &new_lines[operation.new_range()].concat().replace('\n', usual_ending);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn pieces() -> impl Strategy<Value = Vec<u8>> {
        let known: [&[u8]; 10] = [
            b"\xff\xfe",
            b"\xfe\xff",
            b"\xef\xbb\xbf",
            b"a\0",
            b"\r",
            b"\n",
            b"text ",
            b"\xc3\xa9",
            b"\xe9",
            b"\xf4\x8f\xbf\xa9",
        ];
        let known_piece = prop::sample::select(known.to_vec()).prop_map(<[u8]>::to_vec);
        let piece = prop_oneof![4 => known_piece, 1 => any::<u8>().prop_map(|byte| vec![byte])];
        prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_decodes_encodes_to_the_same_bytes(bytes in pieces()) {
            if let Some((text, format)) = decode(&bytes).filter(|(_, format)| !format.is_lossy) {
                prop_assert_eq!(format.encode(&text), Ok(bytes));
            }
        }
    }

    #[test]
    fn legacy_text_is_read_as_written() {
        for (encoding, text) in [
            (WINDOWS_1252, "Le café coûte 3 €, déjà payé.\n"),
            (WINDOWS_1252, "item,price\ntea,£2.50\ncake,£3.10\n"),
            (WINDOWS_1252, "10 µs\n"),
            (WINDOWS_1252, "# naïve\n"),
            (encoding_rs::WINDOWS_1250, "Była sobie mała łódka, która płynęła po jeziorze.\n"),
            (encoding_rs::SHIFT_JIS, "# テストのデータ\n"),
            (encoding_rs::SHIFT_JIS, "// 設定ファイルを読み込みます。\n"),
            (encoding_rs::GBK, "# 读取配置文件并且返回结果\n"),
            (encoding_rs::KOI8_R, "# coding: koi8-r\nда = 1\n"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0).unwrap().0, text);
        }
        assert!(decode(b"caf\xc3\xa9 \xe6\x97").unwrap().0.starts_with("café "));
    }

    #[test]
    fn an_encoding_is_a_guess_unless_the_file_declares_it() {
        let is_guessed = |bytes: &[u8]| decode(bytes).unwrap().1.is_guessed();
        assert!(is_guessed(b"Ren\x8e,Z\x9frich\n"));
        assert!(is_guessed(b"open(name, encoding='latin-1') # caf\xe9\n"));
        assert!(is_guessed(b"a\0b\0"));
        assert!(!is_guessed(b"# coding: latin-1\ncaf\xe9\n"));
        assert!(!is_guessed(b"\xff\xfea\0b\0"));
        assert!(!is_guessed("café".as_bytes()));
    }

    #[test]
    fn an_ascii_file_takes_new_characters_in_the_encoding_that_it_declares() {
        for (head, wanted) in [
            ("<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\n", &b"\xe9"[..]),
            ("#!/usr/bin/python\n# -*- coding: latin-1 -*-\n", b"\xe9"),
            ("<html><head><META charset=windows-1252>\n", b"\xe9"),
            ("<?xml version=\"1.0\" encoding=\"utf-16\"?>\n", "é".as_bytes()),
            ("open(name, encoding=\"latin-1\")\n", "é".as_bytes()),
        ] {
            let ((old, format), new) = (decode(head.as_bytes()).unwrap(), format!("{head}é"));
            assert_eq!(format.for_edit(&old, &new).unwrap().encode(&new).unwrap(), [head.as_bytes(), wanted].concat());
        }
    }
}

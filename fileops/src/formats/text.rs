//! Turns a file's bytes into text, and text back into exactly such bytes.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use similar::DiffTag;

use super::charset::{declared, detected, named};
use crate::fuzzy::BOM;
use crate::fuzzy::change::diff;

const SNIFF_BYTES: usize = 8_192;
/// An invalid byte in a UTF-8 file is carried as this private-use character plus its value.
const STRAY_BASE: u32 = 0x10_ff00;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Codec {
    #[default]
    Utf8,
    /// UTF-8 with a few invalid bytes.
    DamagedUtf8,
    /// UTF-16 or UTF-32.
    Wide {
        bytes: usize,
        big_endian: bool,
    },
    Legacy(&'static Encoding),
}

/// How a file stores its text. The default is plain UTF-8.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Format {
    codec: Codec,
    bom: bool,
    /// Lines end in a lone carriage return, which the text shows as a newline.
    carriage_returns: bool,
    /// Some bytes have no place in the text, so it cannot be written back.
    pub(crate) lossy: bool,
}

/// The text, without its BOM, or nothing for a binary file.
pub(crate) fn decode(bytes: &[u8]) -> Option<(String, Format)> {
    let (mut text, codec, lossy) = match wide_codec(bytes) {
        Some((width, big_endian)) => {
            let (text, lossy) = decode_wide(bytes, width, big_endian);
            (text, Codec::Wide { bytes: width, big_endian }, lossy)
        }
        None if is_binary(bytes) => return None,
        None => {
            let (text, codec) = decode_narrow(bytes);
            (text, codec, false)
        }
    };
    if text[..text.floor_char_boundary(SNIFF_BYTES)].contains('\0') {
        return None;
    }
    let bom = text.starts_with(BOM);
    if bom {
        text.drain(..BOM.len());
    }
    let carriage_returns = !text.contains('\n') && text.contains('\r');
    if carriage_returns {
        text = text.replace('\r', "\n");
    }
    Some((text, Format { codec, bom, carriage_returns, lossy }))
}

/// Lines cut from a large file, for showing only.
pub(crate) fn decode_lines(bytes: &[u8]) -> String {
    // A line that was cut inside a character is no sign of another encoding.
    let is_utf8 = |line: &[u8]| !std::str::from_utf8(line).is_err_and(|error| error.error_len().is_some());
    let text = match bytes.split(|byte| *byte == b'\n').all(is_utf8) {
        true => String::from_utf8_lossy(bytes).into_owned(),
        false => decode_narrow(bytes).0,
    };
    text.strip_prefix(BOM).unwrap_or(&text).to_owned()
}

fn wide_codec(bytes: &[u8]) -> Option<(usize, bool)> {
    match bytes {
        [0xff, 0xfe, 0, 0, ..] => return Some((4, false)),
        [0, 0, 0xfe, 0xff, ..] => return Some((4, true)),
        [0xff, 0xfe, ..] => return Some((2, false)),
        [0xfe, 0xff, ..] => return Some((2, true)),
        _ => {}
    }
    // Without a BOM, UTF-16 shows by being mostly printable ASCII with a zero beside each byte.
    let (units, odd) = bytes[..bytes.len().min(SNIFF_BYTES)].as_chunks::<2>();
    let fits = |big_endian: bool| {
        let values =
            || units.iter().map(|unit| if big_endian { u16::from_be_bytes(*unit) } else { u16::from_le_bytes(*unit) });
        values().all(|value| value > 0xff || !is_control(value as u8))
            && 2 * values().filter(|value| *value < 0x80).count() > units.len()
    };
    let plausible = odd.is_empty() && units.len() > 1 && units.as_flattened().contains(&0);
    [false, true].into_iter().find(|big_endian| plausible && fits(*big_endian)).map(|big_endian| (2, big_endian))
}

fn is_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, 0x07..=b'\r' | 0x1a | 0x1b)
}

fn is_binary(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(SNIFF_BYTES)];
    let invalid = std::str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    let controls = || start.iter().filter(|byte| is_control(**byte)).count();
    start.contains(&0) || (invalid && (start.starts_with(b"%PDF-") || 25 * controls() > start.len()))
}

fn decode_wide(bytes: &[u8], width: usize, big_endian: bool) -> (String, bool) {
    let push = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
    let value = |unit: &[u8]| if big_endian { unit.iter().fold(0, push) } else { unit.iter().rfold(0, push) };
    let units = bytes.chunks_exact(width).map(value);
    let mut lossy = !bytes.len().is_multiple_of(width);
    let mut or_replacement = |character: Option<char>| {
        lossy |= character.is_none();
        character.unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let text = match width {
        2 => {
            char::decode_utf16(units.map(|unit| unit as u16)).map(|character| or_replacement(character.ok())).collect()
        }
        _ => units.map(|unit| or_replacement(char::from_u32(unit))).collect(),
    };
    (text, lossy)
}

fn stray_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(STRAY_BASE)?).ok()
}

/// Whatever is guessed, encoding the text again gives the same bytes.
fn decode_narrow(bytes: &[u8]) -> (String, Codec) {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return (text.to_owned(), Codec::Utf8);
    }
    let valid =
        || bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|character| !character.is_ascii());
    let invalid = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
    let is_cut_short = std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none());
    let mostly_valid = valid().count() > invalid - usize::from(is_cut_short);
    if (bytes.starts_with(BOM.as_bytes()) || mostly_valid) && valid().all(|c| stray_byte(c).is_none()) {
        let stray = |byte: &u8| char::from_u32(STRAY_BASE + u32::from(*byte));
        let text =
            bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().filter_map(stray)));
        return (text.collect(), Codec::DamagedUtf8);
    }
    let round_trip = |encoding: &'static Encoding| {
        let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
        (encoding.encode(&text).0 == bytes).then(|| (text.into_owned(), Codec::Legacy(encoding)))
    };
    // Windows-1252 gives every byte a character of its own.
    let any_bytes = || (WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), Codec::Legacy(WINDOWS_1252));
    named(bytes).and_then(round_trip).or_else(|| round_trip(detected(bytes))).unwrap_or_else(any_bytes)
}

impl Format {
    /// The encoding's name, unless it is UTF-8.
    pub(crate) fn encoding(self) -> Option<String> {
        match self.codec {
            Codec::Utf8 | Codec::DamagedUtf8 => None,
            Codec::Wide { bytes, big_endian } => {
                Some(format!("UTF-{}{}", 8 * bytes, if big_endian { "BE" } else { "LE" }))
            }
            Codec::Legacy(encoding) => Some(encoding.name().to_owned()),
        }
    }

    /// The format for a text that goes from `old` to `new`. Only its declaration tells what an ASCII file is stored as.
    /// Fails with the name that `new` declares, if the edit makes a true declaration false.
    pub(crate) fn for_edit(self, old: &str, new: &str) -> Result<Self, &'static str> {
        let Some(wanted) = declared(new).filter(|_| !self.bom && !old.is_empty() && !new.is_ascii()) else {
            return Ok(self);
        };
        match self.codec {
            Codec::Utf8 if wanted != UTF_8 && old.is_ascii() => Ok(Self { codec: Codec::Legacy(wanted), ..self }),
            Codec::Legacy(stored) if stored != wanted && declared(old) == Some(stored) => Err(wanted.name()),
            _ => Ok(self),
        }
    }

    /// Fails with a character that the encoding cannot hold.
    pub(crate) fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let mut text = [if self.bom { BOM } else { "" }, text].concat();
        if self.carriage_returns {
            text = text.replace("\r\n", "\r").replace('\n', "\r");
        }
        let mut bytes = Vec::new();
        match self.codec {
            Codec::Utf8 => return Ok(text.into_bytes()),
            Codec::DamagedUtf8 => text.chars().for_each(|character| match stray_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }),
            Codec::Wide { bytes: width, big_endian } => {
                match width {
                    2 => bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
                    _ => bytes.extend(text.chars().flat_map(|character| u32::from(character).to_le_bytes())),
                }
                if big_endian {
                    bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
                }
            }
            Codec::Legacy(encoding) => {
                let (encoded, _, unmappable) = encoding.encode(&text);
                if unmappable {
                    let lacks = |character: &char| encoding.encode(character.encode_utf8(&mut [0; 4])).2;
                    return Err(text.chars().find(lacks).unwrap_or(char::REPLACEMENT_CHARACTER));
                }
                bytes = encoded.into_owned();
            }
        }
        Ok(bytes)
    }

    /// Whole new content for a file that held `old`. Unless it brings carriage returns of its own,
    /// its unchanged lines keep their endings and the others take the commoner one.
    pub(crate) fn conform(self, old: &str, content: &str) -> String {
        let content = if self.bom { content.strip_prefix(BOM).unwrap_or(content) } else { content };
        let (all, windows) = (old.matches('\n').count(), old.matches("\r\n").count());
        if windows == 0 || content.contains("\r\n") {
            return content.to_owned();
        }
        if windows == all {
            return content.replace('\n', "\r\n");
        }
        let usual = if 2 * windows > all { "\r\n" } else { "\n" };
        let (unix, originals) = (old.replace("\r\n", "\n"), old.split_inclusive('\n').collect::<Vec<_>>());
        let [before, after] = [&unix, content].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let piece = |operation: &similar::DiffOp| match operation.as_tag_tuple() {
            (DiffTag::Equal, from, _) => originals[from].concat(),
            (_, _, to) => after[to].concat().replace('\n', usual),
        };
        diff(&before, &after).iter().map(piece).collect()
    }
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
        let piece = prop_oneof![4 => prop::sample::select(known.to_vec()).prop_map(<[u8]>::to_vec), 1 => any::<u8>().prop_map(|x| vec![x])];
        prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_decodes_encodes_to_the_same_bytes(bytes in pieces()) {
            if let Some((text, format)) = decode(&bytes).filter(|(_, format)| !format.lossy) {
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

//! UTF-16 and UTF-32. `encoding_rs` cannot write the first, and does not know the second.

use super::binary::{SNIFF_BYTES, is_control};

/// An encoding whose units are wider than a byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wide {
    Utf16Le,
    Utf16Be,
    Utf32Le,
    Utf32Be,
}

/// A text, and whether some of its bytes stood for no character.
pub(super) struct WideText {
    pub(super) text: String,
    pub(super) is_lossy: bool,
}

impl Wide {
    /// Returns the wide encoding that the bytes are in, if they are in one.
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xff, 0xfe, 0, 0, ..] => Some(Self::Utf32Le),
            [0, 0, 0xfe, 0xff, ..] => Some(Self::Utf32Be),
            [0xff, 0xfe, ..] => Some(Self::Utf16Le),
            [0xfe, 0xff, ..] => Some(Self::Utf16Be),
            _ => [Self::Utf16Le, Self::Utf16Be].into_iter().find(|encoding| encoding.fits_without_bom(bytes)),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Utf16Le => "UTF-16LE",
            Self::Utf16Be => "UTF-16BE",
            Self::Utf32Le => "UTF-32LE",
            Self::Utf32Be => "UTF-32BE",
        }
    }

    pub(super) fn decode(self, bytes: &[u8]) -> WideText {
        let mut is_lossy = !bytes.len().is_multiple_of(self.unit_bytes());
        let mut or_replacement = |character: Option<char>| {
            is_lossy |= character.is_none();
            character.unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        let text = if self.unit_bytes() == 2 {
            let characters = char::decode_utf16(self.units(bytes).map(|unit| unit as u16));
            characters.map(|character| or_replacement(character.ok())).collect()
        } else {
            self.units(bytes).map(|unit| or_replacement(char::from_u32(unit))).collect()
        };
        WideText { text, is_lossy }
    }

    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf32Le => text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
            Self::Utf32Be => text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
        }
    }

    fn unit_bytes(self) -> usize {
        match self {
            Self::Utf16Le | Self::Utf16Be => 2,
            Self::Utf32Le | Self::Utf32Be => 4,
        }
    }

    /// Returns the value of each whole unit.
    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let append = |value: u32, byte: &u8| (value << 8) | u32::from(*byte);
        bytes.chunks_exact(self.unit_bytes()).map(move |unit| match self {
            Self::Utf16Be | Self::Utf32Be => unit.iter().fold(0, append),
            Self::Utf16Le | Self::Utf32Le => unit.iter().rfold(0, append),
        })
    }

    /// Without a BOM, UTF-16 shows by being mostly printable ASCII with a zero beside each byte.
    fn fits_without_bom(self, bytes: &[u8]) -> bool {
        let start = &bytes[..bytes.len().min(SNIFF_BYTES)];
        let unit_count = start.len() / 2;
        if !start.len().is_multiple_of(2) || unit_count < 2 || !start.contains(&0) {
            return false;
        }
        let has_controls = self.units(start).any(|unit| u8::try_from(unit).is_ok_and(is_control));
        let ascii_count = self.units(start).filter(|unit| *unit < 0x80).count();
        !has_controls && 2 * ascii_count > unit_count
    }
}

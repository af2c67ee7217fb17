//! Odd files: those whose bytes are not the text that a reader is shown, so that matching the bytes can go wrong.

use memchr::{memchr, memchr_iter};

/// Bytes that are not UTF-8: one that starts nothing, a character that is cut short, or one with a byte too many.
const INVALID_UTF8: &str = concat!(
    r"(?-u)[\xC0\xC1\xF5-\xFF]|(?:^|[\x00-\x7F])[\x80-\xBF]",
    r"|(?:[\xC2-\xF4]|[\xE0-\xF4][\x80-\xBF]|[\xF0-\xF4][\x80-\xBF]{2})(?:[^\x80-\xBF]|$)",
    r"|[\xC2-\xDF][\x80-\xBF]{2}|[\xE0-\xEF][\x80-\xBF]{3}|[\x80-\xBF]{4}",
);
/// A carriage return with more of its line after it.
const LONE_CARRIAGE_RETURN: &str = r"(?-u)\r.";
/// A line of ASCII in UTF-16 or UTF-32.
pub(super) const WIDE_TEXT: &str = r"(?-u:^\x00{0,3}(?:[\t\x20-\x7E]\x00{1,3}){4})";

/// The ways in which a file can be odd. A value says which of them a file has, or which of them matter to a search.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Oddities {
    /// The file is in a legacy encoding.
    pub(super) encoding: bool,
    /// Its lines end in a lone carriage return.
    pub(super) carriage_returns: bool,
    /// The file has NULs, so it is skipped as binary. It may be a text with a few of them, or UTF-16 without a BOM.
    pub(super) nuls: bool,
}

impl Oddities {
    /// The oddities of a file's content, or of its start.
    pub(super) fn of_file(content: &[u8]) -> Self {
        if has_utf16_bom(content) {
            // Ripgrep decodes these itself. UTF-32 has the same first two bytes, and is then left with NULs.
            return Self { nuls: content.starts_with(b"\xFF\xFE\0\0"), ..Self::default() };
        }
        if memchr(0, content).is_some() {
            return Self { nuls: true, ..Self::default() };
        }
        let encoding = str::from_utf8(content).is_err();
        Self { encoding, carriage_returns: has_lone_carriage_return(content), nuls: false }
    }

    pub(super) fn overlap(self, other: Self) -> bool {
        (self.encoding && other.encoding)
            || (self.carriage_returns && other.carriage_returns)
            || (self.nuls && other.nuls)
    }

    /// Patterns with which ripgrep finds the files that have these oddities, NULs apart.
    pub(super) fn patterns(self) -> Vec<&'static str> {
        let patterns = [(self.encoding, INVALID_UTF8), (self.carriage_returns, LONE_CARRIAGE_RETURN)];
        patterns.into_iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, pattern)| pattern).collect()
    }
}

pub(super) fn has_utf16_bom(content: &[u8]) -> bool {
    content.starts_with(b"\xFF\xFE") || content.starts_with(b"\xFE\xFF")
}

/// Whether part of a line shows that its file is odd. The part may start or end inside a character.
pub(super) fn shows_odd_file(part: &[u8], starts_line: bool) -> bool {
    let is_continuation = |byte: &&u8| !starts_line && (0x80..0xC0).contains(*byte);
    let cut_bytes = part.iter().take(3).take_while(is_continuation).count();
    let is_invalid = str::from_utf8(&part[cut_bytes..]).is_err_and(|error| error.error_len().is_some());
    is_invalid || has_lone_carriage_return(part.trim_ascii_end())
}

fn has_lone_carriage_return(bytes: &[u8]) -> bool {
    memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1).is_some_and(|next| *next != b'\n'))
}

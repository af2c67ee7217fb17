//! Decodes UTF-8 that arrives in chunks.

use std::borrow::Cow;

/// The most bytes that an unfinished character can have.
const MAX_UNFINISHED_BYTES: usize = 3;

/// Decodes UTF-8 in which a character may be split between two chunks. Invalid bytes become U+FFFD.
#[derive(Default)]
pub(crate) struct Utf8Decoder {
    /// The start of a character whose other bytes have not arrived.
    unfinished: Vec<u8>,
}

impl Utf8Decoder {
    /// Returns the text that this chunk completes.
    pub(crate) fn decode<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, str> {
        // Nearly every chunk is whole, and a strict check is several times quicker than a lossy conversion.
        if self.unfinished.is_empty()
            && let Ok(text) = std::str::from_utf8(chunk)
        {
            return Cow::Borrowed(text);
        }
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(chunk);
        let mut last_offsets = bytes.len().saturating_sub(MAX_UNFINISHED_BYTES)..bytes.len();
        if let Some(start) = last_offsets.find(|start| is_unfinished_character(&bytes[*start..])) {
            self.unfinished = bytes.split_off(start);
        }
        Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Ends the input, and returns U+FFFD if it stopped in the middle of a character.
    pub(crate) fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}

fn is_unfinished_character(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_err_and(|fault| fault.valid_up_to() == 0 && fault.error_len().is_none())
}

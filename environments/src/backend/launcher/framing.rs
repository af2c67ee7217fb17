//! Finds the launcher's marks in a stream of arbitrary bytes.

use bytes::{Buf, Bytes};
use memchr::memmem::Finder;

const MAX_MARK_TEXT: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Piece {
    Data(Bytes),
    Mark(String),
}

/// Splits one stream into data and marks. A mark is an opening (a record separator, the channel's random word and a
/// space) and then a short line of text.
pub(crate) struct Splitter {
    opening: Finder<'static>,
    /// The end of the last chunk, while it could still be the start of a mark.
    held: Bytes,
}

impl Splitter {
    pub(crate) fn new(word: &str) -> Self {
        Self { opening: Finder::new(format!("\x1e{word} ").as_bytes()).into_owned(), held: Bytes::new() }
    }

    /// Splits the next chunk of the stream. An end that could be the start of a mark is held back for the next call.
    pub(crate) fn split(&mut self, chunk: Bytes) -> Vec<Piece> {
        let held = std::mem::take(&mut self.held);
        let mut rest = if held.is_empty() { chunk } else { [held, chunk].concat().into() };
        let opening_length = self.opening.needle().len();
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let data_length = self.find_opening(&rest).unwrap_or(rest.len());
            if data_length > 0 {
                pieces.push(Piece::Data(rest.split_to(data_length)));
                continue;
            }
            let text = rest.get(opening_length..).unwrap_or_default();
            match text.iter().take(MAX_MARK_TEXT).position(|byte| *byte == b'\n') {
                Some(length) => {
                    pieces.push(Piece::Mark(String::from_utf8_lossy(&text[..length]).into_owned()));
                    rest.advance(opening_length + length + 1);
                }
                None if text.len() < MAX_MARK_TEXT => self.held = std::mem::take(&mut rest),
                // The line is too long for a mark, so it is data.
                None => pieces.push(Piece::Data(rest.split_to(1))),
            }
        }
        pieces
    }

    /// Returns what was held back, which is data after all if the stream has ended.
    pub(crate) fn finish(self) -> Bytes {
        self.held
    }

    /// Finds the first opening of a mark, which may be cut short by the end of the bytes.
    fn find_opening(&self, bytes: &[u8]) -> Option<usize> {
        if let Some(start) = self.opening.find(bytes) {
            return Some(start);
        }
        let opening = self.opening.needle();
        let mut last_starts = bytes.len().saturating_sub(opening.len())..bytes.len();
        last_starts.find(|start| opening.starts_with(&bytes[*start..]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn noise() -> impl Strategy<Value = Vec<u8>> {
        let near_marks =
            prop::sample::select(vec!["\x1e", "\x1ewo", "\x1eword", "ward exit 1\n", "\n", "\x1ewor exit 0\n"]);
        let part = prop_oneof![near_marks.prop_map(Vec::from), prop::collection::vec(33..=255u8, 0..40), Just(vec![0])];
        prop::collection::vec(part, 0..8).prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn output_framing_keeps_every_byte_however_it_is_chunked(before in noise(), after in noise(), size in 1..60usize) {
            let stream = [&before, &b"\x1eword exit 7\n"[..], &after, b"\x1eword idle\n"].concat();
            let mut splitter = Splitter::new("word");
            let mut data = vec![Vec::new()];
            let mut marks = Vec::new();
            for piece in stream.chunks(size).flat_map(|chunk| splitter.split(Bytes::copy_from_slice(chunk))) {
                match piece {
                    Piece::Data(bytes) => data.last_mut().unwrap().extend(bytes),
                    Piece::Mark(text) => {
                        marks.push(text);
                        data.push(Vec::new());
                    }
                }
            }
            prop_assert_eq!(marks, ["exit 7", "idle"]);
            prop_assert_eq!(data, [before, after, Vec::new()]);
        }
    }
}

//! Finds the launcher's marks in a stream of arbitrary bytes.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use memchr::memmem::Finder;

const MAX_MARK_TEXT: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    Data(Bytes),
    Mark(String),
}

/// A mark is a record separator, the channel's random word, a space and a short line of text.
pub(super) struct Splitter {
    opening: Finder<'static>,
    /// The end of the last chunk, while it could still be the start of a mark.
    held: Bytes,
}

impl Splitter {
    pub(super) fn new(word: &str) -> Self {
        Self { opening: Finder::new(format!("\x1e{word} ").as_bytes()).into_owned(), held: Bytes::new() }
    }

    pub(super) fn split(&mut self, chunk: Bytes) -> VecDeque<Piece> {
        let held = std::mem::take(&mut self.held);
        let mut rest = if held.is_empty() { chunk } else { [held, chunk].concat().into() };
        let opening = self.opening.needle();
        let mut pieces = VecDeque::new();
        while !rest.is_empty() {
            let unfinished =
                || (rest.len().saturating_sub(opening.len())..rest.len()).find(|at| opening.starts_with(&rest[*at..]));
            let start = self.opening.find(&rest).or_else(unfinished).unwrap_or(rest.len());
            if start > 0 {
                pieces.push_back(Piece::Data(rest.split_to(start)));
                continue;
            }
            let text = rest.get(opening.len()..).unwrap_or_default();
            match text.iter().take(MAX_MARK_TEXT).position(|byte| *byte == b'\n') {
                Some(length) => {
                    pieces.push_back(Piece::Mark(String::from_utf8_lossy(&text[..length]).into_owned()));
                    rest.advance(opening.len() + length + 1);
                }
                None if text.len() < MAX_MARK_TEXT => self.held = std::mem::take(&mut rest),
                None => pieces.push_back(Piece::Data(rest.split_to(1))),
            }
        }
        pieces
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
            let (mut data, mut marks) = (vec![Vec::new()], Vec::new());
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

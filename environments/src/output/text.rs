//! Turns a command's bytes into plain text, chunk by chunk.

const ESCAPE: u8 = 0x1b;
/// An escape string that runs longer was never one.
const MAX_STRING_BYTES: usize = 4_096;

#[derive(Default, Clone, Copy)]
enum Mode {
    #[default]
    Text,
    Escape,
    Intermediate,
    ControlSequence,
    /// Inside a title, a link or the like, after this many bytes.
    String(usize),
}

/// Decodes UTF-8 across chunks, and drops escape sequences and NULs.
#[derive(Default)]
pub(crate) struct TextDecoder {
    mode: Mode,
    /// The start of a character, or a carriage return that a newline may follow.
    held: Vec<u8>,
    pty: bool,
}

impl TextDecoder {
    /// A terminal sends CR LF for each newline; that is undone.
    pub(crate) fn new(pty: bool) -> Self {
        Self { pty, ..Self::default() }
    }

    pub(crate) fn decode(&mut self, chunk: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.held);
        self.strip(chunk, &mut bytes);
        let unfinished = |at: &usize| {
            std::str::from_utf8(&bytes[*at..]).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
        };
        let held = (bytes.len().saturating_sub(3)..bytes.len()).find(unfinished);
        if let Some(at) = held.or_else(|| (self.pty && bytes.ends_with(b"\r")).then(|| bytes.len() - 1)) {
            self.held = bytes.split_off(at);
        }
        let text =
            String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned());
        if self.pty { text.replace("\r\n", "\n") } else { text }
    }

    pub(crate) fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned()
    }

    fn strip(&mut self, mut rest: &[u8], plain: &mut Vec<u8>) {
        loop {
            if let Mode::Text = self.mode {
                let length = memchr::memchr2(ESCAPE, 0, rest).unwrap_or(rest.len());
                plain.extend_from_slice(&rest[..length]);
                rest = &rest[length..];
            }
            let Some((&byte, tail)) = rest.split_first() else { return };
            rest = tail;
            self.mode = match (self.mode, byte) {
                (_, ESCAPE) => Mode::Escape,
                (mode, 0) => mode,
                (Mode::Escape, b'[') => Mode::ControlSequence,
                (Mode::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Mode::String(0),
                (Mode::Escape | Mode::Intermediate, b' '..=b'/') => Mode::Intermediate,
                (Mode::ControlSequence, b' '..=b'?') => Mode::ControlSequence,
                (Mode::Escape | Mode::Intermediate | Mode::ControlSequence, b'0'..=b'~') | (Mode::String(_), 7) => {
                    Mode::Text
                }
                (Mode::String(length), _) if byte != b'\n' && length < MAX_STRING_BYTES => Mode::String(length + 1),
                _ => {
                    plain.push(byte);
                    Mode::Text
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn decode(bytes: &[u8], size: usize, pty: bool) -> String {
        let mut decoder = TextDecoder::new(pty);
        bytes.chunks(size).map(|chunk| decoder.decode(chunk)).collect::<String>() + &decoder.finish()
    }

    #[test]
    fn codes_go_and_text_stays() {
        let bytes = "\x1b[1;31m海\x1b[0m\t\x1b]8;;url\x1b\\b\x1b(B\0\x1b]0;title\x07c\r\n\x1b]never ends\nd".as_bytes();
        assert_eq!(decode(bytes, 1, false), "海\tbc\r\n\nd");
        assert_eq!(decode(bytes, 1, true), "海\tbc\n\nd");
        assert_eq!(decode(b"a\xff b\xe6\xb5", 2, false), "a\u{fffd} b\u{fffd}");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn output_framing_text_does_not_depend_on_the_chunks(
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(b"\x1b[]\r\n\xe6\xb5\xb7\xf0\x9f".to_vec())], 0..60),
            size in 1..9usize,
            pty: bool,
        ) {
            prop_assert_eq!(decode(&bytes, size, pty), decode(&bytes, 100, pty));
        }
    }
}

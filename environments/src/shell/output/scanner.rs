//! Separates a command's text from its control codes.
//!
//! The emulator's own parser looks at every character and never gives up on an escape string. This one skips over
//! plain text, which nearly all output is, and treats a string that meets a newline as ended.

const ESCAPE: char = '\x1b';
const BACKSPACE: char = '\x08';
const BELL: char = '\x07';
/// A title or a link that runs longer than this was never one, and what follows counts as text.
const MAX_STRING_BYTES: usize = 4_096;
/// A longer sequence is dropped. Only those that set colours come near this length.
const MAX_SEQUENCE_BYTES: usize = 64;

/// A piece of a command's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// Text that is not empty. It may hold tabs and newlines.
    Text(&'a str),
    CarriageReturn,
    Backspace,
    /// An escape sequence without its first character, such as `[2K`.
    Escape(&'a str),
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Position {
    #[default]
    InText,
    AfterEscape,
    /// Between the escape and the last character of a sequence such as `ESC ( B`.
    InShortSequence,
    /// After `ESC [`.
    InControlSequence,
    /// Inside a title, a link or the like.
    InString {
        bytes_so_far: usize,
    },
}

/// Splits text into [`Token`]s. A sequence may be split between two pieces. NULs, bells and titles are dropped.
#[derive(Default)]
pub(crate) struct Scanner {
    position: Position,
    /// The sequence that is being read.
    sequence: String,
}

impl Scanner {
    /// Passes on each token that this piece of text completes.
    pub(crate) fn scan(&mut self, mut rest: &str, mut take: impl FnMut(Token<'_>)) {
        loop {
            if self.position == Position::InText {
                let control = memchr::memchr3(ESCAPE as u8, b'\r', BACKSPACE as u8, rest.as_bytes());
                let (text, after_text) = rest.split_at(control.unwrap_or(rest.len()));
                take_visible_parts(text, &mut take);
                rest = after_text;
            }
            let Some(character) = rest.chars().next() else { return };
            if self.consume(character, &mut take) {
                rest = &rest[character.len_utf8()..];
            }
        }
    }

    /// Reads one character that is not plain text. Returns false if it breaks off a sequence and is to be read again.
    fn consume(&mut self, character: char, take: &mut impl FnMut(Token<'_>)) -> bool {
        use Position::{AfterEscape, InControlSequence, InShortSequence, InString, InText};

        match (self.position, character) {
            (_, ESCAPE) => {
                self.sequence.clear();
                self.position = AfterEscape;
            }
            (_, '\0') => {}
            (InText, '\r') => take(Token::CarriageReturn),
            (InText, BACKSPACE) => take(Token::Backspace),
            (AfterEscape, '[') => self.extend_sequence(character, InControlSequence),
            (AfterEscape, ']' | 'P' | 'X' | '^' | '_') => self.position = InString { bytes_so_far: 0 },
            (AfterEscape | InShortSequence, ' '..='/') => self.extend_sequence(character, InShortSequence),
            (InControlSequence, ' '..='?') => self.extend_sequence(character, InControlSequence),
            (AfterEscape | InShortSequence | InControlSequence, '0'..='~') => {
                self.extend_sequence(character, InText);
                if self.sequence.len() < MAX_SEQUENCE_BYTES {
                    take(Token::Escape(&self.sequence));
                }
            }
            (InString { .. }, BELL) => self.position = InText,
            (InString { bytes_so_far }, _) if character != '\n' && bytes_so_far < MAX_STRING_BYTES => {
                self.position = InString { bytes_so_far: bytes_so_far + character.len_utf8() };
            }
            _ => {
                self.position = InText;
                return false;
            }
        }
        true
    }

    fn extend_sequence(&mut self, character: char, next: Position) {
        if self.sequence.len() < MAX_SEQUENCE_BYTES {
            self.sequence.push(character);
        }
        self.position = next;
    }
}

/// Passes on the parts of a text that lie between its NULs and bells.
fn take_visible_parts(text: &str, take: &mut impl FnMut(Token<'_>)) {
    let mut start = 0;
    for end in memchr::memchr2_iter(0, BELL as u8, text.as_bytes()).chain([text.len()]) {
        if start < end {
            take(Token::Text(&text[start..end]));
        }
        start = end + 1;
    }
}

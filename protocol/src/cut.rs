//! Cuts the middle out of a long text.
//!
//! The start of an output says what ran and its end says how that went, so 40% of the room goes to the head and 60% to
//! the tail. Mask secrets before cutting: a secret that a cut has split is no longer recognised.

use std::fmt;

use crate::tokens::{estimate_tokens, head_within_tokens, tail_within_tokens};

const MAX_BYTES_PER_CHAR: usize = 4;
/// The tail's buffer is trimmed when it is this many times its needed size, so that each byte is moved about once.
const TAIL_SLACK: usize = 3;

/// The part of `room` that goes to the head of a cut text.
pub(crate) fn head_share(room: usize) -> usize {
    room / 5 * 2
}

/// The line that stands in for the middle of a cut text.
pub(crate) fn omission_mark(omitted_chars: u64) -> String {
    format!("\n[... {omitted_chars} characters omitted ...]\n")
}

/// The two ends of a text. If nothing was omitted, the head and the tail together are the whole text.
///
/// It displays as the head, a line that counts the omitted characters if there are any, and the tail.
///
/// ```
/// let cut = toolyard_protocol::Cut::of("abcdefghijklmnopqrstuvwxyz", 10);
/// assert_eq!(cut.to_string(), "abcd\n[... 16 characters omitted ...]\nuvwxyz");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cut {
    /// The start of the text.
    pub head: String,
    /// How many characters were left out between the head and the tail.
    pub omitted_chars: u64,
    /// The end of the text.
    pub tail: String,
}

impl Cut {
    /// Keeps at most `max_chars` characters of a text that is all at hand.
    pub fn of(text: &str, max_chars: usize) -> Self {
        let mut buffer = HeadTail::new(max_chars);
        buffer.push(text);
        buffer.finish()
    }

    /// Keeps at most so many characters of each end of a text, for a caller that shares the room out differently.
    pub fn with_ends(text: &str, head_chars: usize, tail_chars: usize) -> Self {
        let mut buffer = HeadTail::with_ends(head_chars, tail_chars);
        buffer.push(text);
        buffer.finish()
    }

    /// Cuts further, if that is needed to keep the two ends within an [estimate](estimate_tokens) of `tokens`.
    #[must_use]
    pub fn within_tokens(self, tokens: usize) -> Self {
        if estimate_tokens(&self.head) + estimate_tokens(&self.tail) <= tokens {
            return self;
        }
        let head_tokens = head_share(tokens);
        let tail_tokens = tokens - head_tokens;
        let chars_before = self.head.chars().count() + self.tail.chars().count();

        // With nothing omitted yet, the border between the head and the tail is arbitrary.
        let whole = (self.omitted_chars == 0).then(|| format!("{}{}", self.head, self.tail));
        let head = head_within_tokens(whole.as_deref().unwrap_or(&self.head), head_tokens);
        let after_head = whole.as_deref().map_or(self.tail.as_str(), |whole| &whole[head.len()..]);
        let tail = tail_within_tokens(after_head, tail_tokens);

        let newly_omitted = chars_before - head.chars().count() - tail.chars().count();
        Self { head: head.into(), omitted_chars: self.omitted_chars + newly_omitted as u64, tail: tail.into() }
    }

    /// Cuts further, if that is needed to keep the two ends within `bytes` of UTF-8. No character is split.
    #[must_use]
    pub fn within_bytes(self, bytes: usize) -> Self {
        if self.head.len() + self.tail.len() <= bytes {
            return self;
        }
        let head_bytes = head_share(bytes);
        let tail_bytes = bytes - head_bytes;
        let kept = format!("{}{}", self.head, self.tail);
        let mut head_end = kept.floor_char_boundary(head_bytes);
        let mut tail_start = kept.ceil_char_boundary(kept.len() - tail_bytes);
        // Neither end may reach across what was omitted before.
        if self.omitted_chars > 0 {
            head_end = head_end.min(self.head.len());
            tail_start = tail_start.max(self.head.len());
        }
        let omitted_chars = self.omitted_chars + kept[head_end..tail_start].chars().count() as u64;
        Self { head: kept[..head_end].into(), omitted_chars, tail: kept[tail_start..].into() }
    }
}

impl fmt::Display for Cut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.head)?;
        if self.omitted_chars > 0 {
            formatter.write_str(&omission_mark(self.omitted_chars))?;
        }
        formatter.write_str(&self.tail)
    }
}

/// Makes a [`Cut`] of a text that arrives in pieces, in bounded memory.
#[derive(Debug, Clone)]
pub struct HeadTail {
    head: String,
    /// How many more characters the head takes.
    head_room: usize,
    /// The latest text after the head. It holds at least the last `max_tail_chars` characters of that.
    tail: String,
    max_tail_chars: usize,
    chars_after_head: u64,
}

impl HeadTail {
    /// Makes a buffer that keeps at most `max_chars` characters.
    pub fn new(max_chars: usize) -> Self {
        let head_room = head_share(max_chars);
        Self::with_ends(head_room, max_chars - head_room)
    }

    fn with_ends(head_room: usize, max_tail_chars: usize) -> Self {
        Self { head: String::new(), head_room, tail: String::new(), max_tail_chars, chars_after_head: 0 }
    }

    /// Whether anything would be omitted once this text is pushed.
    pub fn overflows_with(&self, text: &str) -> bool {
        let room = self.head_room + self.max_tail_chars;
        self.chars_after_head + text.chars().count() as u64 > room as u64
    }

    /// The text so far in two pieces. They are the whole of it only as long as the buffer has not overflowed.
    pub fn parts(&self) -> [&str; 2] {
        [&self.head, &self.tail]
    }

    /// Adds the next piece of the text.
    pub fn push(&mut self, text: &str) {
        let head_end = text.char_indices().nth(self.head_room).map_or(text.len(), |(offset, _)| offset);
        let (for_head, for_tail) = text.split_at(head_end);
        self.head_room -= for_head.chars().count();
        self.head.push_str(for_head);
        self.chars_after_head += for_tail.chars().count() as u64;
        self.tail.push_str(for_tail);

        // Trimming by bytes avoids counting characters, at the price of keeping more than is needed.
        let needed_bytes = self.max_tail_chars.saturating_mul(MAX_BYTES_PER_CHAR);
        if self.tail.len() / TAIL_SLACK > needed_bytes {
            let kept_from = self.tail.floor_char_boundary(self.tail.len() - needed_bytes);
            self.tail.drain(..kept_from);
        }
    }

    /// Ends the text, and returns what was kept of it.
    pub fn finish(mut self) -> Cut {
        let kept = self.tail.char_indices().rev().take(self.max_tail_chars);
        let tail_start = kept.last().map_or(self.tail.len(), |(offset, _)| offset);
        let omitted_chars = self.chars_after_head.saturating_sub(self.max_tail_chars as u64);
        Cut { head: self.head, omitted_chars, tail: self.tail.split_off(tail_start) }
    }
}

//! Bounds text as it arrives.

/// Keeps the first 40% and the last 60% of a number of characters.
pub(crate) struct HeadTail {
    head: String,
    head_room: usize,
    tail: String,
    tail_chars: usize,
    chars_after_head: u64,
}

impl HeadTail {
    pub(crate) fn new(max_chars: usize) -> Self {
        let head_room = max_chars / 5 * 2;
        Self {
            head: String::new(),
            head_room,
            tail: String::new(),
            tail_chars: max_chars - head_room,
            chars_after_head: 0,
        }
    }

    /// Whether pushing this would cut anything.
    pub(crate) fn overflows_with(&self, text: &str) -> bool {
        self.chars_after_head + text.chars().count() as u64 > (self.head_room + self.tail_chars) as u64
    }

    /// Everything so far, as long as nothing has been cut.
    pub(crate) fn parts(&self) -> [&str; 2] {
        [&self.head, &self.tail]
    }

    pub(crate) fn push(&mut self, text: &str) {
        let (head, rest) = text.split_at(text.char_indices().nth(self.head_room).map_or(text.len(), |(at, _)| at));
        self.head_room -= head.chars().count();
        self.head += head;
        self.chars_after_head += rest.chars().count() as u64;
        self.tail += rest;
        // Trimming by bytes needs no counting: a character has at most four.
        let needed = self.tail_chars.saturating_mul(4);
        if self.tail.len() / 3 > needed {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - needed));
        }
    }

    /// The head, the number of characters cut, and the tail.
    pub(crate) fn finish(mut self) -> (String, u64, String) {
        let start = self.tail.char_indices().rev().take(self.tail_chars).last().map_or(self.tail.len(), |(at, _)| at);
        (self.head, self.chars_after_head.saturating_sub(self.tail_chars as u64), self.tail.split_off(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_counts_characters_and_memory_stays_bounded() {
        let mut buffer = HeadTail::new(10);
        buffer.push("ab界");
        assert!(!buffer.overflows_with("1234567") && buffer.overflows_with("12345678"));
        (0..10_000).for_each(|_| buffer.push("😀"));
        buffer.push("xyz");
        assert!(buffer.tail.len() < 100);
        assert_eq!(buffer.finish(), ("ab界😀".into(), 9_996, "😀😀😀xyz".into()));
    }
}

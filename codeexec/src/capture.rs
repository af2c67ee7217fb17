//! Bounds a stream of bytes as it arrives.

/// Keeps the first 40% and the last 60% of a number of bytes.
pub(crate) struct Capture {
    head: Vec<u8>,
    tail: Vec<u8>,
    head_limit: usize,
    tail_limit: usize,
    total: u64,
}

/// What a [`Capture`] kept.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Captured {
    /// With a note where bytes were left out.
    pub(crate) text: String,
    pub(crate) total_bytes: u64,
    pub(crate) omitted_bytes: u64,
}

impl Capture {
    pub(crate) fn new(limit: usize) -> Self {
        let head_limit = limit / 5 * 2;
        Self { head: Vec::new(), tail: Vec::new(), head_limit, tail_limit: limit - head_limit, total: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(rest);
        if self.tail.len() > 4 * self.tail_limit {
            self.trim_tail();
        }
    }

    pub(crate) fn finish(mut self) -> Captured {
        self.trim_tail();
        let Self { head, tail, total, .. } = self;
        if total == (head.len() + tail.len()) as u64 {
            let text = String::from_utf8_lossy(&[head, tail].concat()).into_owned();
            return Captured { text, total_bytes: total, omitted_bytes: 0 };
        }
        // Neither cut may leave part of a character.
        let head = &head[..head.len() - head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())];
        let tail = &tail[tail.iter().take(3).take_while(|byte| **byte & 0xC0 == 0x80).count()..];
        let omitted_bytes = total - (head.len() + tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        let text = format!("{head}\n[... {omitted_bytes} bytes omitted ...]\n{tail}");
        Captured { text, total_bytes: total, omitted_bytes }
    }

    fn trim_tail(&mut self) {
        self.tail.drain(..self.tail.len().saturating_sub(self.tail_limit));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(text: &str, limit: usize, chunk: usize) -> Captured {
        let mut capture = Capture::new(limit);
        for bytes in text.as_bytes().chunks(chunk) {
            capture.push(bytes);
            assert!(capture.head.len() + capture.tail.len() <= 4 * limit);
        }
        capture.finish()
    }

    #[test]
    fn text_at_the_limit_is_whole() {
        assert_eq!(captured("界界界a", 10, 1), Captured { text: "界界界a".into(), total_bytes: 10, omitted_bytes: 0 });
    }

    #[test]
    fn a_cut_keeps_whole_characters_and_counts_the_rest() {
        let text = "a界é😀".repeat(100);
        for (limit, chunk) in (5..40).flat_map(|limit| [(limit, 1), (limit, 7), (limit, 5_000)]) {
            let kept = captured(&text, limit, chunk);
            let (head, tail) =
                kept.text.split_once(&format!("\n[... {} bytes omitted ...]\n", kept.omitted_bytes)).unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail), "{kept:?}");
            assert_eq!(head.len() + tail.len() + kept.omitted_bytes as usize, text.len());
            assert!((limit.saturating_sub(6)..=limit).contains(&(head.len() + tail.len())));
        }
    }
}

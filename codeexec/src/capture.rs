//! Keeps the start and the end of one of a script's streams, in bounded memory.

use std::sync::Arc;

use encoding_rs::{Decoder, UTF_8};
use toolyard_protocol::{HeadTail, MaskingStream, Secrets};

/// Decodes a stream as it arrives, masks the secrets in it, and only then cuts it, so that no part of one is left.
pub(crate) struct Capture {
    decoder: Decoder,
    masking: MaskingStream,
    kept: HeadTail,
    max_bytes: usize,
    total_bytes: u64,
}

/// What a [`Capture`] kept.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Captured {
    /// The stream's text, with a note where bytes were left out.
    pub(crate) text: String,
    pub(crate) total_bytes: u64,
    pub(crate) omitted_bytes: u64,
}

impl Capture {
    pub(crate) fn new(max_bytes: usize, secrets: Arc<Secrets>) -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            masking: MaskingStream::new(secrets),
            // No character is shorter than a byte, so this many characters hold all the bytes that can be kept.
            kept: HeadTail::new(max_bytes),
            max_bytes,
            total_bytes: 0,
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        let mut text = String::with_capacity(self.decoded_size(bytes));
        _ = self.decoder.decode_to_string(bytes, &mut text, false);
        self.kept.push(&self.masking.push(&text));
    }

    pub(crate) fn finish(mut self) -> Captured {
        let mut unfinished_character = String::with_capacity(self.decoded_size(&[]));
        _ = self.decoder.decode_to_string(&[], &mut unfinished_character, true);
        self.kept.push(&self.masking.push(&unfinished_character));
        self.kept.push(&self.masking.finish());

        let total_bytes = self.total_bytes;
        let cut = self.kept.finish().within_bytes(self.max_bytes);
        if cut.omitted_chars == 0 {
            return Captured { text: cut.head + &cut.tail, total_bytes, omitted_bytes: 0 };
        }
        // Masks and replacement characters can make the kept text longer than all the bytes that it stands for.
        let kept_bytes = (cut.head.len() + cut.tail.len()) as u64;
        let omitted_bytes = total_bytes.saturating_sub(kept_bytes).max(cut.omitted_chars.min(total_bytes));
        let text = format!("{}\n[... {omitted_bytes} bytes omitted ...]\n{}", cut.head, cut.tail);
        Captured { text, total_bytes, omitted_bytes }
    }

    /// The room that the decoder needs to take all these bytes in one step.
    fn decoded_size(&self, bytes: &[u8]) -> usize {
        self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "made-up-0123456789";

    fn captured(bytes: &[u8], limit: usize, chunk: usize) -> Captured {
        let mut secrets = Secrets::default();
        secrets.add("KEY", SECRET);
        let mut capture = Capture::new(limit, Arc::new(secrets));
        bytes.chunks(chunk).for_each(|bytes| capture.push(bytes));
        capture.finish()
    }

    #[test]
    fn text_at_the_limit_is_whole() {
        let whole = Captured { text: "界界界a".into(), total_bytes: 10, omitted_bytes: 0 };
        assert_eq!(captured("界界界a".as_bytes(), 10, 1), whole);
    }

    #[test]
    fn a_stream_may_end_inside_a_character() {
        let replaced = Captured { text: "a\u{fffd}".into(), total_bytes: 3, omitted_bytes: 0 };
        assert_eq!(captured(b"a\xe7\x95", 10, 1), replaced);
    }

    #[test]
    fn a_cut_keeps_whole_characters_and_counts_the_rest() {
        let text = "a界é😀".repeat(100);
        for (limit, chunk) in (5..40).flat_map(|limit| [(limit, 1), (limit, 7), (limit, 5_000)]) {
            let kept = captured(text.as_bytes(), limit, chunk);
            let note = format!("\n[... {} bytes omitted ...]\n", kept.omitted_bytes);
            let (head, tail) = kept.text.split_once(&note).unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail), "{kept:?}");
            assert_eq!(head.len() + tail.len() + kept.omitted_bytes as usize, text.len());
            assert!((limit.saturating_sub(6)..=limit).contains(&(head.len() + tail.len())));
        }
    }

    #[test]
    fn no_cut_leaves_a_part_of_a_secret() {
        for padding in 0..70 {
            let edge = ".".repeat(padding);
            let text = format!("{edge}{SECRET}{}{SECRET}{edge}", ".".repeat(200));
            let kept = captured(text.as_bytes(), 100, 7).text;
            assert!(!kept.contains("made") && !kept.contains("6789"), "{kept}");
        }
    }
}

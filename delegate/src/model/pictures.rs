//! Which attachments a model is shown. A provider rejects the whole request over one picture that it cannot read, and
//! every later one too, since the history keeps it.

use base64::prelude::{BASE64_STANDARD, Engine};
use toolyard_protocol::Attachment;

use crate::text::one_line;

/// Claude's limits on one picture.
const CLAUDE_MAX_SIDE: usize = 8_000;
const CLAUDE_MAX_ENCODED_BYTES: usize = 5 << 20;

/// Which pictures a model takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Vision {
    None,
    WithinClaudesLimits,
    /// Nothing is known, so each picture is tried.
    Any,
}

/// One part of a message's content.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Text(String),
    Picture { media_type: &'static str, base64: String },
}

impl Part {
    /// Joins parts into one text, unless there is a picture among them.
    pub(super) fn join_if_all_text(parts: &[Self]) -> Option<String> {
        let mut texts = Vec::new();
        for part in parts {
            let Self::Text(text) = part else { return None };
            texts.push(text.as_str());
        }
        Some(texts.join("\n"))
    }
}

impl Vision {
    /// What the model gets for an attachment: the picture, or a note that says why it is left out.
    pub(super) fn show(self, attachment: &Attachment) -> Part {
        let Attachment::Image { media_type: label, data } = attachment else {
            return Part::Text("[An attachment is not shown: it is no image.]".into());
        };
        let note = |reason: &str| {
            Part::Text(format!("[An image ({}, {} bytes) is not shown: {reason}.]", one_line(label, 60), data.len()))
        };
        let Some(media_type) = media_type(data) else {
            return note("its content is not PNG, JPEG, GIF or WebP");
        };
        if self == Self::None {
            return note("this model reads only text");
        }
        if self == Self::WithinClaudesLimits {
            if let Ok(size) = imagesize::blob_size(data)
                && size.width.max(size.height) > CLAUDE_MAX_SIDE
            {
                let (width, height) = (size.width, size.height);
                return note(&format!(
                    "it has {width} by {height} pixels; crop or scale it to {CLAUDE_MAX_SIDE} a side"
                ));
            }
            if encoded_bytes(attachment) > CLAUDE_MAX_ENCODED_BYTES {
                return note("it is too large; scale it down, or save it as JPEG");
            }
        }
        Part::Picture { media_type, base64: BASE64_STANDARD.encode(data) }
    }
}

/// The bytes that an attachment adds to a request.
pub(crate) fn encoded_bytes(attachment: &Attachment) -> usize {
    match attachment {
        Attachment::Image { data, .. } => data.len().div_ceil(3) * 4,
        _ => 0,
    }
}

/// Recognises a picture by its content, since providers also reject a label that disagrees with the content.
fn media_type(data: &[u8]) -> Option<&'static str> {
    match data {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', _, ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, _, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', _, ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', _, ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gif(width: u16, bytes: usize) -> Attachment {
        let mut data = [&b"GIF89a"[..], &width.to_le_bytes(), &[1, 0]].concat();
        data.resize(bytes, 0);
        Attachment::Image { media_type: "image/gif".into(), data }
    }

    #[test]
    fn claudes_limits_hold_exactly_and_only_for_claude() {
        let is_shown = |vision: Vision, picture| matches!(vision.show(&picture), Part::Picture { .. });
        let most_bytes = CLAUDE_MAX_ENCODED_BYTES / 4 * 3;
        assert!(is_shown(Vision::WithinClaudesLimits, gif(8_000, most_bytes)));
        assert!(!is_shown(Vision::WithinClaudesLimits, gif(8_001, 20)));
        assert!(!is_shown(Vision::WithinClaudesLimits, gif(1, most_bytes + 1)));
        assert!(is_shown(Vision::Any, gif(8_001, 20)));
        assert!(!is_shown(Vision::None, gif(1, 20)));
    }
}

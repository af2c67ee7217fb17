//! Which attachments a model is shown. A provider rejects the whole request over one picture that it cannot read, and
//! every later one too, since the history keeps it.

use base64::prelude::{BASE64_STANDARD, Engine};
use toolyard_protocol::Attachment;

use crate::text::one_line;

pub(super) enum Shown {
    Picture {
        media_type: &'static str,
        base64: String,
    },
    /// Says what was left out.
    Note(String),
}

pub(super) fn shown(attachment: &Attachment) -> Shown {
    let Attachment::Image { media_type: label, data } = attachment else {
        return Shown::Note("[An attachment is not shown: it is no image.]".into());
    };
    match media_type(data) {
        Some(media_type) => Shown::Picture { media_type, base64: BASE64_STANDARD.encode(data) },
        None => Shown::Note(format!(
            "[An image ({}, {} bytes) is not shown: its content is not PNG, JPEG, GIF or WebP.]",
            one_line(label, 60),
            data.len()
        )),
    }
}

/// By content, since a label that disagrees with it is rejected too.
fn media_type(data: &[u8]) -> Option<&'static str> {
    match data {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', _, ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, _, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', _, ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', _, ..] => Some("image/webp"),
        _ => None,
    }
}

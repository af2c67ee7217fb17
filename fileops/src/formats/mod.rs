//! What the bytes of a file mean: text encodings, documents, images and syntax.

mod charset;
pub(crate) mod documents;
pub(crate) mod lint;
pub(crate) mod text;

/// The part of a path after its last dot, in lower case.
pub(crate) fn extension(path: &str) -> String {
    std::path::Path::new(path).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The media type of an image that models can be shown.
pub(crate) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

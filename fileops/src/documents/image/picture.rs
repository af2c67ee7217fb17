//! An image that is ready to attach, and the formats that providers accept.

/// Providers accept 5 MB for an image in base64, which takes four bytes for every three.
pub(super) const MAX_BYTES: usize = 3_750_000;

/// An image that is ready to attach.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Picture {
    pub(crate) media_type: &'static str,
    pub(crate) data: Vec<u8>,
    /// A sentence that says how the picture differs from the file.
    pub(crate) note: Option<String>,
}

/// The media type of an image that models can be shown, judged by its first bytes.
pub(crate) fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // Text can start with these letters too, but has no NUL.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

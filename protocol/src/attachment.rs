//! Content that travels beside a result's JSON.

/// Content that is not text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attachment {
    /// An encoded picture.
    Image {
        /// The picture's format, such as `image/png`.
        media_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
}

impl Attachment {
    /// The bytes that count against a result's budget.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Image { data, .. } => data.len(),
        }
    }
}

//! What every reader returns.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// The most that a document may unpack to, and the most text that it may give.
pub(super) const MAX_UNPACKED_BYTES: usize = 64 << 20;

/// The text of a document.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Document {
    /// The text, in lines. A line such as `# Page 2` starts each page, sheet or cell.
    pub text: String,
    /// A sentence for each part of the document that the text leaves out.
    pub notes: Vec<String>,
}

/// Why a document or an image cannot be read. The message is a clause, to follow "X cannot be read: ".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum DocumentError {
    /// The file breaks the rules of its format. The text says how.
    #[error("it is damaged ({0})")]
    Damaged(String),
    /// The file is encrypted.
    #[error("it is protected by a password, so ask for a copy without one")]
    Password,
    /// The PDF is sound, but none of its pages holds text.
    #[error("the PDF has no text on any page ({pages} in all), so it may be a scan that needs OCR")]
    NoText {
        /// How many pages the PDF has.
        pages: usize,
    },
    /// Reading the file would pass a cap on size, memory or time. The text names the cap.
    #[error("{0}")]
    TooLarge(String),
    /// This build has no reader for the file. The text says what is missing.
    #[error("{0}")]
    Unsupported(String),
    /// The process that reads documents failed for a reason of its own, so a later attempt may succeed.
    #[error("the process that reads documents failed ({0})")]
    Unavailable(String),
}

impl DocumentError {
    pub(super) fn damaged(cause: impl Display) -> Self {
        // A parser's message can quote any amount of the file.
        const MAX_CAUSE_CHARS: usize = 200;
        Self::Damaged(cause.to_string().chars().take(MAX_CAUSE_CHARS).collect())
    }
}

/// Refuses a document once what it unpacks to, or its text, has grown to `bytes`.
pub(super) fn check_size(bytes: usize) -> Result<(), DocumentError> {
    if bytes > MAX_UNPACKED_BYTES {
        return Err(DocumentError::TooLarge(format!("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20)));
    }
    Ok(())
}

/// Whether a file that starts with these bytes is a PDF.
#[cfg(feature = "tools")]
pub(crate) fn is_pdf(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    matches!(bytes.trim_ascii_start().strip_prefix(b"%PDF-"), Some([b'1' | b'2', b'.', ..]))
}

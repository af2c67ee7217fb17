//! Tells the kinds of document apart, and sends each to its reader.

use std::path::Path;

use toolyard_protocol::Secrets;

use super::document::{Document, DocumentError, is_pdf};
#[cfg(feature = "documents")]
use super::pdf::read_pdf;
use super::{notebook, office, worker};

/// PDF viewers look this far into a file for its header.
const PDF_HEADER_WINDOW: usize = 1_024;

/// A kind of document whose text can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Notebook,
    Pdf,
    Word,
    Workbook,
}

impl Format {
    /// The kind of the file, judged by its name and its first bytes, or `None` if it is no document.
    pub(crate) fn of(path: &str, bytes: &[u8]) -> Option<Self> {
        if is_pdf(bytes) {
            return Some(Self::Pdf);
        }
        let extension = Path::new(path).extension()?.to_str()?.to_ascii_lowercase();
        let start = &bytes[..bytes.len().min(PDF_HEADER_WINDOW)];
        match extension.as_str() {
            "ipynb" => Some(Self::Notebook),
            "docx" | "docm" | "dotx" | "dotm" => Some(Self::Word),
            "xlsx" | "xlsm" | "xltx" | "xltm" => Some(Self::Workbook),
            // A failed download leaves a web page under this name, and its text explains more than an error would.
            "pdf" if memchr::memmem::find(start, b"%PDF-").is_some() || bytes.contains(&0) => Some(Self::Pdf),
            _ => None,
        }
    }

    /// Whether a file that could not be read as this kind may still be worth showing as text. That holds for a broken
    /// notebook, and for a table that is only named like a workbook.
    pub(crate) fn may_be_plain_text(self, bytes: &[u8]) -> bool {
        match self {
            Self::Notebook => true,
            Self::Pdf => false,
            Self::Word | Self::Workbook => !office::is_package(bytes),
        }
    }
}

/// Reads the text of a document. It blocks until the child process that parses the bytes has answered.
///
/// `secrets` are masked in a notebook's outputs, before those are cut. Masking the rest is left to the caller.
pub(crate) fn read(format: Format, bytes: &[u8], secrets: &Secrets) -> Result<Document, DocumentError> {
    match format {
        Format::Notebook => worker::run(|| notebook::read(bytes, secrets)),
        Format::Pdf => read_pdf(bytes),
        Format::Word => worker::run(|| office::read_word(bytes)),
        Format::Workbook => worker::run(|| office::read_workbook(bytes)),
    }
}

#[cfg(not(feature = "documents"))]
fn read_pdf(_bytes: &[u8]) -> Result<Document, DocumentError> {
    Err(DocumentError::Unsupported("it is a PDF, and toolyard was built without the feature `documents`".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_never_was_a_binary_document_falls_back_to_text() {
        assert!(Format::Workbook.may_be_plain_text(b"name,amount\n"));
        assert!(!Format::Word.may_be_plain_text(b"PK\x03\x04 and then hardly any NUL"));
        assert_eq!(Format::of("a.pdf", b"<html>Not found"), None);
        assert_eq!(Format::of("a.pdf", b"the middle of a\0PDF"), Some(Format::Pdf));
    }
}

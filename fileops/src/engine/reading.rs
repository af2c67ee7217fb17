//! What a read asks for, and what it returns.

use super::notice::Notice;

/// Which lines of a file to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lines {
    pub(super) first: usize,
    pub(super) count: usize,
}

impl Lines {
    /// Every line. Of a file over 16 MiB, it means the lines in about the first 16 MiB.
    pub const ALL: Self = Self::new(1, usize::MAX);

    /// Names at most `count` lines, starting with the line `first`. Lines are counted from 1.
    pub const fn new(first: usize, count: usize) -> Self {
        Self { first: if first == 0 { 1 } else { first }, count }
    }
}

/// What was found at a path.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reading {
    /// The absolute path, with every link followed.
    pub path: String,
    /// The size of the whole file in bytes. It is 0 for a directory.
    pub size: u64,
    /// What the path holds.
    pub content: Content,
    /// What was unusual on the way.
    pub notices: Vec<Notice>,
}

/// What a path holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Content {
    /// Lines of a text file, or of the text of a document.
    Text(Text),
    /// An image, in a form and a size that models accept.
    Image(Image),
    /// The names in a directory.
    Directory(Listing),
}

/// Some or all of the lines of a text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Text {
    /// The lines, each with its ending. A BOM is left out, and a file's lone CRs are turned into LFs.
    pub text: String,
    /// How many lines the whole text has.
    pub total_lines: usize,
    /// Whether `text` is all that the file holds.
    pub is_whole_file: bool,
    /// The name of the file's encoding, unless it is UTF-8.
    pub encoding: Option<String>,
    /// Whether the file names no encoding, so that `encoding` was guessed from its bytes.
    pub encoding_is_guessed: bool,
    /// Whether the text was extracted from a document, such as a notebook or a PDF.
    pub is_extracted: bool,
    /// Sentences about what an extracted text leaves out.
    pub notes: Vec<String>,
}

/// An image that has been checked, and scaled down if it was too large for a model.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// The media type of `data`, such as `image/png`.
    pub media_type: String,
    /// The encoded image.
    pub data: Vec<u8>,
    /// A sentence that says how the image differs from the file, if it does.
    pub note: Option<String>,
}

/// The names in a directory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The first 20,000 names in the order of their bytes, hidden ones included. That of a folder ends in a slash.
    pub names: Vec<String>,
    /// How many names the directory has.
    pub total: usize,
}

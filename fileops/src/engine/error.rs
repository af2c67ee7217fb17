//! Why a read or an edit failed.

use std::error::Error;
use std::fmt;

use super::notice::Notice;
use crate::fuzzy::Excerpt;
use crate::remote::snapshot::{PathKind, Snapshot};

/// What went wrong, for a program to match on. Only after [`Interrupted`](Self::Interrupted) can a file have changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileErrorKind {
    /// The path is empty or too long, holds a NUL, leads in a circle, or lies below a file.
    InvalidPath,
    /// No file has the path.
    NotFound,
    /// No file has the path as it was typed, and several have one that looks the same.
    AmbiguousPath,
    /// A patch adds or moves a file to a name that is taken.
    AlreadyExists,
    /// The path of an edit names a directory.
    IsDirectory,
    /// The path names a pipe, socket or device.
    SpecialFile,
    /// The system does not let this user read or write the file.
    PermissionDenied,
    /// The path is one that toolyard refuses to read or write, such as a store of credentials.
    Protected,
    /// The file or the edit is over a limit.
    TooLarge,
    /// The file is not text.
    Binary,
    /// The file is a document whose text cannot be extracted.
    UnreadableDocument,
    /// The file is an image that cannot be shown.
    UnreadableImage,
    /// The text cannot be stored faithfully in the file's encoding.
    Encoding,
    /// The file has changed since the agent read it.
    Stale,
    /// The old text is not in the file, or not in a way that allows the edit. [`FileError::excerpts`] may help.
    NoMatch,
    /// The old text is in several places, or in another place than the one named. [`FileError::excerpts`] has them.
    AmbiguousMatch,
    /// The patch cannot be parsed, contradicts itself or changes nothing, or the new content would do harm.
    InvalidEdit,
    /// Another process holds the lock or keeps changing the file, or a crashed edit is in the way.
    Busy,
    /// The write failed, and nothing was changed.
    WriteFailed,
    /// The write was cut short, and it is not known what the files hold.
    Interrupted,
    /// The caller cancelled the work before anything was changed.
    Cancelled,
    /// Fetching the files took too long.
    TimedOut,
    /// The environment could not do the work. The error's source says why, if the environment said.
    Environment,
}

/// A read or an edit that failed. Its `Display` is one or two sentences that name the file and the cause.
#[derive(Debug)]
pub struct FileError(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: FileErrorKind,
    message: String,
    path: Option<String>,
    file_size: Option<u64>,
    hunk: Option<usize>,
    excerpts: Vec<Excerpt>,
    similar_paths: Vec<String>,
    others: Vec<FileError>,
    notices: Vec<Notice>,
    source: Option<Box<dyn Error + Send + Sync>>,
}

impl FileError {
    /// Returns what went wrong.
    pub fn kind(&self) -> FileErrorKind {
        self.0.kind
    }

    /// Returns the absolute path of the file that the error is about, if it is about one.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// Returns the number, from 1 within its file, of the hunk that did not fit.
    pub fn hunk(&self) -> Option<usize> {
        self.0.hunk
    }

    /// Returns the places that matched, or else the closest lines. A file that may hold secrets is never quoted.
    pub fn excerpts(&self) -> &[Excerpt] {
        &self.0.excerpts
    }

    /// Returns existing paths that the caller may have meant.
    pub fn similar_paths(&self) -> &[String] {
        &self.0.similar_paths
    }

    /// Returns the later faults of the same patch, so that one retry can mend them all.
    pub fn others(&self) -> &[FileError] {
        &self.0.others
    }

    /// Returns what else happened on the way, such as the repair of an earlier edit.
    pub fn notices(&self) -> &[Notice] {
        &self.0.notices
    }

    pub(crate) fn file_size(&self) -> Option<u64> {
        self.0.file_size
    }

    pub(super) fn new(kind: FileErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            path: None,
            file_size: None,
            hunk: None,
            excerpts: Vec::new(),
            similar_paths: Vec::new(),
            others: Vec::new(),
            notices: Vec::new(),
            source: None,
        }))
    }

    /// Makes an error whose message is the file's path and then `predicate`.
    pub(super) fn about(kind: FileErrorKind, file: &Snapshot, predicate: impl fmt::Display) -> Self {
        let mut error = Self::new(kind, format!("{} {predicate}.", file.path)).with_path(&file.path);
        error.0.file_size = Some(file.size);
        error
    }

    pub(super) fn not_found(file: &Snapshot) -> Self {
        Self::new(FileErrorKind::NotFound, format!("File not found: {}", file.path)).with_path(&file.path)
    }

    pub(super) fn cancelled() -> Self {
        Self::new(FileErrorKind::Cancelled, "The call was cancelled, and nothing was changed.")
    }

    /// Returns why a path is neither a file nor a place for one, if that is so.
    pub(super) fn obstacle(file: &Snapshot) -> Option<Self> {
        let (kind, predicate) = match file.kind {
            PathKind::File | PathKind::Missing => return None,
            PathKind::Directory => (FileErrorKind::IsDirectory, "is a directory"),
            PathKind::Special => (FileErrorKind::SpecialFile, "is a pipe, socket or device, not a regular file"),
            PathKind::Unreadable => (FileErrorKind::PermissionDenied, "cannot be read: permission denied"),
            PathKind::Blocked => {
                (FileErrorKind::InvalidPath, "cannot exist, because one of its parents is not a directory")
            }
            PathKind::Loop => (FileErrorKind::InvalidPath, "is a symbolic link that leads in a circle"),
        };
        Some(Self::about(kind, file, predicate))
    }

    pub(super) fn with_path(mut self, path: &str) -> Self {
        self.0.path = Some(path.to_owned());
        self
    }

    pub(super) fn with_hunk(mut self, hunk: usize) -> Self {
        self.0.hunk = Some(hunk);
        self
    }

    pub(super) fn with_excerpts(mut self, excerpts: Vec<Excerpt>) -> Self {
        self.0.excerpts = excerpts;
        self
    }

    pub(super) fn with_similar_paths(mut self, paths: Vec<String>) -> Self {
        self.0.similar_paths = paths;
        self
    }

    pub(super) fn with_notices(mut self, notices: Vec<Notice>) -> Self {
        self.0.notices = notices;
        self
    }

    pub(super) fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Adds a later fault, and those that it carries, to [`others`](Self::others).
    pub(super) fn and(mut self, mut later: Self) -> Self {
        let still_later = std::mem::take(&mut later.0.others);
        self.0.others.push(later);
        self.0.others.extend(still_later);
        self
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl Error for FileError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let source = self.0.source.as_deref()?;
        Some(source)
    }
}

impl From<toolyard_environments::Error> for FileError {
    fn from(cause: toolyard_environments::Error) -> Self {
        let is_too_large = matches!(cause, toolyard_environments::Error::OutputTooLarge(_));
        let kind = if is_too_large { FileErrorKind::TooLarge } else { FileErrorKind::Environment };
        Self::new(kind, cause.to_string()).with_source(cause)
    }
}

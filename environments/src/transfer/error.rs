//! Why a path could not be read, written or entered.

use std::io;
use std::path::Path;

use crate::Error;

/// How much of what the far end said is quoted.
const MAX_REASON_CHARS: usize = 500;

/// What is wrong with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFault {
    /// The path, or a folder on the way to it, does not exist.
    NotFound,
    /// The user may not do this, or the file system is read-only.
    PermissionDenied,
    /// A file was wanted, and the path is a folder.
    IsDirectory,
    /// A folder was wanted, and the path or a part of it is something else.
    NotDirectory,
    /// The disk or the quota is full.
    NoSpace,
    /// There are more bytes than the caller would take.
    TooLarge,
    /// An archive is cut short or malformed, or has an entry that would land outside its folder.
    BadArchive,
    /// Something else, which the reason tells.
    Other,
}

/// How the system's messages end in the C locale, and what each means.
const PHRASES: [(&str, FileFault); 9] = [
    ("No such file or directory", FileFault::NotFound),
    ("Permission denied", FileFault::PermissionDenied),
    ("Operation not permitted", FileFault::PermissionDenied),
    ("Read-only file system", FileFault::PermissionDenied),
    ("Is a directory", FileFault::IsDirectory),
    ("Not a directory", FileFault::NotDirectory),
    ("No space left on device", FileFault::NoSpace),
    ("quota exceeded", FileFault::NoSpace),
    ("The archive is malformed", FileFault::BadArchive),
];

/// Why a transfer failed, or why an exact command was not run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// Something is wrong with a path, in the sandbox or on this machine.
    #[error("{path}: {reason}")]
    Path {
        /// What is wrong.
        fault: FileFault,
        /// The path that it is wrong with.
        path: String,
        /// The fault in words.
        reason: String,
    },
    /// The request is wrong, or the sandbox could not be used.
    #[error(transparent)]
    Sandbox(#[from] Error),
    /// The caller's token was cancelled, or the workspace was closed.
    #[error("The call was cancelled, and nothing was changed.")]
    Cancelled,
}

impl FileError {
    /// What is wrong with the path, if that is the cause.
    pub fn fault(&self) -> Option<FileFault> {
        match self {
            Self::Path { fault, .. } => Some(*fault),
            Self::Sandbox(_) | Self::Cancelled => None,
        }
    }

    pub(crate) fn at(path: impl AsRef<Path>, fault: FileFault, reason: impl Into<String>) -> Self {
        Self::Path { fault, path: path.as_ref().display().to_string(), reason: reason.into() }
    }

    /// Reads the cause from what a script at the far end wrote to stderr. The first line that names one counts.
    pub(crate) fn from_stderr(path: &str, stderr: &[u8]) -> Self {
        let text = String::from_utf8_lossy(stderr);
        let fault_in = |line: &str| PHRASES.into_iter().find(|(phrase, _)| line.ends_with(phrase));
        let Some((line, (phrase, fault))) = text.lines().find_map(|line| Some((line, fault_in(line)?))) else {
            return Self::at(path, FileFault::Other, printable(text.trim()));
        };
        // A line about another path, such as a file inside the folder, says more than the phrase does.
        let is_about_path = text.contains(&format!("{path}: {phrase}"));
        Self::at(path, fault, if is_about_path { phrase.to_owned() } else { printable(line) })
    }

    /// Names the fault of a path on this machine.
    pub(crate) fn from_io(path: impl AsRef<Path>, cause: &io::Error) -> Self {
        let fault = match cause.kind() {
            io::ErrorKind::NotFound => FileFault::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => FileFault::PermissionDenied,
            io::ErrorKind::IsADirectory => FileFault::IsDirectory,
            io::ErrorKind::NotADirectory => FileFault::NotDirectory,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FileFault::NoSpace,
            _ => FileFault::Other,
        };
        Self::at(printable(&path.as_ref().to_string_lossy()), fault, cause.to_string())
    }
}

/// Says which path an I/O error is about.
pub(super) trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, FileError> {
        self.map_err(|cause| FileError::from_io(path, &cause))
    }
}

/// Shortens text from a sandbox, and takes out what could command the terminal that shows it.
pub(super) fn printable(text: &str) -> String {
    let harmless = |character: char| if character.is_control() { ' ' } else { character };
    text.chars().take(MAX_REASON_CHARS).map(harmless).collect()
}

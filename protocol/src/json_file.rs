//! State that is stored as a JSON file with a version.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::file_lock::{FileLock, make_private_folder_for};

/// Some editors on Windows put this before the text.
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A JSON object on disk, with a field `version`, that several processes may read and replace.
///
/// A reader sees the old contents or the new, never a mixture, even after a crash. To change the contents, hold the
/// [`lock`](Self::lock) from the read to the write. Every method blocks its thread.
#[derive(Debug, Clone)]
pub struct JsonFile {
    path: PathBuf,
    version: u64,
}

/// Why a [`JsonFile`] could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonFileError {
    /// The system refused the read.
    #[error(transparent)]
    Io(io::Error),
    /// The file is not JSON, or does not have the expected fields.
    #[error("it is damaged: {0}")]
    Damaged(#[source] serde_json::Error),
    /// A later release wrote the file. It must not be overwritten.
    #[error("it has version {found}, and this toolyard knows {known}; upgrade toolyard")]
    Newer {
        /// The version in the file.
        found: u64,
        /// The newest version that this release reads.
        known: u64,
    },
}

impl From<JsonFileError> for io::Error {
    fn from(error: JsonFileError) -> Self {
        match error {
            JsonFileError::Io(cause) => cause,
            JsonFileError::Damaged(_) => Self::new(io::ErrorKind::InvalidData, error),
            JsonFileError::Newer { .. } => Self::other(error),
        }
    }
}

impl JsonFile {
    /// Names a file, and the version of its format that this release writes.
    pub fn new(path: impl Into<PathBuf>, version: u64) -> Self {
        Self { path: path.into(), version }
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the file, or returns `None` if it does not exist. An older version is left to `T` to understand.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, JsonFileError> {
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(JsonFileError::Io(cause)),
        };
        let json = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        let contents: Value = serde_json::from_slice(json).map_err(JsonFileError::Damaged)?;
        if let Some(found) = contents["version"].as_u64()
            && found > self.version
        {
            return Err(JsonFileError::Newer { found, known: self.version });
        }
        serde_json::from_value(contents).map(Some).map_err(JsonFileError::Damaged)
    }

    /// Replaces the file in one step, with a file that only the user can read. Its folder is made if it is missing.
    /// If `contents` has no field `version`, one is put first.
    pub fn write(&self, contents: &impl Serialize) -> io::Result<()> {
        let Value::Object(mut fields) = serde_json::to_value(contents)? else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a stored file must hold a JSON object"));
        };
        if !fields.contains_key("version") {
            fields.shift_insert(0, "version".into(), self.version.into());
        }
        let mut text = serde_json::to_vec_pretty(&fields)?;
        text.push(b'\n');

        let mut draft = tempfile::NamedTempFile::new_in(make_private_folder_for(&self.path)?)?;
        draft.write_all(&text)?;
        // Without the sync, a power cut could leave the name pointing at a file whose bytes were never written.
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }

    /// Removes the file. It is no error if there is none.
    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Excludes other writers, waiting up to `patience` for them. The lock is on a neighbour with the extension
    /// `lock`, since the file itself is replaced by each write.
    pub fn lock(&self, patience: Duration) -> io::Result<FileLock> {
        FileLock::acquire(self.path.with_extension("lock"), patience)
    }
}

//! What both directions share: the limits on waiting, the reports of progress, and the summary.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::error::FileError;
use crate::{Error, ErrorKind};

/// What `download.sh` and `upload.sh` exit with if a folder is to be moved and there is no `tar`.
pub(super) const NO_TAR: i32 = 3;

/// What a path in a transfer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder, which travels as an uncompressed tar of its content.
    Folder,
}

/// A transfer that has succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transferred {
    /// The absolute path in the sandbox.
    pub path: String,
    /// What was moved.
    pub kind: Kind,
    /// The size of the file, or of the folder as an archive.
    pub bytes: u64,
}

/// Hears how many bytes have been moved, and how many there are in all if that is known.
pub(super) type ProgressListener = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// When a transfer gives up, and who hears how far it has come.
#[derive(Clone)]
pub(super) struct Pace {
    pub(super) cancellation: CancellationToken,
    /// How long one step may take.
    pub(super) patience: Duration,
    pub(super) progress: ProgressListener,
}

impl Pace {
    /// Waits for one step, unless the transfer is cancelled or stalls.
    pub(super) async fn step<T>(&self, step: impl Future<Output = T>) -> Result<T, FileError> {
        match self.cancellation.run_until_cancelled(timeout(self.patience, step)).await {
            Some(Ok(outcome)) => Ok(outcome),
            Some(Err(_)) => Err(self.stalled()),
            None => Err(FileError::Cancelled),
        }
    }

    pub(super) fn stalled(&self) -> FileError {
        let seconds = self.patience.as_secs();
        let message = format!("The transfer was given up, since nothing moved for {seconds} s (terminal.timeout).");
        Error::new(ErrorKind::Stalled, message).into()
    }
}

pub(super) fn no_tar() -> FileError {
    let message = "The sandbox has no `tar`, which moving a folder takes. Add it to the image, or move single files.";
    Error::new(ErrorKind::Unsupported, message).into()
}

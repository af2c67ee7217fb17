//! Locks that exclude other processes.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// An exclusive lock on a file, against every other holder in this process or another. Dropping it releases it, and so
/// does the end of the process. The file and its folder are made if they are missing, for the user alone.
#[derive(Debug)]
pub struct FileLock {
    file: File,
}

impl FileLock {
    /// Takes the lock, or returns `None` at once if somebody holds it.
    pub fn try_acquire(path: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let path = path.as_ref();
        make_private_folder_for(path)?;
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// Takes the lock, blocking the thread for up to `patience`. After that it fails with [`io::ErrorKind::TimedOut`].
    pub fn acquire(path: impl AsRef<Path>, patience: Duration) -> io::Result<Self> {
        let path = path.as_ref();
        let started = Instant::now();
        loop {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            if started.elapsed() >= patience {
                let message = format!("another process holds the lock {}", path.display());
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
}

impl Drop for FileLock {
    /// Closing the file is not enough: a child that another thread is starting shares it until its `exec`.
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}

/// Makes the folder that holds `path`, and returns it.
pub(crate) fn make_private_folder_for(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    Ok(folder)
}

//! Private files, and a lock on them that is held for only a few system calls.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

/// A holder that takes longer than this has been suspended, and must not stop the calls of every other process.
const PATIENCE: Duration = Duration::from_secs(2);
/// This is far shorter than the interval of [`toolyard_protocol::FileLock`], since every call takes these locks.
const RETRY_INTERVAL: Duration = Duration::from_micros(100);

/// Opens a file that only the user can read. The file and its folder are made if they are missing.
pub(super) fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.create(true).mode(0o600);
    match (options.open(path), path.parent()) {
        (Err(cause), Some(folder)) if cause.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            options.open(path)
        }
        (opened, _) => opened,
    }
}

/// Opens a file and does some work while other processes are kept out. If the lock cannot be had, the work is done
/// all the same: a rare clash does less harm than a call that hangs or goes unrecorded.
pub(super) fn while_locked<T>(path: &Path, work: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
    let file = open_private(path, File::options().read(true).write(true))?;
    let started = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && started.elapsed() < PATIENCE {
        std::thread::sleep(RETRY_INTERVAL);
    }
    let outcome = work(&file);
    // Closing the file is not enough, since a child that another thread is starting shares it until its `exec`.
    file.unlock().ok();
    outcome
}

//! The files of the record.
//!
//! Lines are appended to `calls.jsonl`. When that has reached half the cap it replaces `calls.old.jsonl`. Each writing
//! process holds a lock on a file of its own in `writers/`, which the kernel releases however the process ends. That
//! tells a call that is still running from one that a crash cut short.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toolyard_protocol::FileLock;

use super::lock::{open_private, while_locked};

/// The cap on both files together.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub(super) struct Folder {
    path: PathBuf,
    pub(super) max_bytes: u64,
}

impl Folder {
    pub(super) fn in_home(home: &Path) -> Self {
        Self { path: home.join("record"), max_bytes: MAX_BYTES }
    }

    pub(super) fn current(&self) -> PathBuf {
        self.path.join("calls.jsonl")
    }

    pub(super) fn previous(&self) -> PathBuf {
        self.path.join("calls.old.jsonl")
    }

    /// Appends bytes, and first makes room for them if the current file is full.
    pub(super) fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let open_current = || open_private(&self.current(), File::options().append(true));
        self.exclusively(|| {
            let mut file = open_current()?;
            if file.metadata()?.len() + bytes.len() as u64 > self.max_bytes / 2 {
                fs::rename(self.current(), self.previous())?;
                file = open_current()?;
            }
            file.write_all(bytes)
        })
    }

    /// Marks a writer as alive for as long as the returned lock is held, and removes the marks of dead writers.
    pub(super) fn register(&self, writer: &str) -> io::Result<Option<FileLock>> {
        self.exclusively(|| {
            let sign_of_life = FileLock::try_acquire(self.mark_of(writer))?;
            for entry in fs::read_dir(self.path.join("writers"))?.flatten() {
                if !is_locked(&entry.path()) {
                    fs::remove_file(entry.path()).ok();
                }
            }
            Ok(sign_of_life)
        })
    }

    pub(super) fn is_alive(&self, writer: &str) -> bool {
        is_locked(&self.mark_of(writer))
    }

    pub(super) fn mark_of(&self, writer: &str) -> PathBuf {
        self.path.join("writers").join(writer.replace(['/', '.'], "_"))
    }

    fn exclusively<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        while_locked(&self.path.join("lock"), |_| work())
    }
}

/// Whether a writer holds the lock on a file. The probe takes a shared lock, so that no other probe takes it for one.
fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

//! Sharing one sandbox between processes.
//!
//! A sandbox has a folder with two lock files. Whoever creates, stops or replaces the sandbox has `gate` to
//! itself, and whoever uses the sandbox has a shared lock on `holders`. The system releases the locks of a
//! process that dies, so a crash leaves no holder behind.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};

use crate::Error;

/// How long to wait for a gate. The process ahead may be downloading an image.
const GATE_DEADLINE: Duration = Duration::from_secs(30 * 60);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(1))
    .with_max_delay(Duration::from_millis(50))
    .without_max_times();

/// The sole right, among all processes, to create, stop or replace a sandbox. Dropping it gives that up.
#[derive(Debug)]
pub struct Gate {
    folder: PathBuf,
    _lock: Locked,
}

/// A claim that a sandbox is in use. It ends when it is dropped, or when its process dies.
#[derive(Debug)]
pub struct Hold {
    folder: PathBuf,
    lock: Locked,
}

/// A locked file. It is unlocked before it is closed, since a child that is being started has a copy of the
/// descriptor for a moment.
#[derive(Debug)]
struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Gate {
    /// Waits for the gate of the sandbox whose locks are in this folder, for up to 30 minutes.
    pub async fn enter(folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = folder.as_ref();
        let deadline = Instant::now() + GATE_DEADLINE;
        // This polls, because a thread that is blocked on a lock could not be cancelled.
        for pause in PAUSES.build() {
            if let Some(gate) = Self::try_enter(folder)? {
                return Ok(gate);
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(pause).await;
        }
        let reason = format!("another toolyard process has kept {} locked for 30 minutes", folder.display());
        Err(io::Error::new(io::ErrorKind::TimedOut, reason))
    }

    /// Takes the gate of a sandbox that nobody holds or is starting, and returns `None` for any other.
    pub fn of_unused(folder: &Path) -> io::Result<Option<Self>> {
        match Self::try_enter(folder)? {
            Some(gate) if !gate.has_holders()? => Ok(Some(gate)),
            _ => Ok(None),
        }
    }

    fn try_enter(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join("gate");
        let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot lock {}: {error}", path.display()));
        // The last one out removes the folder, which may happen between any two of these steps.
        let file = match create_private_folder(folder).and_then(|()| open(&path)) {
            Err(error) if was_removed_meanwhile(folder, &error) => return Ok(None),
            opened => opened.map_err(named)?,
        };
        let Some(lock) = try_lock(file).map_err(named)? else { return Ok(None) };
        let inode = lock.0.metadata()?.ino();
        let is_still_there = fs::metadata(&path).is_ok_and(|found| found.ino() == inode);
        Ok(is_still_there.then(|| Self { folder: folder.to_owned(), _lock: lock }))
    }

    /// Whether any [`Hold`] is alive, in this process or another.
    pub fn has_holders(&self) -> io::Result<bool> {
        Ok(try_lock(open(&self.folder.join("holders"))?)?.is_none())
    }

    /// Makes this process a holder of the sandbox.
    pub fn hold(&self) -> io::Result<Hold> {
        let file = open(&self.folder.join("holders"))?;
        file.try_lock_shared()?;
        Ok(Hold { folder: self.folder.clone(), lock: Locked(file) })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if matches!(self.has_holders(), Ok(false)) {
            let _ = fs::remove_file(self.folder.join("holders"));
            let _ = fs::remove_file(self.folder.join("gate"));
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

impl Hold {
    /// Enters the gate and then stops holding, so that of several holders who leave together exactly one is last.
    pub async fn leave(self) -> io::Result<Gate> {
        let gate = Gate::enter(&self.folder).await?;
        drop(self.lock);
        Ok(gate)
    }
}

/// Words a failure to use a sandbox's locks.
pub(crate) fn lock_failure(cause: io::Error) -> Error {
    Error::Unavailable(format!("{cause}. Set TERMINAL_SANDBOX_DIR to a writable folder that supports file locks."))
}

/// Whether an error only shows that the last holder removed the folder just then.
///
/// `AlreadyExists` can mean that too: the folder went between a refused `mkdir` and the look at what was in the way.
fn was_removed_meanwhile(folder: &Path, error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists)
        && folder.parent().is_some_and(Path::is_dir)
        && fs::symlink_metadata(folder).ok().is_none_or(|found| found.is_dir())
}

/// Creates a folder and its parents for this user alone.
pub(crate) fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Opens a lock file for both reading and writing.
///
/// NFS grants a shared lock only to a reader, and an exclusive one only to a writer.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn try_lock(file: File) -> io::Result<Option<Locked>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Locked(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn a_sandbox_is_unused_only_without_holders_and_outside_the_gate() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("box");
        let gate = Gate::enter(&folder).await.unwrap();
        assert!(Gate::of_unused(&folder).unwrap().is_none());
        let first = gate.hold().unwrap();
        let second = gate.hold().unwrap();
        drop(gate);
        assert!(first.leave().await.unwrap().has_holders().unwrap());
        assert!(Gate::of_unused(&folder).unwrap().is_none());
        drop(second);
        assert!(Gate::of_unused(&folder).unwrap().is_some());
        assert!(!folder.exists());
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn under_contention_a_sandbox_runs_exactly_while_it_is_held() {
        let home = tempfile::tempdir().unwrap();
        let running = Arc::new(AtomicUsize::new(0));
        let users = (0..8).map(|_| {
            let folder = home.path().join("box");
            let running = Arc::clone(&running);
            tokio::spawn(async move {
                for _ in 0..40 {
                    let gate = Gate::enter(&folder).await.unwrap();
                    if !gate.has_holders().unwrap() {
                        assert_eq!(running.fetch_add(1, SeqCst), 0);
                    }
                    let hold = gate.hold().unwrap();
                    drop(gate);
                    tokio::task::yield_now().await;
                    assert_eq!(running.load(SeqCst), 1);
                    let gate = hold.leave().await.unwrap();
                    if !gate.has_holders().unwrap() {
                        assert_eq!(running.fetch_sub(1, SeqCst), 1);
                    }
                }
            })
        });
        futures_util::future::try_join_all(users).await.unwrap();
        assert_eq!(running.load(SeqCst), 0);
    }

    #[tokio::test]
    async fn a_folder_that_vanished_is_tried_again_but_a_file_in_its_place_is_an_error() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("box");
        assert!(was_removed_meanwhile(&folder, &io::ErrorKind::AlreadyExists.into()));
        fs::write(&folder, "").unwrap();
        assert_eq!(Gate::enter(&folder).await.unwrap_err().kind(), io::ErrorKind::AlreadyExists);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_for_the_gate_has_a_deadline() {
        let home = tempfile::tempdir().unwrap();
        let _gate = Gate::enter(home.path().join("box")).await.unwrap();
        assert_eq!(Gate::enter(home.path().join("box")).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}

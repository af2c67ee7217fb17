//! Makes scripts wait their turn when this process runs short of file descriptors.
//!
//! A running script holds up to four. Scripts leave the top eighth of the limit alone, so that the rest of the process
//! can still open a file, accept a connection or kill a script.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use crate::Role;

/// How long a script waits for descriptors.
pub(super) const QUEUE_DEADLINE: Duration = Duration::from_secs(600);
/// Other parts of the process free descriptors without saying so, which a waiting script finds out by trying again.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// This many scripts may run even on the descriptors that are set aside. If something else has taken all the others,
/// scripts then still make progress.
const ALWAYS_RUNNING: usize = 4;

#[derive(Default)]
pub(super) struct DescriptorQueue {
    /// Held by the script that is next. The others wait for it in order of arrival.
    first_in_line: Mutex<()>,
    running: AtomicUsize,
    script_ended: Notify,
}

/// Counts one script as running until it is dropped.
pub(super) struct DescriptorUse(Arc<DescriptorQueue>);

impl DescriptorQueue {
    /// Calls `open` until it no longer fails for lack of descriptors. It is given the lowest descriptor that it must
    /// leave alone.
    pub(super) async fn open_with<T>(&self, role: Role, open: impl Fn(RawFd) -> io::Result<T>) -> io::Result<T> {
        let opened = match role {
            // A kill is what frees descriptors, so it neither queues nor keeps below the ceiling.
            Role::Reaper | Role::Watchdog => timeout(QUEUE_DEADLINE, self.keep_trying(|| open(RawFd::MAX))).await,
            Role::User | Role::Tool => timeout(QUEUE_DEADLINE, self.open_in_turn(|| open(self.ceiling()))).await,
        };
        opened.unwrap_or_else(|_| Err(Errno::MFILE.into()))
    }

    pub(super) fn note_use(self: &Arc<Self>) -> DescriptorUse {
        self.running.fetch_add(1, Ordering::Relaxed);
        DescriptorUse(Arc::clone(self))
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.first_in_line.try_lock().is_err()
    }

    /// The lowest descriptor that a new script must leave alone.
    pub(super) fn ceiling(&self) -> RawFd {
        if self.running.load(Ordering::Relaxed) < ALWAYS_RUNNING {
            return RawFd::MAX;
        }
        let limit = open_file_limit();
        RawFd::try_from(limit - limit / 8).unwrap_or(RawFd::MAX)
    }

    async fn open_in_turn<T>(&self, open: impl Fn() -> io::Result<T>) -> io::Result<T> {
        // While there is no shortage, scripts start side by side and take no lock.
        if !self.has_waiters() {
            match open() {
                Err(cause) if is_shortage(&cause) => {}
                opened => return opened,
            }
        }
        let _first = self.first_in_line.lock().await;
        self.keep_trying(open).await
    }

    async fn keep_trying<T>(&self, open: impl Fn() -> io::Result<T>) -> io::Result<T> {
        loop {
            match open() {
                Err(cause) if is_shortage(&cause) => {}
                opened => return opened,
            }
            _ = timeout(RETRY_INTERVAL, self.script_ended.notified()).await;
        }
    }
}

impl Drop for DescriptorUse {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::Relaxed);
        self.0.script_ended.notify_one();
    }
}

/// Whether the error says that this process, or the whole system, has too many open files.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// This process's soft limit on open files.
pub(super) fn open_file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn scripts_wait_in_order_of_arrival_and_a_kill_passes_them() {
        let queue = DescriptorQueue::default();
        let free = AtomicUsize::new(0);
        let started = parking_lot::Mutex::new(Vec::new());
        let start = |role, name| {
            let free = &free;
            let started = &started;
            queue.open_with(role, move |_| {
                if role != Role::Reaper {
                    let taken = free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(1));
                    taken.map_err(|_| Errno::MFILE)?;
                }
                started.lock().push(name);
                Ok(())
            })
        };
        let latecomers = async {
            start(Role::Reaper, "kill").await.unwrap();
            free.store(2, Ordering::Relaxed);
            start(Role::User, "third").await
        };
        let (first, second, third) =
            tokio::join!(biased; start(Role::User, "first"), start(Role::Tool, "second"), latecomers);
        assert_eq!(*started.lock(), ["kill", "first", "second"]);
        assert!(first.is_ok() && second.is_ok());
        assert!(is_shortage(&third.unwrap_err()));
    }
}

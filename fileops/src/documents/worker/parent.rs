//! Forks the child process, waits for its answer and reaps it.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::child;
use super::limits::{LIMITS, Limits};
use super::turn::Turn;
use crate::documents::document::{DocumentError, MAX_UNPACKED_BYTES};

/// The longest answer: the longest text, with room for JSON's escapes.
const MAX_ANSWER_BYTES: u64 = 2 * MAX_UNPACKED_BYTES as u64;
/// How often the parent looks at a child that has not answered.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A child that is found asleep this many times in a row is stuck.
const LOOKS_UNTIL_STUCK: usize = 3;
const MAX_FORKS: usize = 3;

/// Why one child gave no value.
pub(super) enum Failure {
    /// The child waited for a lock that nobody will release, so another child may do better.
    Stuck,
    Final(DocumentError),
}

impl From<DocumentError> for Failure {
    fn from(error: DocumentError) -> Self {
        Self::Final(error)
    }
}

/// Runs `parse` in a child process, and blocks until it has answered. `parse` must only compute: it can use no file,
/// and whatever it changes is lost with the child.
pub(in crate::documents) fn run<T>(parse: impl Fn() -> Result<T, DocumentError>) -> Result<T, DocumentError>
where
    T: Serialize + DeserializeOwned,
{
    let _turn = Turn::wait()?;
    run_within(LIMITS, parse)
}

pub(super) fn run_within<T>(limits: Limits, parse: impl Fn() -> Result<T, DocumentError>) -> Result<T, DocumentError>
where
    T: Serialize + DeserializeOwned,
{
    retry_while_stuck(|| fork_and_wait(limits, &parse))
}

pub(super) fn retry_while_stuck<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, DocumentError> {
    for _ in 0..MAX_FORKS {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Stuck) => {}
        }
    }
    Err(DocumentError::Unavailable(format!("the reader stalled {MAX_FORKS} times")))
}

#[expect(unsafe_code, reason = "only libc can fork")]
pub(super) fn fork_and_wait<T>(limits: Limits, parse: impl FnOnce() -> Result<T, DocumentError>) -> Result<T, Failure>
where
    T: Serialize + DeserializeOwned,
{
    let (parent_end, child_end) = UnixStream::pair().map_err(unavailable)?;
    parent_end.set_read_timeout(Some(LOOK_INTERVAL)).map_err(unavailable)?;

    // SAFETY: the child shares no memory with the parent, and never returns into the caller's code. The header of
    // this module says what becomes of the locks that other threads hold.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(unavailable(io::Error::last_os_error()).into());
    }
    let Some(child) = Pid::from_raw(forked) else {
        let _ = panic::catch_unwind(AssertUnwindSafe(|| child::answer(&child_end, limits, parse)));
        // SAFETY: `_exit` ends the process at once, without the exit handlers and buffers that are the parent's.
        unsafe { libc::_exit(0) }
    };
    drop(child_end);

    let answer = receive(child, &parent_end, limits);
    if answer.is_err() {
        // The child has not been reaped, so the id is still its own.
        let _ = rustix::process::kill_process(child, Signal::KILL);
    }
    let fatal_signal = reap(child);
    let result = serde_json::from_slice(&answer?).unwrap_or_else(|_| Err(explain_death(fatal_signal, limits)));
    Ok(result?)
}

/// Reads from the socket until the child has closed it, by answering or by dying.
fn receive(child: Pid, socket: &UnixStream, limits: Limits) -> Result<Vec<u8>, Failure> {
    let deadline = Instant::now() + Duration::from_secs(limits.clock_seconds().into());
    let mut reader = socket.take(MAX_ANSWER_BYTES);
    let mut answer = Vec::new();
    let mut looks_asleep = 0;
    while let Err(cause) = reader.read_to_end(&mut answer) {
        let only_timed_out = matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut);
        if !only_timed_out {
            return Err(unavailable(cause).into());
        }
        looks_asleep = if is_asleep(child) { looks_asleep + 1 } else { 0 };
        if looks_asleep == LOOKS_UNTIL_STUCK {
            return Err(Failure::Stuck);
        }
        if Instant::now() >= deadline {
            return Err(limits.out_of_time().into());
        }
    }
    if reader.limit() == 0 {
        return Err(DocumentError::TooLarge("its text is too long".into()).into());
    }
    Ok(answer)
}

/// Whether the process is waiting for something other than a processor or a disk.
fn is_asleep(process: Pid) -> bool {
    let status = std::fs::read(format!("/proc/{}/status", process.as_raw_nonzero()));
    status.is_ok_and(|status| memchr::memmem::find(&status, b"\nState:\tS").is_some())
}

/// Waits for the child to end, and returns the signal that ended it, if one did.
fn reap(child: Pid) -> Option<i32> {
    let (_, status) =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty())).ok()??;
    status.terminating_signal()
}

/// Says why a child ended without an answer.
fn explain_death(signal: Option<i32>, limits: Limits) -> DocumentError {
    match signal {
        Some(libc::SIGXCPU | libc::SIGALRM) => limits.out_of_time(),
        // Rust aborts when an allocation fails, and the kernel kills when the machine itself runs short.
        Some(libc::SIGABRT | libc::SIGKILL) => limits.out_of_memory(),
        // The stack has overflowed.
        Some(libc::SIGSEGV | libc::SIGBUS) => DocumentError::damaged("its parts are nested too deeply, or in a circle"),
        _ => DocumentError::Unavailable("it ended without an answer".into()),
    }
}

fn unavailable(cause: io::Error) -> DocumentError {
    DocumentError::Unavailable(cause.to_string())
}

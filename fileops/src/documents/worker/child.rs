//! What the child process does between the fork and its exit.

use std::any::Any;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};

use rustix::process::Resource;
use serde::Serialize;

use super::limits::Limits;
use crate::documents::document::DocumentError;

/// Runs the parser under the limits, and writes its result to the socket.
pub(super) fn answer<T: Serialize>(
    socket: &UnixStream,
    limits: Limits,
    parse: impl FnOnce() -> Result<T, DocumentError>,
) -> io::Result<()> {
    // Descriptors go first: until then the child holds open the pipes and file locks of every other call.
    close_all_but(socket.as_raw_fd());
    reset_signals(limits);
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    log::set_max_level(log::LevelFilter::Off);
    // Dropping the host's hook would run the host's code.
    std::mem::forget(panic::take_hook());
    panic::set_hook(Box::new(|_| {}));

    let result = match limits.apply() {
        Ok(()) => catch_panic(parse),
        Err(cause) => Err(DocumentError::Unavailable(format!("its limits could not be set: {cause}"))),
    };
    let mut writer = BufWriter::new(socket);
    serde_json::to_writer(&mut writer, &result)?;
    writer.flush()
}

/// Turns a parser's panic into an error. Libraries panic where a file is not as they expect.
pub(in crate::documents) fn catch_panic<T>(
    parse: impl FnOnce() -> Result<T, DocumentError>,
) -> Result<T, DocumentError> {
    panic::catch_unwind(AssertUnwindSafe(parse))
        .unwrap_or_else(|payload| Err(DocumentError::damaged(panic_message(&*payload))))
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("the reader failed")
}

/// Closes every other descriptor. That includes standard output, where a library's stray line would corrupt MCP.
#[expect(unsafe_code, reason = "only libc can close descriptors that no value owns")]
fn close_all_but(kept: RawFd) {
    /// Systems without `close_range` get one call for each possible descriptor, up to this many.
    const MOST_DESCRIPTORS: u64 = 1 << 20;

    #[cfg(target_os = "linux")]
    {
        // SAFETY: the values that own these descriptors are never used or dropped in the child.
        let close_range = |first: RawFd, last: RawFd| unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
        if close_range(kept + 1, RawFd::MAX) == 0 && (kept == 0 || close_range(0, kept - 1) == 0) {
            return;
        }
    }
    let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(MOST_DESCRIPTORS);
    for descriptor in (0..limit.min(MOST_DESCRIPTORS) as RawFd).filter(|descriptor| *descriptor != kept) {
        // SAFETY: the value that owns this descriptor is never used or dropped in the child.
        unsafe { libc::close(descriptor) };
    }
}

/// Removes the parent's signal handlers, and sets the alarm that ends the child even if the parent is gone.
#[expect(unsafe_code, reason = "only libc can change how signals are handled")]
fn reset_signals(limits: Limits) {
    const STANDARD_SIGNALS: std::ops::Range<libc::c_int> = 1..32;
    // SAFETY: these calls install no code, and the one pointer is to a set that `sigemptyset` has filled.
    unsafe {
        for signal in STANDARD_SIGNALS {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none_blocked = std::mem::MaybeUninit::uninit();
        libc::sigemptyset(none_blocked.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none_blocked.as_ptr(), std::ptr::null_mut());
        libc::alarm(limits.clock_seconds());
    }
}

/// Whether this child has used most of its processor time, so that a parser should stop and return what it has.
#[cfg(feature = "documents")]
#[expect(unsafe_code, reason = "the standard library has no clock of processor time")]
pub(in crate::documents) fn is_short_of_time() -> bool {
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `used` is a valid place for the one `timespec` that the call writes.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut used) };
    u32::try_from(used.tv_sec).is_ok_and(|seconds| seconds >= super::limits::LIMITS.processor_seconds * 4 / 5)
}

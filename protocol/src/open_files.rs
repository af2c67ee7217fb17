//! The limit on open files, which toolyard raises for itself and not for the programs that it starts.
//!
//! Many systems keep the soft limit at 1,024 because programs that use `select` break above it. The limit belongs to
//! the whole process, so what it was before is the one piece of state here that no runtime owns.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The soft limits to try, best first. macOS refuses anything above 10,240 unless it has been configured otherwise.
const WANTED_LIMITS: [u64; 2] = [1 << 20, 10_240];

static ORIGINAL_LIMIT: OnceLock<u64> = OnceLock::new();

/// Raises this process's soft limit on open files as far as the hard limit allows. Call it once, early in `main`.
///
/// Commands and outside servers still start with the limit that the process had before.
pub fn raise_open_file_limit() {
    let limits = getrlimit(Resource::Nofile);
    let Some(original) = limits.current else { return };
    for wanted in WANTED_LIMITS {
        let raised = wanted.min(limits.maximum.unwrap_or(u64::MAX));
        if raised > original && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limits }).is_ok() {
            ORIGINAL_LIMIT.get_or_init(|| original);
            return;
        }
    }
}

/// Returns the soft limit that the process had before [`raise_open_file_limit`], or `None` if it was never raised.
pub fn original_open_file_limit() -> Option<u64> {
    ORIGINAL_LIMIT.get().copied()
}

/// Makes the command start with the limit that this process had before [`raise_open_file_limit`].
#[expect(unsafe_code, reason = "a child's limit can only be set between fork and exec")]
pub fn restore_open_file_limit(command: &mut Command) {
    let Some(original) = original_open_file_limit() else { return };
    let limits = Rlimit { current: Some(original), ..getrlimit(Resource::Nofile) };
    // SAFETY: the closure makes one async-signal-safe system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limits)?)) };
}

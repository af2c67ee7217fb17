//! Waiting in tests. Every wait has the same generous deadline, so a fault fails the test and a slow machine does not.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// How long a test waits for anything. It guards against a hang, and says nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The pause between two looks at a condition.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Waits until `holds` is true, and fails the test if that takes longer than [`PATIENCE`].
pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Blocks until `attempt` gives a value, and fails the test if that takes longer than [`PATIENCE`].
#[track_caller]
pub fn eventually_blocking<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Awaits a future, and fails the test if that takes longer than [`PATIENCE`].
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    match tokio::time::timeout(PATIENCE, future).await {
        Ok(value) => value,
        Err(_) => panic!("gave up waiting for {what}"),
    }
}

/// Whether a process of this machine is alive. A zombie has ended, so it does not count.
///
/// Anything but a process id fails the test, since "not running" would be true of it for the wrong reason.
#[track_caller]
pub fn is_running(pid: impl Display) -> bool {
    let pid = pid.to_string();
    let pid = pid.trim();
    assert!(pid.parse::<u32>().is_ok(), "{pid:?} is not a process id");
    let listing = match std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output() {
        Ok(listing) => listing,
        Err(cause) => panic!("cannot run `ps`: {cause}"),
    };
    let state = String::from_utf8_lossy(&listing.stdout);
    let state = state.trim();
    !state.is_empty() && !state.starts_with('Z')
}

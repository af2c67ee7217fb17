//! Ends a server when the program that started it has ended.
//!
//! The end of the input usually says so. It never comes if that program forked, and a child still holds the pipe.

use std::os::unix::process::parent_id;
use std::time::Duration;

use toolyard_registry::CancellationToken;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Cancels `server` once this process's parent has ended.
///
/// Linux can send a signal instead, but it does so when the parent's thread ends, which is too early.
pub(super) fn cancel_at_end(server: CancellationToken) {
    let parent = parent_id();
    tokio::spawn(server.clone().run_until_cancelled_owned(async move {
        while parent_id() == parent {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        server.cancel();
    }));
}

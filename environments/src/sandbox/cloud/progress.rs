//! Keeps a caller informed through a cold start, most of which is one silent request.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::Progress;

const REMINDER: Duration = Duration::from_secs(10);

/// Passes on each step of the work once, and repeats the latest with the time taken until the work ends.
pub(super) async fn with_reminders<F: Future>(progress: Progress, work: impl FnOnce(Progress) -> F) -> F::Output {
    let latest = Arc::new(Mutex::new(String::from("Waiting for the sandbox")));
    let started = Instant::now();
    let without_repeats: Progress = Arc::new({
        let latest = Arc::clone(&latest);
        let progress = Arc::clone(&progress);
        move |step| {
            let previous = std::mem::replace(&mut *latest.lock(), step.to_owned());
            if previous != step {
                progress(step);
            }
        }
    });
    let mut work = std::pin::pin!(work(without_repeats));
    loop {
        tokio::select! {
            outcome = &mut work => return outcome,
            () = sleep(REMINDER) => {
                let step = latest.lock().clone();
                progress(&format!("{step} ({} s)", started.elapsed().as_secs()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_step_is_told_once_and_then_every_ten_seconds() {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let listener = Arc::clone(&heard);
        let work = |progress: Progress| async move {
            for step in ["building", "building", "booting"] {
                progress(step);
                sleep(Duration::from_secs(7)).await;
            }
        };
        with_reminders(Arc::new(move |step| listener.lock().push(step.to_owned())), work).await;
        assert_eq!(*heard.lock(), ["building", "building (10 s)", "booting", "booting (20 s)"]);
    }
}

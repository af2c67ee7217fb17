//! The link between the pool and a provider while a sandbox starts.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::Error;

/// How often [`Opening::wait_for`] tells the pool that the provider is still at work.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// Hears about slow steps, such as pulling an image.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

/// One attempt to start a sandbox, which the pool may abandon.
///
/// The pool abandons an attempt when the workspace is closed, at shutdown, or when the provider has been silent for
/// too long. A provider runs its slow steps through [`Opening::wait_for`], so that they end at once in that case, and
/// calls [`Opening::commit`] before it makes anything that would have to be removed.
#[derive(Clone)]
pub struct Opening(Arc<State>);

struct State {
    listener: Progress,
    last_sign_of_life: Mutex<Instant>,
    abandoned: CancellationToken,
    committed: AtomicBool,
}

impl Opening {
    /// Begins an attempt whose slow steps are reported to `listener`.
    pub fn new(listener: Progress) -> Self {
        Self(Arc::new(State {
            listener,
            last_sign_of_life: Mutex::new(Instant::now()),
            abandoned: CancellationToken::new(),
            committed: AtomicBool::new(false),
        }))
    }

    /// Tells the caller about a slow step. A report also shows the pool that the provider has not stalled.
    pub fn report(&self, step: &str) {
        self.show_life();
        (self.0.listener)(step);
    }

    /// Returns [`Opening::report`] as a callback.
    pub fn progress(&self) -> Progress {
        let opening = self.clone();
        Arc::new(move |step| opening.report(step))
    }

    /// Runs a step that is safe to drop, and drops it if the attempt is abandoned.
    ///
    /// The pool does not count this time as a stall, so the step needs a deadline of its own.
    pub async fn wait_for<T>(&self, step: impl Future<Output = T>) -> Result<T, Error> {
        let mut step = std::pin::pin!(step);
        loop {
            self.show_life();
            tokio::select! {
                biased;
                () = self.0.abandoned.cancelled() => return Err(abandoned()),
                outcome = &mut step => {
                    self.show_life();
                    return Ok(outcome);
                }
                () = sleep(HEARTBEAT) => {}
            }
        }
    }

    /// Runs a request that is safe to drop, and drops it if the attempt is abandoned.
    ///
    /// The request should be answered soon, so the pool does count this time as a stall.
    pub async fn request<T>(&self, request: impl Future<Output = T>) -> Result<T, Error> {
        let answer = self.0.abandoned.run_until_cancelled(request).await.ok_or_else(abandoned)?;
        self.show_life();
        Ok(answer)
    }

    /// Says that the provider is about to make the sandbox, or fails if the attempt has been abandoned already.
    ///
    /// From here on a shutdown waits for the attempt, so that it can close the sandbox before the process ends.
    pub fn commit(&self) -> Result<(), Error> {
        self.0.committed.store(true, Ordering::SeqCst);
        if self.0.abandoned.is_cancelled() { Err(abandoned()) } else { Ok(()) }
    }

    pub(crate) fn is_committed(&self) -> bool {
        self.0.committed.load(Ordering::SeqCst)
    }

    pub(crate) fn abandon(&self) {
        self.0.abandoned.cancel();
    }

    /// Returns how long ago the provider last gave a sign of life.
    pub(crate) fn silence(&self) -> Duration {
        self.0.last_sign_of_life.lock().elapsed()
    }

    /// Returns once the provider has given no sign of life for this long.
    pub(crate) async fn silent_for(&self, limit: Duration) {
        while self.silence() < limit {
            sleep(limit.saturating_sub(self.silence())).await;
        }
    }

    fn show_life(&self) {
        *self.0.last_sign_of_life.lock() = Instant::now();
    }
}

impl fmt::Debug for Opening {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Opening").field("committed", &self.is_committed()).finish_non_exhaustive()
    }
}

/// Returns a listener for steps that no caller is waiting to hear about.
pub(crate) fn progress_to_log() -> Progress {
    Arc::new(|step| tracing::info!("{step}"))
}

pub(crate) fn abandoned() -> Error {
    Error::Unavailable("The environment was closed while it was starting.".into())
}

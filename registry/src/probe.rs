//! Whether a tool can work right now.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::failure::panic_message;

const DEADLINE: Duration = Duration::from_secs(10);
const CACHED_FOR: Duration = Duration::from_secs(30);
const FLAKE_WINDOW: Duration = Duration::from_secs(60);

type Verdict = Result<(), String>;

/// An availability check with a 10 s deadline, whose verdict is kept for 30 s.
///
/// A failure within 60 s of a success is taken for a flake: the tool stays available and the
/// next check asks again.
#[derive(Clone)]
pub struct Probe {
    check: Arc<dyn Fn() -> BoxFuture<'static, Verdict> + Send + Sync>,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct History {
    cached: Option<Cached>,
    last_success: Option<Instant>,
}

struct Cached {
    verdict: Verdict,
    checked_at: Instant,
}

impl Probe {
    /// Wraps a check, whose error says why the tool cannot work and how to fix that.
    pub fn new<F>(check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self { check: Arc::new(move || check().boxed()), history: Arc::default() }
    }

    /// Says whether the tool can work, and if not, why. Callers who arrive together share one check.
    pub async fn check(&self) -> Result<(), String> {
        let mut history = self.history.lock().await;
        if let Some(cached) = &history.cached
            && cached.checked_at.elapsed() < CACHED_FOR
        {
            return cached.verdict.clone();
        }
        let verdict = self.run_check().await;
        let worked_lately = history.last_success.is_some_and(|success| success.elapsed() < FLAKE_WINDOW);
        match &verdict {
            Ok(()) => history.last_success = Some(Instant::now()),
            Err(reason) if worked_lately => {
                tracing::debug!("ignoring a failed availability check soon after a success: {reason}");
                return Ok(());
            }
            Err(_) => {}
        }
        history.cached = Some(Cached { verdict: verdict.clone(), checked_at: Instant::now() });
        verdict
    }

    /// Runs the check once. A check that panics or passes its deadline has failed.
    async fn run_check(&self) -> Verdict {
        let check = AssertUnwindSafe(async { (self.check)().await }).catch_unwind();
        match timeout(DEADLINE, check).await {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(panic)) => Err(format!("its availability check crashed: {}", panic_message(&*panic))),
            Err(_) => Err(format!("its availability check gave no answer in {} s", DEADLINE.as_secs())),
        }
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Probe").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::time::advance;

    use super::*;

    fn scripted(verdicts: &'static [bool]) -> (Probe, impl Fn() -> usize) {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&runs);
        let probe = Probe::new(move || {
            let works = verdicts[counted.fetch_add(1, Ordering::SeqCst)];
            async move {
                tokio::task::yield_now().await;
                if works { Ok(()) } else { Err("down".to_owned()) }
            }
        });
        (probe, move || runs.load(Ordering::SeqCst))
    }

    #[tokio::test(start_paused = true)]
    async fn a_verdict_is_shared_and_kept_for_thirty_seconds() {
        let (probe, runs) = scripted(&[false, true]);
        assert_eq!(tokio::join!(probe.check(), probe.check()), (Err("down".into()), Err("down".into())));
        advance(Duration::from_secs(29)).await;
        assert_eq!((probe.check().await, runs()), (Err("down".into()), 1));
        advance(Duration::from_secs(1)).await;
        assert_eq!((probe.check().await, runs()), (Ok(()), 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_soon_after_a_success_is_a_flake_and_is_not_cached() {
        let (probe, runs) = scripted(&[true, false, false, false]);
        assert_eq!(probe.check().await, Ok(()));
        advance(Duration::from_secs(59)).await;
        assert_eq!((probe.check().await, probe.check().await, runs()), (Ok(()), Ok(()), 3));
        advance(Duration::from_secs(1)).await;
        assert_eq!((probe.check().await, probe.check().await, runs()), (Err("down".into()), Err("down".into()), 4));
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_that_hangs_or_panics_fails() {
        let started = Instant::now();
        assert!(Probe::new(std::future::pending).check().await.unwrap_err().contains("no answer"));
        assert_eq!(started.elapsed(), DEADLINE);
        assert!(Probe::new(|| async { panic!("boom") }).check().await.unwrap_err().contains("boom"));
    }
}

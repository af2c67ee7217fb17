//! Closing a dispatcher: every call is cancelled, and then gets the time to return what it has so far.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use toolyard_registry::CancellationToken;

use crate::interruption::CANCELLATION_GRACE;

/// How long the calls have to notice a close. One that has not noticed by then is not being polled: its caller is
/// probably the one that awaits the shutdown.
const TIME_TO_NOTICE: Duration = Duration::from_secs(1);

/// The calls of one dispatcher that have not returned yet.
#[derive(Default)]
pub(crate) struct CallsUnderWay {
    /// Cancels every call, whatever token its own caller gave it.
    closed: CancellationToken,
    all: TaskTracker,
    /// The calls that have noticed the close, and are ending their work.
    ending: TaskTracker,
}

impl CallsUnderWay {
    /// Runs a call's steps to their end, and cancels the call's token if the dispatcher is closed before that.
    pub(crate) async fn track<T>(&self, cancellation: &CancellationToken, steps: impl Future<Output = T>) -> T {
        let _under_way = self.all.token();
        let mut steps = pin!(steps);
        if let Some(result) = self.closed.run_until_cancelled(&mut steps).await {
            return result;
        }
        let _ending = self.ending.token();
        cancellation.cancel();
        steps.await
    }

    /// Cancels the calls under way, and every later one.
    pub(crate) fn close(&self) {
        self.closed.cancel();
        self.all.close();
        self.ending.close();
    }

    /// Waits, after a close, until every call that is still being polled has returned.
    pub(crate) async fn wait(&self) {
        if timeout(TIME_TO_NOTICE, self.all.wait()).await.is_ok() {
            return;
        }
        if timeout(CANCELLATION_GRACE, self.ending.wait()).await.is_err() {
            tracing::warn!("the shutdown stopped waiting for {} calls", self.ending.len());
        }
    }
}

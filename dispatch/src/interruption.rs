//! What keeps a cancellation or a panic from costing a caller its result.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{CallContext, panic_message};

/// How long a cancelled handler has to end its work and return what it has so far.
pub(crate) const CANCELLATION_GRACE: Duration = Duration::from_secs(10);

/// Runs a step that comes before the handler. A cancellation ends it at once, since it has nothing to report.
pub(crate) async fn unless_cancelled(
    context: &CallContext,
    step: impl Future<Output = Result<(), ToolError>>,
) -> Result<(), ToolError> {
    let outcome = context.cancellation().run_until_cancelled(step).await;
    match outcome {
        Some(verdict) if !context.cancellation().is_cancelled() => verdict,
        _ => Err(cancelled("It had not started.")),
    }
}

/// The work's result, or `None` if it is still running when the grace after a cancellation is over.
/// A sub-agent gets less grace than its parent, which then still has time to report what the others finished.
pub(crate) async fn within_grace<T>(context: &CallContext, work: impl Future<Output = T>) -> Option<T> {
    let overdue = async {
        context.cancellation().cancelled().await;
        let generations = 1 + context.agent().ancestors().count();
        tokio::time::sleep(CANCELLATION_GRACE.div_f64(generations as f64)).await;
    };
    tokio::select! {
        biased;
        result = work => Some(result),
        () = overdue => None,
    }
}

/// Runs a host's code, and turns its panic into a logged error.
pub(crate) async fn caught<T>(work: impl Future<Output = T>) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let error = tool_error(format!("A hook or approver crashed: {}", panic_message(&*panic)));
        tracing::error!("{error}");
        error.with_kind(ErrorKind::Crashed)
    })
}

/// The result of a cancelled call. `detail` says how far the call got.
pub(crate) fn cancelled(detail: &str) -> ToolError {
    let error = tool_error(format!("The call was cancelled. {detail}"));
    error.with_kind(ErrorKind::Cancelled).with("status", "interrupted")
}

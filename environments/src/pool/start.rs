//! Asks a provider for a sandbox, without waiting for ever and without leaking one that arrives too late.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinError;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::sandbox::opening::{Opening, abandoned, progress_to_log};
use crate::{Backend, Error, ErrorKind, Provider, SandboxSpec, Settings};

/// A provider may be silent for as long as a command may run, but a short timeout must not rule out a slow start.
const SHORTEST_SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// How long closing waits for an abandoned attempt that has not said that it is making anything.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long closing waits for an abandoned attempt that is making the sandbox.
const COMMITTED_PATIENCE: Duration = Duration::from_secs(20);
/// How long an abandoned attempt may go on in the background, and how long closing its sandbox may take.
const TIDYING_DEADLINE: Duration = Duration::from_secs(120);

type Started = Result<Arc<dyn Backend>, Error>;

/// Why there is no sandbox.
pub(super) enum StartError {
    /// The provider gave no sign of life in time.
    Stalled,
    Failed(Error),
}

/// Starts the sandbox, unless the provider stalls or `retired` is cancelled first.
pub(super) async fn start_sandbox(
    provider: &Arc<dyn Provider>,
    spec: &SandboxSpec,
    settings: &Settings,
    opening: &Opening,
    retired: &CancellationToken,
) -> Result<Arc<dyn Backend>, StartError> {
    let mut attempt = AbortOnDropHandle::new(tokio::spawn({
        let provider = Arc::clone(provider);
        let spec = spec.clone();
        let opening = opening.clone();
        async move { provider.start(&spec, &opening).await }
    }));
    let failure = tokio::select! {
        biased;
        () = retired.cancelled() => StartError::Failed(abandoned()),
        joined = &mut attempt => return joined.unwrap_or_else(|panic| Err(crashed(&panic))).map_err(StartError::Failed),
        () = opening.silent_for(silence_limit(settings.timeout)) => StartError::Stalled,
    };

    opening.abandon();
    let patience = if opening.is_committed() { COMMITTED_PATIENCE } else { PATIENCE };
    match timeout(patience, &mut attempt).await {
        Ok(joined) => close_unwanted(joined).await,
        Err(_) => drop(tokio::spawn(close_on_arrival(attempt))),
    }
    Err(failure)
}

/// Has the provider fetch the spec's image, unless it stalls or the pool is shut down first.
pub(super) async fn fetch_image(
    provider: &Arc<dyn Provider>,
    spec: &SandboxSpec,
    settings: &Settings,
    shut_down: &CancellationToken,
) -> Result<(), Error> {
    let opening = Opening::new(progress_to_log());
    tokio::select! {
        fetched = provider.fetch_image(spec, &opening) => fetched,
        () = opening.silent_for(silence_limit(settings.timeout)) => Err(stalled(settings.timeout)),
        () = shut_down.cancelled() => Err(abandoned()),
    }
}

/// Words a stall for a caller whose commands have this timeout.
pub(super) fn stalled(timeout_seconds: u64) -> Error {
    let message = format!(
        "The backend gave no answer for {} s while it started the sandbox, so nothing was run. Try again, check it \
         with `toolyard doctor`, or raise the timeout.",
        silence_limit(timeout_seconds).as_secs()
    );
    Error::new(ErrorKind::Stalled, message)
}

pub(super) fn crashed(panic: &JoinError) -> Error {
    Error::Unavailable(format!("The backend crashed while starting: {panic}"))
}

/// Returns how long a provider may be silent before a caller whose commands have this timeout gives up.
pub(super) fn silence_limit(timeout_seconds: u64) -> Duration {
    Duration::from_secs(timeout_seconds).max(SHORTEST_SILENCE_LIMIT)
}

async fn close_on_arrival(attempt: AbortOnDropHandle<Started>) {
    if let Ok(joined) = timeout(TIDYING_DEADLINE, attempt).await {
        close_unwanted(joined).await;
    }
}

async fn close_unwanted(joined: Result<Started, JoinError>) {
    let Ok(Ok(backend)) = joined else { return };
    match timeout(TIDYING_DEADLINE, backend.close()).await {
        Ok(Ok(())) => {}
        Ok(Err(cause)) => tracing::warn!("a sandbox that was no longer wanted did not close cleanly: {cause}"),
        Err(_) => tracing::warn!("a sandbox that was no longer wanted did not close in time"),
    }
}

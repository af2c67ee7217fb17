//! Turns a signal into a cancellation, so that the program ends what it started before it exits.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use toolyard_registry::{BoxError, CancellationToken};

/// A little longer than dispatch gives a cancelled handler.
const GRACE: Duration = Duration::from_secs(12);

pub(super) struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        let hangup = (!hangup_is_ignored()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Runs a command. After a signal it has until the grace ends, or a second signal comes, to wind up,
    /// and the exit code is 128 plus the signal's number.
    pub(super) async fn supervise(
        &mut self,
        command: impl Future<Output = Result<ExitCode, BoxError>>,
        cancellation: &CancellationToken,
    ) -> Result<ExitCode, BoxError> {
        let mut command = Box::pin(command);
        let received = tokio::select! {
            outcome = &mut command => return outcome,
            received = self.next() => received,
        };
        cancellation.cancel();
        tokio::select! {
            _ = tokio::time::timeout(GRACE, command) => {}
            _ = self.next() => {}
        }
        Ok(u8::try_from(128 + received.as_raw_value()).map_or(ExitCode::FAILURE, ExitCode::from))
    }

    /// Runs the clean-up through one signal, since MCP clients send one soon after they close stdin. A second ends it.
    pub(super) async fn outlast(&mut self, clean_up: impl Future<Output = ()>) {
        let insisted = async {
            self.next().await;
            tracing::warn!("still ending what was started; one more signal leaves it as it is");
            self.next().await;
        };
        tokio::select! {
            () = clean_up => {}
            () = insisted => {}
        }
    }

    async fn next(&mut self) -> SignalKind {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, stream)| Box::pin(stream.recv()))).await;
        self.0[index].0
    }
}

/// Under `nohup` it is, and a handler would undo that.
#[expect(unsafe_code, reason = "only libc can read a signal's disposition")]
fn hangup_is_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes the current one to it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

//! Turns a signal into a cancellation, so that the program ends what it started before it exits.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use toolyard_registry::{BoxError, CancellationToken};

/// How long a command has to wind up after a signal. Dispatch gives a cancelled handler 10 s, and an MCP server then
/// needs a moment to send its last answers.
const GRACE: Duration = Duration::from_secs(14);

/// The signals that ask the program to end.
pub(super) struct Signals {
    listeners: Vec<Listener>,
    /// Set for a command that drains on SIGTERM, with how long that may take.
    drain: Option<(Drain, Duration)>,
}

/// The service whose token is cancelled when an HTTP server is to take no new calls.
#[derive(Clone, Default)]
pub(super) struct Drain(pub(super) CancellationToken);

struct Listener {
    kind: SignalKind,
    stream: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        if !hangup_is_ignored() {
            kinds.push(SignalKind::hangup());
        }
        let mut listeners = Vec::new();
        for kind in kinds {
            listeners.push(Listener { kind, stream: signal(kind)? });
        }
        Ok(Self { listeners, drain: None })
    }

    /// Makes SIGTERM ask the command to drain, and cancel it only if it has not ended after `time`.
    pub(super) fn drain_on_sigterm(&mut self, time: Duration) -> Drain {
        self.drain.insert((Drain::default(), time)).0.clone()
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
        let code = u8::try_from(128 + received.as_raw_value()).map_or(ExitCode::FAILURE, ExitCode::from);
        if let Some((Drain(drain), time)) = self.drain.take().filter(|_| received == SignalKind::terminate()) {
            drain.cancel();
            tokio::select! {
                _ = &mut command => return Ok(code),
                () = tokio::time::sleep(time) => {}
                _ = self.next() => {}
            }
        }
        cancellation.cancel();
        tokio::select! {
            _ = tokio::time::timeout(GRACE, command) => {}
            _ = self.next() => {}
        }
        Ok(code)
    }

    /// Runs the clean-up through one signal, since MCP clients send one soon after they close stdin. A second ends it.
    pub(super) async fn outlast(&mut self, clean_up: impl Future<Output = ()>) {
        let second_signal = async {
            self.next().await;
            tracing::warn!("still ending what was started; one more signal leaves it as it is");
            self.next().await;
        };
        tokio::select! {
            () = clean_up => {}
            () = second_signal => {}
        }
    }

    async fn next(&mut self) -> SignalKind {
        let arrivals = self.listeners.iter_mut().map(|listener| Box::pin(listener.stream.recv()));
        let (_, index, _) = select_all(arrivals).await;
        self.listeners[index].kind
    }
}

/// Whether the program was started with SIGHUP ignored, as under `nohup`. Listening for it would undo that.
#[expect(unsafe_code, reason = "only libc can read a signal's disposition")]
fn hangup_is_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes the current one to it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

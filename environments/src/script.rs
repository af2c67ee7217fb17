//! What to run, and under which limits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::Stdin;

/// Bash source and its limits, for a [`Shell`](crate::Shell) to run.
#[derive(Clone)]
pub struct Script {
    pub(crate) source: String,
    pub(crate) stdin: Stdin,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancellation: CancellationToken,
    pub(crate) activity: Option<Arc<dyn Fn(Duration) + Send + Sync>>,
    pub(crate) workdir: Option<String>,
    pub(crate) pty: bool,
    pub(crate) detached: bool,
    /// It ends by itself, and may be halfway through a write, so it is left to finish if this process dies.
    pub(crate) spared: bool,
    pub(crate) max_output: usize,
    /// Runs after the state is replayed, and is no part of it.
    pub(crate) prelude: String,
    /// Runs after a kill, to remove the files that the script would have. It may run twice.
    pub(crate) cleanup: String,
    /// Goes into its processes' marker, so that they can be found by the agent that started them.
    pub(crate) owner: String,
}

impl Script {
    /// A script with no input and the configured timeout.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            stdin: Stdin::Empty,
            timeout: None,
            cancellation: CancellationToken::new(),
            activity: None,
            workdir: None,
            pty: false,
            detached: false,
            spared: false,
            max_output: 64 << 20,
            prelude: String::new(),
            cleanup: String::new(),
            owner: String::new(),
        }
    }

    /// Gives it these bytes to read. A lost connection can cut them short, so check their count before relying on them.
    #[must_use]
    pub fn stdin(self, bytes: impl Into<Bytes>) -> Self {
        Self { stdin: Stdin::Bytes(bytes.into()), ..self }
    }

    /// Lets the caller write to it through [`Running::take_stdin`](crate::Running::take_stdin).
    #[must_use]
    pub fn streaming_stdin(self) -> Self {
        Self { stdin: Stdin::Stream, ..self }
    }

    /// Ends it after this long.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Ends it when the token is cancelled.
    #[must_use]
    pub fn cancellation(self, token: &CancellationToken) -> Self {
        Self { cancellation: token.clone(), ..self }
    }

    /// Calls back every 10 s while it runs, with the time so far.
    #[must_use]
    pub fn on_activity(self, callback: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        Self { activity: Some(Arc::new(callback)), ..self }
    }

    /// Starts it in this directory, which may be relative, without moving the shell. Raw scripts ignore this.
    #[must_use]
    pub fn workdir(self, directory: impl Into<String>) -> Self {
        Self { workdir: Some(directory.into()), ..self }
    }

    /// Has this bash run if the script is killed, once its processes are gone.
    #[must_use]
    pub fn after_kill(self, cleanup: impl Into<String>) -> Self {
        Self { cleanup: cleanup.into(), ..self }
    }

    /// Runs it on a terminal.
    #[must_use]
    pub fn pty(self) -> Self {
        Self { pty: true, ..self }
    }

    /// Sets the most bytes that [`Shell::raw`](crate::Shell::raw) collects; 64 MiB unless told.
    #[must_use]
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: bytes, ..self }
    }
}

//! What to run, and under which limits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::reaper::tree::AfterCrash;
use crate::{Role, Stdin};

/// Hears how long a script has been running.
pub(crate) type ActivityListener = Arc<dyn Fn(Duration) + Send + Sync>;

/// Bash source and its limits, for a [`Shell`](crate::Shell) to run.
///
/// Three options suit only some ways of running a script. Any other way runs the script without the option, and logs a
/// warning.
///
/// | option | `execute` | `start` | `raw` | `start_raw` |
/// |---|---|---|---|---|
/// | [`workdir`](Self::workdir) | yes | yes | no | no |
/// | [`streaming_stdin`](Self::streaming_stdin) | no | yes | no | yes |
/// | [`max_output`](Self::max_output) | no | no | yes | no |
#[derive(Clone)]
pub struct Script {
    pub(crate) source: String,
    pub(crate) stdin: Stdin,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancellation: CancellationToken,
    pub(crate) activity: Option<ActivityListener>,
    pub(crate) workdir: Option<String>,
    pub(crate) pty: bool,
    pub(crate) max_output: Option<usize>,
    pub(crate) role: Option<Role>,
    /// Whether the script is a job that outlives this process, for the next one to adopt.
    pub(crate) detached: bool,
    /// Whether the script is left to finish if this process dies. Such a script ends by itself, and may be halfway
    /// through a write.
    pub(crate) spared: bool,
    /// Bash that runs after the shell's state is replayed, and before the source.
    pub(crate) prelude: String,
    /// Bash that runs after a kill, to remove the files that the script would have removed. It may run twice.
    pub(crate) cleanup: String,
    /// The agent's part of the marker that the script's processes carry, so that they can be ended with the agent.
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
            max_output: None,
            role: None,
            detached: false,
            spared: false,
            prelude: String::new(),
            cleanup: String::new(),
            owner: String::new(),
        }
    }

    /// Gives the script these bytes to read, unless it runs on a terminal. A lost connection can cut them short, so
    /// have the script check their count before it relies on them.
    #[must_use]
    pub fn stdin(self, bytes: impl Into<Bytes>) -> Self {
        Self { stdin: Stdin::Bytes(bytes.into()), ..self }
    }

    /// Lets the caller write to the script through [`Running::take_stdin`](crate::Running::take_stdin).
    #[must_use]
    pub fn streaming_stdin(self) -> Self {
        Self { stdin: Stdin::Stream, ..self }
    }

    /// Ends the script after this long.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Ends the script when the token is cancelled.
    #[must_use]
    pub fn cancellation(self, token: &CancellationToken) -> Self {
        Self { cancellation: token.clone(), ..self }
    }

    /// Calls back every 10 s while the script runs, with the time so far.
    #[must_use]
    pub fn on_activity(self, callback: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        Self { activity: Some(Arc::new(callback)), ..self }
    }

    /// Starts the script in this directory, which may be relative, without moving the shell. Raw scripts ignore this.
    #[must_use]
    pub fn workdir(self, directory: impl Into<String>) -> Self {
        Self { workdir: Some(directory.into()), ..self }
    }

    /// Has this bash run if the script is killed, once its processes are gone. It may run twice.
    #[must_use]
    pub fn after_kill(self, cleanup: impl Into<String>) -> Self {
        Self { cleanup: cleanup.into(), ..self }
    }

    /// Runs the script on a terminal.
    #[must_use]
    pub fn pty(self) -> Self {
        Self { pty: true, ..self }
    }

    /// Tells the backend whose script this is. Unless told, a raw script is a [`Role::Tool`] and any other is the
    /// user's. A raw script that runs the user's code has to say so.
    #[must_use]
    pub fn role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Sets the most bytes that [`Shell::raw`](crate::Shell::raw) collects; 64 MiB unless told.
    #[must_use]
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: Some(bytes), ..self }
    }

    /// What becomes of the script if this process dies.
    pub(crate) fn after_crash(&self) -> AfterCrash {
        match (self.detached, self.spared) {
            (true, _) => AfterCrash::Adopted,
            (false, true) => AfterCrash::Finishes,
            (false, false) => AfterCrash::Killed,
        }
    }

    /// Adds bash to what runs after a kill, keeping what the caller asked for.
    pub(crate) fn add_cleanup(&mut self, cleanup: &str) {
        self.cleanup.push('\n');
        self.cleanup.push_str(cleanup);
    }

    /// Drops the options that this way of running cannot honour, and warns of each.
    pub(crate) fn fit_to(&mut self, way: Way) {
        let warn = |advice: &str| tracing::warn!("a script's option is ignored. {advice}");
        if matches!(way, Way::Raw | Way::StartRaw) && self.workdir.take().is_some() {
            warn("A raw script has no workdir. Begin it with `cd` instead.");
        }
        if matches!(way, Way::Execute | Way::Raw) && matches!(self.stdin, Stdin::Stream) {
            // Nobody could write to the stream, so a script that read it would wait until its timeout.
            self.stdin = Stdin::Empty;
            warn("Only Shell::start and Shell::start_raw can stream stdin. Use Script::stdin instead.");
        }
        if way != Way::Raw && self.max_output.take().is_some() {
            warn("Only Shell::raw honours Script::max_output.");
        }
        if self.pty && matches!(self.stdin, Stdin::Bytes(_)) {
            warn("A script on a terminal is not given the bytes of Script::stdin. Stream them instead.");
        }
    }
}

/// The ways in which a [`Shell`](crate::Shell) can run a script, each named after its method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Execute,
    Start,
    Raw,
    StartRaw,
}

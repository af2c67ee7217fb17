//! Follows one script to its end, and ends its whole tree when it must.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::environment::Lease;
use crate::tree::Tree;
use crate::{Error, Event, Process, Script, SpawnRequest, Stdin, StdinWriter, random_id};

const ACTIVITY_INTERVAL: Duration = Duration::from_secs(10);
/// How long to wait for a script to name its process, and for its last output after a kill.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3_600);
const GREETING: &str = "\x1etoolyard ";
const MAX_NOISE: usize = 64 << 10;

/// How a script ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// By itself, with this code.
    Exited(i32),
    /// Its time ran out, and its tree was killed.
    TimedOut,
    /// It was cancelled, and its tree was killed.
    Cancelled,
}

impl Ending {
    /// The script's own code, 124 for a timeout or 130 for a cancellation.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::TimedOut => 124,
            Self::Cancelled => 130,
        }
    }
}

/// What a [`Running`] script did next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    /// It wrote these exact bytes to stdout.
    Stdout(Bytes),
    /// It wrote these exact bytes to stderr.
    Stderr(Bytes),
    /// It has ended, and all its output has been delivered.
    End(Ending),
}

/// All that a raw script wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawOutput {
    /// Its exact stdout.
    pub stdout: Vec<u8>,
    /// Its exact stderr.
    pub stderr: Vec<u8>,
    /// How it ended.
    pub ending: Ending,
}

enum Phase {
    Live,
    /// To be killed once its process id is known, or at this time without it.
    Doomed(Ending, Instant),
    Killing(Ending, JoinHandle<()>),
    Killed(Ending, Instant),
    Over(Result<Ending, Error>),
}

/// A started script. Dropping it before its end kills its tree.
pub struct Running {
    lease: Lease,
    process: Option<Box<dyn Process>>,
    tree: Tree,
    phase: Phase,
    /// What came before the greeting, until that has arrived.
    noise: Option<Vec<u8>>,
    pty: bool,
    /// Whether it runs on when contact is lost.
    detached: bool,
    started: Instant,
    deadline: Instant,
    next_activity: Instant,
    activity: Option<Arc<dyn Fn(Duration) + Send + Sync>>,
    cancellation: CancellationToken,
}

impl Running {
    /// Starts `source` under the limits of `script`.
    pub(crate) async fn start(lease: Lease, source: &str, script: Script) -> Result<Self, Error> {
        let (tree, marking) = lease.new_tree(&script)?;
        let Script { stdin, pty, detached, timeout, activity, cancellation, mut cleanup, .. } = script;
        if pty && !lease.capabilities.pty {
            return Err(Error::Unsupported("pty=true; run the command without it"));
        }
        if matches!(stdin, Stdin::Stream) && !lease.capabilities.stdin {
            return Err(Error::Unsupported("writing to a running process"));
        }
        let timeout = timeout.unwrap_or(Duration::from_secs(lease.setup.settings.timeout)).min(LONGEST_TIMEOUT);
        let scratch = pty.then(|| format!("toolyard.{}", random_id()));
        cleanup.extend(scratch.iter().map(|name| format!("\nrm -f -- \"${{TMPDIR:-/tmp}}/{name}\"")));
        let tree = Tree { cleanup, ..tree };
        // The id lets a second script find the tree, and the marks find those that have left it.
        let script = format!("printf '\\036toolyard %d\\n' $$ >&2; {marking}{source}");
        let started = Instant::now();
        let mut running = Self {
            lease,
            process: None,
            tree,
            phase: Phase::Live,
            noise: Some(Vec::new()),
            pty,
            detached: false,
            started,
            deadline: started + timeout,
            next_activity: started + ACTIVITY_INTERVAL,
            activity,
            cancellation,
        };
        if running.cancellation.is_cancelled() {
            running.phase = Phase::Over(Ok(Ending::Cancelled));
            return Ok(running);
        }
        let backend = Arc::clone(&running.lease.backend);
        tokio::select! {
            biased;
            spawned = backend.spawn(SpawnRequest { script, stdin, pty, detached, urgent: false, scratch }) => match spawned {
                Ok(process) => running.process = Some(process),
                Err(cause) => {
                    // Only a script that serves a call reports its activity.
                    if running.activity.is_some() {
                        running.lease.note_told(&cause);
                    }
                    running.fail(cause.clone());
                    return Err(cause);
                }
            },
            () = running.cancellation.cancelled() => running.abandon(Ok(Ending::Cancelled)),
            () = running.lease.closing.cancelled() => running.abandon(Ok(Ending::Cancelled)),
        }
        // Waiting for a connection or a cold start is not the command's time.
        running.deadline = Instant::now() + timeout;
        Ok(running)
    }

    /// The script's input, if it was started with a streaming one or on a terminal.
    pub fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.as_mut()?.take_stdin()
    }

    /// The next output, or the end. Limits are enforced while this is awaited. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Output, Error> {
        loop {
            self.advance();
            let (live, alarm) = match &self.phase {
                Phase::Over(ending) => return ending.clone().map(Output::End),
                Phase::Live => (true, self.deadline.min(self.next_activity)),
                Phase::Doomed(_, at) | Phase::Killed(_, at) => (false, *at),
                Phase::Killing(..) => (false, self.started + LONGEST_TIMEOUT),
            };
            let (process, phase) = (&mut self.process, &mut self.phase);
            let event = async { if let Some(process) = process { process.next().await } else { pending().await } };
            let killed = async {
                let Phase::Killing(ending, task) = phase else { return pending().await };
                _ = task.await;
                *ending
            };
            tokio::select! {
                biased;
                ending = killed => self.phase = Phase::Killed(ending, Instant::now() + PATIENCE),
                event = event => if let Some(output) = self.receive(event) { return Ok(output) },
                () = self.cancellation.cancelled(), if live => {}
                () = self.lease.closing.cancelled(), if live => {}
                () = sleep_until(alarm) => {}
            }
        }
    }

    /// Ends the script's tree. [`Running::next`] then delivers the rest of its output and [`Ending::Cancelled`].
    pub fn stop(&mut self) {
        self.doom(Ending::Cancelled);
    }

    /// After the end, kills whatever the script left running.
    pub async fn kill_leftovers(self) {
        let (lease, tree) = (self.lease.clone(), Tree { cleanup: String::new(), ..self.tree.clone() });
        drop(self);
        lease.kill(&tree).await;
    }

    /// Lets it run on past its timeout and its call, and says how to find it.
    #[cfg(feature = "tools")]
    pub(crate) fn lift_limits(&mut self) -> Tree {
        self.deadline = self.started + LONGEST_TIMEOUT;
        (self.cancellation, self.activity) = (CancellationToken::new(), None);
        (self.detached, self.tree.cleanup) = (!self.pty, String::new());
        self.lease.track(&self.tree);
        self.tree.clone()
    }

    /// Reads to the end, stopping the script if it prints more than `max_bytes`.
    pub(crate) async fn collect(mut self, max_bytes: usize) -> Result<RawOutput, Error> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while stdout.len() + stderr.len() <= max_bytes {
            match self.next().await? {
                Output::Stdout(bytes) => stdout.extend_from_slice(&bytes),
                Output::Stderr(bytes) => stderr.extend_from_slice(&bytes),
                Output::End(ending) => return Ok(RawOutput { stdout, stderr, ending }),
            }
        }
        Err(Error::OutputTooLarge(max_bytes))
    }

    fn doom(&mut self, ending: Ending) {
        if matches!(self.phase, Phase::Live) {
            self.phase = Phase::Doomed(ending, Instant::now() + PATIENCE);
        }
    }

    /// Looks at the clock and the tokens on every turn, so that a flood of output cannot put them off.
    fn advance(&mut self) {
        let now = Instant::now();
        if self.cancellation.is_cancelled() || self.lease.closing.is_cancelled() {
            self.doom(Ending::Cancelled);
        } else if now >= self.deadline {
            self.doom(Ending::TimedOut);
        } else if now >= self.next_activity {
            self.next_activity = now + ACTIVITY_INTERVAL;
            self.activity.iter().for_each(|callback| callback(now - self.started));
        }
        match self.phase {
            Phase::Doomed(ending, at) if self.tree.root.is_some() || self.process.is_none() || now >= at => {
                self.phase = match self.lease.kill_later(self.tree.clone(), None) {
                    Some(task) => Phase::Killing(ending, task),
                    None => Phase::Killed(ending, now),
                };
            }
            Phase::Killed(ending, _) if self.process.is_none() => self.phase = Phase::Over(Ok(ending)),
            Phase::Killed(ending, at) if now >= at => self.abandon(Ok(ending)),
            _ => {}
        }
    }

    fn receive(&mut self, event: Result<Event, Error>) -> Option<Output> {
        match event {
            Ok(Event::Stdout(bytes)) if self.pty => return self.after_greeting(bytes).map(Output::Stdout),
            Ok(Event::Stdout(bytes)) => return Some(Output::Stdout(bytes)),
            Ok(Event::Stderr(bytes)) => return self.after_greeting(bytes).map(Output::Stderr),
            _ if !matches!(self.phase, Phase::Live) => self.process = None,
            Ok(Event::Exit(code)) => {
                self.process = None;
                self.phase = Phase::Over(self.noise.take().map_or(Ok(Ending::Exited(code)), |noise| {
                    let said = String::from_utf8_lossy(&noise);
                    Err(Error::Unavailable(format!(
                        "bash ended with status {code} before the command began. {}",
                        said.trim()
                    )))
                }));
            }
            Err(cause) => self.fail(cause),
        }
        None
    }

    fn after_greeting(&mut self, bytes: Bytes) -> Option<Bytes> {
        let Some(noise) = &mut self.noise else { return Some(bytes) };
        noise.drain(..noise.len().saturating_sub(MAX_NOISE));
        noise.extend_from_slice(&bytes);
        let (root, end) = find_greeting(noise)?;
        self.tree.root = root;
        self.lease.track(&self.tree);
        let rest = noise.split_off(end + 1);
        self.noise = None;
        (!rest.is_empty()).then(|| rest.into())
    }

    fn fail(&mut self, cause: Error) {
        if matches!(cause, Error::Lost(_)) && !self.detached {
            // A restarted sandbox reuses process ids, so the root counts only if a marked process vouches for it.
            self.tree.doubtful = true;
            self.abandon(Err(cause));
        } else {
            self.process = None;
            self.phase = Phase::Over(Err(cause));
        }
    }

    /// Gives up on the script without waiting, and leaves the killing to the environment.
    fn abandon(&mut self, ending: Result<Ending, Error>) {
        self.lease.kill_later(self.tree.clone(), self.process.take());
        self.phase = Phase::Over(ending);
    }
}

/// The process id that a script has printed, and where its line ends.
fn find_greeting(bytes: &[u8]) -> Option<(Option<u32>, usize)> {
    let start = memchr::memmem::find(bytes, GREETING.as_bytes())? + GREETING.len();
    let end = start + memchr::memchr(b'\n', &bytes[start..])?;
    Some((String::from_utf8_lossy(&bytes[start..end]).trim().parse().ok().filter(|root| *root > 1), end))
}

/// Waits a moment for a script that was given up to name its process.
pub(crate) async fn await_root(process: &mut dyn Process) -> Option<u32> {
    let greeted = async {
        let mut seen = Vec::new();
        while let Ok(Event::Stdout(bytes) | Event::Stderr(bytes)) = process.next().await {
            seen.drain(..seen.len().saturating_sub(MAX_NOISE));
            seen.extend_from_slice(&bytes);
            if let Some((root, _)) = find_greeting(&seen) {
                return root;
            }
        }
        None
    };
    tokio::time::timeout(PATIENCE, greeted).await.ok()?
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Live | Phase::Doomed(..)) {
            self.abandon(Ok(Ending::Cancelled));
        }
        self.lease.forget(&self.tree);
    }
}

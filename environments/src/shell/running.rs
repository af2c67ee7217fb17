//! Follows one script to its end, and has its whole tree killed when it must.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::pool::environment::Lease;
use crate::reaper::Kill;
use crate::reaper::greeting::{GREETING_PATIENCE, GreetingFinder, PRINT_GREETING};
use crate::reaper::tree::{AfterCrash, Tree};
use crate::shell::script::ActivityListener;
use crate::{
    Capability, Ending, Error, ErrorKind, Event, Output, Process, RawOutput, Script, SpawnRequest, Stdin, StdinWriter,
    random_id,
};

const ACTIVITY_INTERVAL: Duration = Duration::from_secs(10);
/// How long to wait for a script's last output after its tree has been killed.
const LAST_OUTPUT_PATIENCE: Duration = Duration::from_secs(2);
/// Stands for no time limit. A longer one could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3_600);
/// Unless the backend says otherwise, starting a script may take as long as the script may run, within these bounds.
const SHORTEST_SPAWN_DEADLINE: Duration = Duration::from_secs(20);
const LONGEST_SPAWN_DEADLINE: Duration = Duration::from_secs(180);

/// How far a script has come. One that ends by itself goes from `Live` straight to `Over`.
enum Phase {
    Live,
    /// The script is to be killed. That waits until its greeting has named its root, or until this time.
    AwaitingRoot {
        ending: Ending,
        until: Instant,
    },
    /// The reaper is sweeping for the script's tree.
    Killing {
        ending: Ending,
        kill: Kill,
    },
    /// The sweep has ended. The script's last output is read until its process ends, or until this time.
    Draining {
        ending: Ending,
        until: Instant,
    },
    /// Contact has been lost. The kill of what is left finds out whether the sandbox has stopped, and why.
    Inquiring {
        cause: Error,
        kill: Kill,
    },
    Over(Result<Ending, Error>),
}

/// A started script. Dropping it before its end kills its tree.
pub struct Running {
    lease: Lease,
    /// `None` once the process has ended or has been given up.
    process: Option<Box<dyn Process>>,
    tree: Tree,
    phase: Phase,
    /// `None` once the greeting has arrived.
    greeting_finder: Option<GreetingFinder>,
    kill_failure: Option<Error>,
    is_on_pty: bool,
    /// Whether the script is a job that runs on when contact is lost.
    outlives_contact: bool,
    /// How many losses the sandbox had outlived when the script started, if it can outlive any.
    earlier_losses: Option<usize>,
    started: Instant,
    deadline: Instant,
    next_activity: Instant,
    activity: Option<ActivityListener>,
    cancellation: CancellationToken,
    /// Cancelled when the environment's closing reaches scripts of this kind.
    closing: CancellationToken,
}

impl Running {
    /// Starts `source` under the limits of `script`, whose own source is not used.
    pub(crate) async fn start(lease: Lease, source: &str, script: Script) -> Result<Self, Error> {
        check_capabilities(&lease, &script)?;
        let after_crash = script.after_crash();
        // A raw script may be part of a write that closing waits for.
        let closing = if after_crash == AfterCrash::Finishes { lease.killing.clone() } else { lease.closing.clone() };
        if closing.is_cancelled() {
            return Err(Error::environment_closed());
        }
        let (mut tree, marking) = lease.reaper.mark(&script.owner, after_crash);
        tree.cleanup = script.cleanup;
        let scratch = script.pty.then(|| format!("toolyard.{}", random_id()));
        if let Some(name) = &scratch {
            tree.cleanup.push_str(&format!("\nrm -f -- \"${{TMPDIR:-/tmp}}/{name}\""));
        }
        let request = SpawnRequest {
            script: [PRINT_GREETING, &marking, source].concat(),
            stdin: script.stdin,
            pty: script.pty,
            detached: script.detached,
            role: script.role.unwrap_or_default(),
            scratch,
        };
        let default_timeout = Duration::from_secs(lease.setup.settings.timeout);
        let time_limit = script.timeout.unwrap_or(default_timeout).min(LONGEST_TIMEOUT);
        let started = Instant::now();
        // This exists before the script is sent, so that dropping this future halfway kills whatever has begun.
        let mut running = Self {
            earlier_losses: lease.backend.partial_losses().map(|losses| losses.len()),
            lease,
            process: None,
            tree,
            phase: Phase::Live,
            greeting_finder: Some(GreetingFinder::default()),
            kill_failure: None,
            is_on_pty: script.pty,
            outlives_contact: false,
            started,
            deadline: started + time_limit,
            next_activity: started + ACTIVITY_INTERVAL,
            activity: script.activity,
            cancellation: script.cancellation,
            closing,
        };
        running.spawn(request, time_limit).await?;
        // Waiting for a turn, a connection or a cold start is not the script's time.
        running.deadline = Instant::now() + time_limit;
        Ok(running)
    }

    async fn spawn(&mut self, request: SpawnRequest, time_limit: Duration) -> Result<(), Error> {
        if self.cancellation.is_cancelled() {
            self.phase = Phase::Over(Ok(Ending::Cancelled));
            return Ok(());
        }
        let backend = Arc::clone(&self.lease.backend);
        let default_deadline = time_limit.clamp(SHORTEST_SPAWN_DEADLINE, LONGEST_SPAWN_DEADLINE);
        let deadline = backend.spawn_deadline().unwrap_or(default_deadline);
        let stalled = || Error::Lost(format!("the backend did not start the command in {} s", deadline.as_secs()));
        let spawned = tokio::select! {
            biased;
            spawned = timeout(deadline, backend.spawn(request)) => Some(spawned.unwrap_or_else(|_| Err(stalled()))),
            () = self.cancellation.cancelled() => None,
            () = self.closing.cancelled() => None,
        };
        match spawned {
            Some(Ok(process)) => {
                self.process = Some(process);
                self.lease.reaper.track(&self.tree);
            }
            None => self.abandon(Ok(Ending::Cancelled)),
            Some(Err(cause)) => {
                if self.serves_a_call() {
                    self.lease.note_told(&cause);
                }
                self.fail(cause.clone());
                return Err(cause);
            }
        }
        Ok(())
    }

    /// The script's input, if it was started with a streaming one or on a terminal.
    pub fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.as_mut()?.take_stdin()
    }

    /// The next output, or the end. Limits are enforced while this is awaited. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Output, Error> {
        loop {
            // The clock and the tokens are looked at on every turn, so that a flood of output cannot put them off.
            self.check_limits();
            self.advance_kill();
            let alarm = match &mut self.phase {
                Phase::Over(ending) => return ending.clone().map(Output::End),
                Phase::Inquiring { cause, kill } => {
                    self.closing.run_until_cancelled(self.cancellation.run_until_cancelled(kill)).await;
                    let cause = cause.clone();
                    self.phase = Phase::Over(Err(self.with_loss_of_files(cause)));
                    continue;
                }
                Phase::Live => self.deadline.min(self.next_activity),
                Phase::AwaitingRoot { until, .. } | Phase::Draining { until, .. } => *until,
                Phase::Killing { .. } => self.started + LONGEST_TIMEOUT,
            };
            let is_live = matches!(self.phase, Phase::Live);
            tokio::select! {
                biased;
                (ending, result) = end_of_kill(&mut self.phase) => {
                    self.kill_failure = result.err();
                    self.phase = Phase::Draining { ending, until: Instant::now() + LAST_OUTPUT_PATIENCE };
                }
                event = next_event(&mut self.process) => {
                    if let Some(output) = self.receive(event) {
                        return Ok(output);
                    }
                }
                () = self.cancellation.cancelled(), if is_live => {}
                () = self.closing.cancelled(), if is_live => {}
                () = sleep_until(alarm) => {}
            }
        }
    }

    /// Ends the script's tree. [`Running::next`] then delivers the rest of its output and [`Ending::Cancelled`].
    pub fn stop(&mut self) {
        self.begin_kill(Ending::Cancelled);
    }

    /// After the script's end, kills whatever it left running. A failure is logged.
    pub async fn kill_leftovers(self) {
        let reaper = Arc::clone(&self.lease.reaper);
        let leftovers = Tree { cleanup: String::new(), ..self.tree.clone() };
        drop(self);
        _ = reaper.kill(&leftovers).await;
    }

    /// After [`Ending::TimedOut`] or [`Ending::Cancelled`], why some of the script's processes may still be running.
    /// `None` means that the kill found none left.
    pub fn kill_failure(&self) -> Option<&Error> {
        self.kill_failure.as_ref()
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Lets the script run on after its call has returned, until `timeout` from its start, or with no limit.
    pub(crate) fn detach_from_call(&mut self, timeout: Option<Duration>) {
        self.deadline = self.started + timeout.unwrap_or(LONGEST_TIMEOUT).min(LONGEST_TIMEOUT);
        self.cancellation = CancellationToken::new();
        self.activity = None;
    }

    /// Makes a job of a script that has finished starting: it has no time limit, and its cleanup is no longer run.
    /// Returns how to find its processes.
    pub(crate) fn lift_limits(&mut self) -> Tree {
        self.detach_from_call(None);
        self.outlives_contact = !self.is_on_pty;
        self.tree.cleanup.clear();
        self.lease.reaper.track(&self.tree);
        self.tree.clone()
    }

    /// Reads to the end, stopping the script if it prints more than `max_bytes`.
    pub(crate) async fn collect(mut self, max_bytes: usize) -> Result<RawOutput, Error> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        while stdout.len() + stderr.len() <= max_bytes {
            match self.next().await? {
                Output::Stdout(bytes) => stdout.extend_from_slice(&bytes),
                Output::Stderr(bytes) => stderr.extend_from_slice(&bytes),
                Output::End(ending) => {
                    return Ok(RawOutput { stdout, stderr, ending, kill_failure: self.kill_failure.take() });
                }
            }
        }
        Err(Error::OutputTooLarge(max_bytes))
    }

    fn check_limits(&mut self) {
        let now = Instant::now();
        if self.cancellation.is_cancelled() || self.closing.is_cancelled() {
            self.begin_kill(Ending::Cancelled);
        } else if now >= self.deadline {
            self.begin_kill(Ending::TimedOut);
        } else if now >= self.next_activity {
            self.next_activity = now + ACTIVITY_INTERVAL;
            if let Some(listener) = &self.activity {
                listener(now - self.started);
            }
        }
    }

    fn begin_kill(&mut self, ending: Ending) {
        if matches!(self.phase, Phase::Live) {
            self.phase = Phase::AwaitingRoot { ending, until: Instant::now() + GREETING_PATIENCE };
        }
    }

    /// Moves a kill on to its next phase, if what it was waiting for has come or its time is up.
    fn advance_kill(&mut self) {
        let has_ended = self.process.is_none();
        match self.phase {
            Phase::AwaitingRoot { ending, until }
                if self.tree.root.is_some() || has_ended || Instant::now() >= until =>
            {
                let kill = self.lease.reaper.start_kill(self.tree.clone(), None);
                self.phase = Phase::Killing { ending, kill };
            }
            Phase::Draining { ending, .. } if has_ended => self.phase = Phase::Over(Ok(ending)),
            Phase::Draining { ending, until } if Instant::now() >= until => self.abandon(Ok(ending)),
            _ => {}
        }
    }

    /// Handles one event of the process, and returns what the caller is to see of it.
    fn receive(&mut self, event: Result<Event, Error>) -> Option<Output> {
        match event {
            // A terminal has only one stream, so there the greeting comes on stdout.
            Ok(Event::Stdout(bytes)) if self.is_on_pty => return self.after_greeting(bytes).map(Output::Stdout),
            Ok(Event::Stdout(bytes)) => return Some(Output::Stdout(bytes)),
            Ok(Event::Stderr(bytes)) => return self.after_greeting(bytes).map(Output::Stderr),
            // How a script that is being killed exits says nothing, and the kill goes on for the rest of its tree.
            _ if !matches!(self.phase, Phase::Live) => self.process = None,
            Ok(Event::Exit(code)) => {
                self.process = None;
                self.phase = Phase::Over(self.ending_for_exit(code));
            }
            Err(cause) => self.fail(cause),
        }
        None
    }

    fn ending_for_exit(&self, code: i32) -> Result<Ending, Error> {
        let Some(finder) = &self.greeting_finder else { return Ok(Ending::Exited(code)) };
        Err(Error::Unavailable(format!("bash ended with status {code} before the command began. {}", finder.noise())))
    }

    /// Returns the part of the bytes that follows the greeting, if any does.
    fn after_greeting(&mut self, bytes: Bytes) -> Option<Bytes> {
        let Some(finder) = &mut self.greeting_finder else { return Some(bytes) };
        let greeting = finder.push(&bytes)?;
        self.greeting_finder = None;
        self.tree.root = greeting.root;
        self.lease.reaper.track(&self.tree);
        Some(greeting.rest).filter(|rest| !rest.is_empty())
    }

    fn fail(&mut self, cause: Error) {
        if cause.kind() == ErrorKind::Lost && !self.outlives_contact {
            // What was lost may have been the sandbox, whose successor reuses process ids.
            self.tree.root_is_doubtful = true;
            let kill = self.lease.reaper.start_kill(self.tree.clone(), self.process.take());
            let is_worth_asking = self.serves_a_call() && self.earlier_losses.is_some();
            self.phase = if is_worth_asking { Phase::Inquiring { cause, kill } } else { Phase::Over(Err(cause)) };
        } else {
            self.process = None;
            self.phase = Phase::Over(Err(cause));
        }
    }

    /// Explains a lost contact by the loss that the sandbox has had since the script started, if it has had one.
    fn with_loss_of_files(&self, cause: Error) -> Error {
        let losses = self.lease.backend.partial_losses().unwrap_or_default();
        let Some(account) = losses.iter().skip(self.earlier_losses.unwrap_or_default()).next_back() else {
            return cause;
        };
        self.lease.note_told_of_loss();
        Error::Lost(account.trim_end_matches('.').to_owned())
    }

    /// Only a script that serves a call has someone listening to its activity.
    fn serves_a_call(&self) -> bool {
        self.activity.is_some()
    }

    /// Gives up on the script without waiting, and leaves the killing to the reaper.
    fn abandon(&mut self, ending: Result<Ending, Error>) {
        drop(self.lease.reaper.start_kill(self.tree.clone(), self.process.take()));
        self.phase = Phase::Over(ending);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Live | Phase::AwaitingRoot { .. }) {
            self.abandon(Ok(Ending::Cancelled));
        }
        self.lease.reaper.forget(&self.tree);
    }
}

fn check_capabilities(lease: &Lease, script: &Script) -> Result<(), Error> {
    if script.pty && !lease.capabilities.has(Capability::Pty) {
        return Err(Error::Unsupported("pty=true; run the command without it"));
    }
    if matches!(script.stdin, Stdin::Stream) && !lease.capabilities.has(Capability::Stdin) {
        return Err(Error::Unsupported("writing to a running process"));
    }
    Ok(())
}

/// Waits for the sweep of the `Killing` phase. In any other phase it waits for ever.
async fn end_of_kill(phase: &mut Phase) -> (Ending, Result<(), Error>) {
    match phase {
        Phase::Killing { ending, kill } => (*ending, kill.await),
        _ => pending().await,
    }
}

/// Waits for the process's next event, or for ever if there is no process.
async fn next_event(process: &mut Option<Box<dyn Process>>) -> Result<Event, Error> {
    match process {
        Some(process) => process.next().await,
        None => pending().await,
    }
}

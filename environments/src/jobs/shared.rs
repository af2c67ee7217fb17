//! One job, as its follower and the handles of its agents share it.

use std::sync::{Arc, OnceLock, Weak};

use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::Secrets;

use super::event::{JobEnd, JobEvent, KillReason, Listener};
use super::input::Input;
use super::output::JobOutput;
use super::record::Record;
use super::watch::Watch;
use crate::pool::environment::Environment;
use crate::reaper::tree::{Marks, Tree};
use crate::shell::output::Device;
use crate::{Error, Shell, StdinWriter};

/// How much of the output goes with the event of a job's end.
const EVENT_OUTPUT_CHARS: usize = 2_000;

/// Which process started a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Ours,
    /// A toolyard that has died.
    Adopted,
}

/// What a [`SharedJob`] is made from.
pub(super) struct Parts {
    pub(super) record: Record,
    pub(super) origin: Origin,
    pub(super) device: Device,
    pub(super) output: JobOutput,
    pub(super) stdin: Option<StdinWriter>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) listener: Option<Arc<dyn Listener>>,
}

pub(super) struct SharedJob {
    pub(super) record: Record,
    pub(super) origin: Origin,
    pub(super) device: Device,
    pub(super) input: Input,
    /// Tells the follower to kill the job.
    pub(super) stop: CancellationToken,
    /// Fires once the job's state is known. For an adopted job that takes a look at its spool.
    pub(super) state_known: CancellationToken,
    pub(super) ended: CancellationToken,
    /// Fires at each piece of output, and at the end.
    changes: watch::Sender<()>,
    state: Mutex<State>,
    listener: Option<Arc<dyn Listener>>,
    processes: OnceLock<Processes>,
}

struct State {
    output: JobOutput,
    watch: Watch,
    notifies_on_end: bool,
    /// The agents that can see the job and have not ended, nearest first. Events go to the first.
    agents: Vec<String>,
    kill_reason: Option<KillReason>,
    conclusion: Option<Conclusion>,
    /// Whether an agent has been shown how the job ended.
    is_result_read: bool,
}

/// How and when a job ended.
#[derive(Clone)]
pub(super) struct Conclusion {
    pub(super) end: JobEnd,
    pub(super) at: Timestamp,
    /// Why the kill failed, or that the job ran out of memory.
    pub(super) explanation: Option<String>,
}

impl Conclusion {
    pub(super) fn new(end: JobEnd) -> Self {
        Self { end, at: Timestamp::now(), explanation: None }
    }

    /// The end of a job that was to be killed: `end`, unless the kill failed.
    pub(super) fn of_kill(end: JobEnd, failure: Option<&Error>) -> Self {
        match failure {
            Some(failure) => Self { explanation: Some(failure.to_string()), ..Self::new(JobEnd::KillFailed) },
            None => Self::new(end),
        }
    }
}

/// How to find what a job has left running. A job that has ended does not keep its environment open.
struct Processes {
    environment: Weak<Environment>,
    marks: Marks,
}

impl SharedJob {
    pub(super) fn new(parts: Parts) -> Arc<Self> {
        let Parts { record, origin, device, output, stdin, secrets, listener } = parts;
        let ended = CancellationToken::new();
        let state_known = ended.child_token();
        if origin == Origin::Ours {
            state_known.cancel();
        }
        let state = State {
            output,
            watch: Watch::new(record.watch_patterns.clone(), secrets),
            notifies_on_end: record.notify_on_complete,
            agents: record.agents.clone(),
            kill_reason: None,
            conclusion: None,
            is_result_read: false,
        };
        Arc::new(Self {
            record,
            origin,
            device,
            input: Input::new(device, stdin, ended.clone()),
            stop: CancellationToken::new(),
            state_known,
            ended,
            changes: watch::Sender::new(()),
            state: Mutex::new(state),
            listener,
            processes: OnceLock::new(),
        })
    }

    /// Notes where the job runs, and which marks its processes carry there.
    pub(super) fn runs_in(&self, shell: &Shell, marks: Marks) {
        _ = self.processes.set(Processes { environment: Arc::downgrade(&shell.lease.environment()), marks });
    }

    pub(super) fn output(&self) -> MappedMutexGuard<'_, JobOutput> {
        MutexGuard::map(self.state.lock(), |state| &mut state.output)
    }

    /// Returns a receiver that wakes at each later piece of output, and at the end.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) fn conclusion(&self) -> Option<Conclusion> {
        self.state.lock().conclusion.clone()
    }

    pub(super) fn ended_at(&self) -> Option<Timestamp> {
        Some(self.state.lock().conclusion.as_ref()?.at)
    }

    /// Takes the job's next bytes.
    pub(super) fn receive(&self, bytes: &[u8]) {
        let mut state = self.state.lock();
        state.output.push(bytes);
        for event in state.watch.scan(bytes, Instant::now()) {
            if event == JobEvent::WatchDisabled {
                state.notifies_on_end = true;
            }
            self.announce(&state, event);
        }
        self.changes.send_replace(());
    }

    /// Records the job's end, and wakes whoever waits for it.
    pub(super) async fn finish(&self, conclusion: Conclusion) {
        {
            // The end and its event appear under one lock, so a job that is no longer awaited has sent its event.
            let mut state = self.state.lock();
            state.output.finish();
            if self.will_announce_end(&state) {
                let output = state.output.tail(EVENT_OUTPUT_CHARS);
                let kill_reason = state.kill_reason.unwrap_or(KillReason::WorkspaceClosed);
                self.announce(&state, JobEvent::Ended { end: conclusion.end, kill_reason, output });
            }
            state.conclusion = Some(conclusion);
        }
        self.ended.cancel();
        self.changes.send_replace(());
        self.input.release().await;
    }

    /// Whether the agent is to be told of the job's end. A kill that it asked for, or that ends it too, is no news.
    fn will_announce_end(&self, state: &State) -> bool {
        state.notifies_on_end && (!self.stop.is_cancelled() || state.kill_reason == Some(KillReason::Person))
    }

    fn announce(&self, state: &State, event: JobEvent) {
        if let (Some(listener), Some(agent)) = (&self.listener, state.agents.first()) {
            listener.tell(agent, &self.record, event);
        }
    }

    /// Tells the follower to kill the job, and returns at once. The first reason given stands.
    pub(super) fn request_kill(&self, reason: KillReason) {
        self.state.lock().kill_reason.get_or_insert(reason);
        self.stop.cancel();
    }

    /// Why the job was killed. If nobody asked for that, its environment was closed under it.
    pub(super) fn kill_reason(&self) -> KillReason {
        self.state.lock().kill_reason.unwrap_or(KillReason::WorkspaceClosed)
    }

    /// Kills what an ended job left running, as `server &` does. Its process ids may be reused by now, so only the
    /// marks count.
    pub(super) async fn kill_survivors(&self) -> Result<(), Error> {
        let Some(processes) = self.processes.get() else { return Ok(()) };
        let Some(environment) = processes.environment.upgrade() else { return Ok(()) };
        if environment.closing.is_cancelled() {
            return Ok(());
        }
        environment.reaper.kill(&Tree { marks: processes.marks.clone(), ..Tree::default() }).await
    }

    pub(super) fn belongs_to(&self, agent: &str) -> bool {
        self.state.lock().agents.iter().any(|known| known == agent)
    }

    /// Takes an ended agent off the job, and says whether any agent is left to see it.
    pub(super) fn outlives(&self, agent: &str) -> bool {
        let mut state = self.state.lock();
        state.agents.retain(|known| known != agent);
        !state.agents.is_empty()
    }

    /// Whether the job will still send this agent the event of its end.
    pub(super) fn is_awaited_by(&self, agent: &str) -> bool {
        let state = self.state.lock();
        let is_recipient = state.agents.first().is_some_and(|first| first == agent);
        is_recipient && state.conclusion.is_none() && self.will_announce_end(&state)
    }

    /// Notes that an agent has been shown the job's end, if it has ended.
    pub(super) fn note_result_read(&self) {
        let mut state = self.state.lock();
        state.is_result_read = state.conclusion.is_some();
    }

    pub(super) fn is_result_read(&self) -> bool {
        self.state.lock().is_result_read
    }
}

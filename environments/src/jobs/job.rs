//! One background job as the host knows it.

use std::io;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::{CompletionEvent, EventKind};
use toolyard_registry::CompletionQueue;

use super::checkpoint::Record;
use super::log::RollingLog;
use super::watch::{Notice, Watch};
use crate::environment::Environment;
use crate::output::TextDecoder;
use crate::shell::END_OF_INPUT;
use crate::tree::{Marks, Tree};
use crate::{Shell, StdinWriter, lock};

const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const EVENT_OUTPUT_CHARS: usize = 2_000;
const EVENT_COMMAND_CHARS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct End {
    pub(crate) exit_code: Option<i32>,
    pub(crate) completion_reason: &'static str,
    pub(crate) termination_source: &'static str,
}

impl End {
    pub(super) const LOST: Self =
        Self { exit_code: None, completion_reason: "lost", termination_source: "environment" };

    pub(super) fn exited(code: i32) -> Self {
        Self { exit_code: Some(code), completion_reason: "exited", termination_source: "" }
    }

    fn killed(source: &'static str) -> Self {
        Self { exit_code: Some(-15), completion_reason: "killed", termination_source: source }
    }
}

struct State {
    decoder: TextDecoder,
    log: RollingLog,
    watch: Watch,
    notify_on_complete: bool,
    /// The agents that can see it and are still there, nearest first.
    agents: Vec<String>,
    kill_source: &'static str,
    end: Option<(End, Timestamp)>,
    mid_line: bool,
}

pub(crate) struct Job {
    pub(crate) record: Record,
    pub(super) adopted: bool,
    pub(super) stop: CancellationToken,
    /// Fires once its state is known, which takes a look at the spool if it was adopted.
    pub(super) sighted: CancellationToken,
    ended: CancellationToken,
    state: Mutex<State>,
    stdin: tokio::sync::Mutex<Option<StdinWriter>>,
    events: Arc<CompletionQueue>,
    /// Where it ran and its marks there. A job that has ended does not keep its environment open.
    trail: OnceLock<(Weak<Environment>, Marks)>,
}

pub(super) fn now() -> i64 {
    Timestamp::now().as_second()
}

impl Job {
    pub(super) fn new(record: Record, stdin: Option<StdinWriter>, events: Arc<CompletionQueue>) -> Self {
        let state = State {
            decoder: TextDecoder::new(record.spool.is_none()),
            log: RollingLog::default(),
            watch: Watch::new(record.watch_patterns.clone()),
            notify_on_complete: record.notify_on_complete,
            agents: record.agents.clone(),
            kill_source: "shutdown",
            end: None,
            mid_line: false,
        };
        let ended = CancellationToken::new();
        let (stop, sighted) = (CancellationToken::new(), ended.child_token());
        let (state, trail) = (Mutex::new(state), OnceLock::new());
        Self { record, adopted: false, stop, sighted, ended, state, stdin: stdin.into(), events, trail }
    }

    /// Sub-agents died with the old process, so the job passes to the agent at the top.
    pub(super) fn adopt(mut record: Record, events: Arc<CompletionQueue>) -> Self {
        record.agents.drain(..record.agents.len().saturating_sub(1));
        Self { adopted: true, ..Self::new(record, None, events) }
    }

    pub(crate) fn end(&self) -> Option<End> {
        lock(&self.state).end.map(|(end, _)| end)
    }

    pub(super) fn ended_at(&self) -> Option<Timestamp> {
        lock(&self.state).end.map(|(_, at)| at)
    }

    pub(crate) fn uptime_seconds(&self) -> i64 {
        (self.ended_at().map_or_else(now, Timestamp::as_second) - self.record.started_at).max(0)
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn with_log<T>(&self, read: impl FnOnce(&mut RollingLog) -> T) -> T {
        read(&mut lock(&self.state).log)
    }

    pub(crate) async fn kill(&self, source: &'static str) {
        lock(&self.state).kill_source = source;
        self.stop.cancel();
        self.ended().await;
    }

    pub(super) fn runs_in(&self, shell: &Shell, marks: Marks) {
        _ = self.trail.set((Arc::downgrade(&shell.lease.environment()), marks));
    }

    /// Ends what the job left running, as `server &` does. Its process ids may be reused by now, so only the marks count.
    pub(crate) async fn kill_leftovers(&self) {
        if let Some((environment, marks)) = self.trail.get()
            && let Some(environment) = environment.upgrade().filter(|environment| !environment.closing.is_cancelled())
        {
            environment.kill(&Tree { marks: marks.clone(), ..Tree::default() }).await;
        }
    }

    pub(super) fn killed(&self) -> End {
        End::killed(lock(&self.state).kill_source)
    }

    pub(super) fn belongs_to(&self, agent: &str) -> bool {
        lock(&self.state).agents.iter().any(|known| known == agent)
    }

    /// Says whether anybody is left to see the job.
    pub(super) fn outlive(&self, agent: &str) -> bool {
        let agents = &mut lock(&self.state).agents;
        agents.retain(|known| known != agent);
        !agents.is_empty()
    }

    pub(super) fn receive(&self, bytes: &[u8]) {
        let mut state = lock(&self.state);
        let text = state.decoder.decode(bytes);
        state.log.push(&text);
        for notice in state.watch.scan(&text, Instant::now()) {
            match notice {
                Notice::Matched { pattern, line, suppressed } => {
                    let data = json!({"pattern": pattern, "output": line, "suppressed": suppressed});
                    self.announce(&state, EventKind::WatchMatched, &format!("printed {pattern:?}"), data);
                }
                Notice::Disabled => {
                    state.notify_on_complete = true;
                    let news = "matches its watch patterns too often; you will be told when it ends instead";
                    self.announce(&state, EventKind::WatchDisabled, news, json!({}));
                }
            }
        }
    }

    pub(super) async fn finish(&self, end: End) {
        {
            let mut state = lock(&self.state);
            let rest = state.decoder.finish();
            state.log.push(&rest);
            state.end = Some((end, Timestamp::now()));
            if state.notify_on_complete && !self.stop.is_cancelled() {
                let news = end.exit_code.map_or("was lost".to_owned(), |code| format!("ended with exit code {code}"));
                let mut data = json!(end);
                data["output"] = state.log.tail(EVENT_OUTPUT_CHARS).into();
                self.announce(&state, EventKind::ProcessCompleted, &news, data);
            }
        }
        self.ended.cancel();
        *self.stdin.lock().await = None;
    }

    fn announce(&self, state: &State, kind: EventKind, news: &str, mut data: Value) {
        let Some(agent) = state.agents.first() else { return };
        data["session_id"] = self.record.id.as_str().into();
        data["command"] = self.record.command.chars().take(EVENT_COMMAND_CHARS).collect::<String>().into();
        let message = format!("The background process {} {news}.", self.record.id);
        self.events.push(CompletionEvent::new(agent, kind, message, data));
    }

    /// A terminal's Enter key sends a carriage return.
    pub(crate) fn newline(&self) -> char {
        if self.record.spool.is_none() { '\r' } else { '\n' }
    }

    pub(crate) async fn write(&self, bytes: &[u8]) -> Result<(), String> {
        let mut rest = bytes;
        let write = async {
            let mut stdin = self.stdin.lock().await;
            let stdin = stdin.as_mut().ok_or(io::ErrorKind::NotConnected)?;
            stdin.write_all_buf(&mut rest).await?;
            stdin.flush().await
        };
        let cause = match self.ended.run_until_cancelled(tokio::time::timeout(WRITE_DEADLINE, write)).await {
            Some(Ok(Ok(()))) => {
                bytes
                    .last()
                    .inspect(|last| lock(&self.state).mid_line = !matches!(**last, b'\r' | b'\n' | END_OF_INPUT));
                return Ok(());
            }
            Some(Ok(Err(cause))) if cause.kind() == io::ErrorKind::NotConnected => {
                return Err(
                    "The process has no stdin: it was closed, did not survive a restart, or the backend has none."
                        .into(),
                );
            }
            Some(Ok(Err(cause))) => cause.to_string(),
            Some(Err(_)) => format!("it read nothing more for {} s", WRITE_DEADLINE.as_secs()),
            None => "it ended".to_owned(),
        };
        Err(format!("Only {} of {} bytes reached the process: {cause}.", bytes.len() - rest.len(), bytes.len()))
    }

    pub(crate) async fn close_stdin(&self) -> Result<(), String> {
        if self.record.spool.is_none() {
            // On a terminal the first Ctrl-D only ends an unfinished line.
            let presses = 1 + usize::from(lock(&self.state).mid_line);
            return self.write(&[END_OF_INPUT; 2][..presses]).await;
        }
        let close = async {
            let Some(mut stdin) = self.stdin.lock().await.take() else { return };
            _ = stdin.shutdown().await;
        };
        tokio::time::timeout(WRITE_DEADLINE, close)
            .await
            .map_err(|_| "The process is not reading its stdin.".to_owned())
    }
}

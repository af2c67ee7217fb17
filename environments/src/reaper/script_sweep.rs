//! Sweeps by running `kill_tree.sh` on the backend.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::target::{SIGKILL_PATIENCE, Target, kill_failed, outlived_sigkill};
use crate::shell::state::wrapper::STANDARD_PATH;
use crate::{Backend, Error, ErrorKind, Event, Role, SpawnRequest, compact_script, quote};

const KILL_TREE: &str = include_str!("kill_tree.sh");
/// The status with which `kill_tree.sh` says that a process is still running.
const STILL_RUNNING: i32 = 3;
/// How long the script may take, beyond the grace between SIGTERM and SIGKILL.
const SCRIPT_DEADLINE: Duration = Duration::from_secs(8);
/// What is added to the deadline for each tree, since the script's work grows with their number.
const DEADLINE_PER_TREE: Duration = Duration::from_millis(200);
/// How often a sweep is tried if contact is lost during it.
const ATTEMPTS: u32 = 3;
/// How long `kill_tree.sh` sleeps between two looks.
const POLL_MILLISECONDS: u128 = 50;
/// Kills that arrive while this many scripts are running wait, and then share one script. With two, a process that
/// ignores SIGTERM does not hold up every other kill for the length of the grace.
const SCRIPTS_AT_ONCE: usize = 2;

/// What a script is to do with its target.
#[derive(Clone, Copy)]
enum Sweep {
    Look,
    Kill,
}

/// Runs the sweeps of one environment.
pub(super) struct ScriptSweeper {
    backend: Arc<dyn Backend>,
    grace: Duration,
    waiting: Mutex<Vec<WaitingKill>>,
    script_slots: Semaphore,
}

struct WaitingKill {
    target: Target,
    result: oneshot::Sender<Result<(), Error>>,
}

impl ScriptSweeper {
    pub(super) fn new(backend: Arc<dyn Backend>, grace: Duration) -> Self {
        Self { backend, grace, waiting: Mutex::default(), script_slots: Semaphore::new(SCRIPTS_AT_ONCE) }
    }

    /// Whether any of the target's processes is running.
    pub(super) async fn any_alive(&self, target: &Target) -> Result<bool, Error> {
        self.sweep(Sweep::Look, target.clone()).await
    }

    /// Ends the target's processes and runs its cleanups. The future must be run to its end, because it may be
    /// carrying out other callers' kills as well.
    pub(super) async fn kill(&self, target: Target) -> Result<(), Error> {
        let (result, mut answer) = oneshot::channel();
        self.waiting.lock().push(WaitingKill { target, result });
        // Other kills that were set off at the same moment get to join this one.
        tokio::task::yield_now().await;
        let answer = tokio::select! {
            biased;
            answer = &mut answer => answer,
            slot = self.script_slots.acquire() => {
                let batch = std::mem::take(&mut *self.waiting.lock());
                self.kill_batch(batch).await;
                drop(slot);
                answer.await
            }
        };
        answer.unwrap_or_else(|_| Err(kill_failed("the kill was interrupted.")))
    }

    /// Runs only the target's cleanups, for processes that were ended in another way.
    pub(super) async fn clean_up(&self, target: &Target) {
        let mut cleanups = Target::default();
        target.cleanups().iter().for_each(|cleanup| cleanups.add_cleanup(cleanup));
        if !cleanups.cleanups().is_empty()
            && let Err(cause) = self.kill(cleanups).await
        {
            tracing::warn!("could not tidy up after a killed script: {cause}");
        }
    }

    async fn kill_batch(&self, batch: Vec<WaitingKill>) {
        if batch.is_empty() {
            return;
        }
        let mut everything = Target::default();
        batch.iter().for_each(|kill| everything.merge(&kill.target));
        let any_left = &self.sweep(Sweep::Kill, everything).await;
        let is_shared = batch.len() > 1;
        let answers = batch.into_iter().map(|WaitingKill { target, result }| async move {
            let is_left = match any_left {
                // The script does not say whose process was left, so each target is looked for by itself.
                Ok(true) if is_shared => self.any_alive(&target).await,
                other => other.clone(),
            };
            _ = result.send(is_left.and_then(|is_left| if is_left { Err(outlived_sigkill()) } else { Ok(()) }));
        });
        join_all(answers).await;
    }

    /// Returns whether any of the target's processes is running afterwards. Unlike a command, a sweep may be repeated.
    async fn sweep(&self, sweep: Sweep, mut target: Target) -> Result<bool, Error> {
        let mut attempt = 1;
        // The processes of a sandbox that is gone have ended with it.
        while !self.backend.has_ended() {
            match self.run_script(sweep, &target).await {
                Ok(0) => return Ok(false),
                Ok(STILL_RUNNING) => return Ok(true),
                Ok(status) => return Err(kill_failed(format!("the kill script failed with status {status}."))),
                Err(_) if self.backend.has_ended() => {}
                Err(cause) if cause.kind() == ErrorKind::Lost && attempt < ATTEMPTS => {
                    // What was lost may have been the sandbox, whose successor reuses process ids.
                    target.doubt_roots();
                    attempt += 1;
                }
                Err(cause) => {
                    return Err(kill_failed(format!("the sandbox was not reached. {cause}")).with_source(cause));
                }
            }
        }
        Ok(false)
    }

    async fn run_script(&self, sweep: Sweep, target: &Target) -> Result<i32, Error> {
        let function = match sweep {
            Sweep::Look => "look",
            Sweep::Kill => "kill_and_clean_up",
        };
        let script = format!("{}{}{function}", kill_tree_source(self.grace), aim_at(target));
        let run = async {
            let mut process = self.backend.spawn(SpawnRequest::new(script).with_role(Role::Reaper)).await?;
            loop {
                if let Event::Exit(status) = process.next().await? {
                    return Ok(status);
                }
            }
        };
        let trees = u32::try_from(target.marker_starts().len()).unwrap_or(u32::MAX);
        let deadline = SCRIPT_DEADLINE + self.grace + DEADLINE_PER_TREE * trees;
        let stalled = || Error::new(ErrorKind::Stalled, format!("It gave no answer in {} s.", deadline.as_secs()));
        timeout(deadline, run).await.unwrap_or_else(|_| Err(stalled()))
    }
}

/// Returns `kill_tree.sh` with its settings. What it is aimed at is left to be defined.
pub(super) fn kill_tree_source(grace: Duration) -> String {
    let grace_polls = grace.as_millis() / POLL_MILLISECONDS;
    let sigkill_seconds = SIGKILL_PATIENCE.as_secs();
    let settings = format!("grace_polls={grace_polls} sigkill_seconds={sigkill_seconds}");
    format!("export PATH={STANDARD_PATH}:$PATH LC_ALL=C\n{settings}\n{}", compact_script(KILL_TREE))
}

/// Returns a line of bash that defines the arrays which aim `kill_tree.sh` at the target.
fn aim_at(target: &Target) -> String {
    fn array(name: &str, words: impl Iterator<Item = String>) -> String {
        format!("{name}=({})", words.collect::<Vec<_>>().join(" "))
    }
    let arrays = [
        array("roots", target.roots().iter().map(u32::to_string)),
        array("doubtful_roots", target.doubtful_roots().iter().map(u32::to_string)),
        array("marks", target.mark_patterns().map(quote)),
        array("cleanups", target.cleanups().iter().map(quote)),
    ];
    arrays.join(" ") + "\n"
}

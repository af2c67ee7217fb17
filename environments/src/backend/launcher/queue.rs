//! Makes scripts take turns in a sandbox that allows only so many processes.
//!
//! The limit is divided into *slots*, one for each running script. Scripts that may run for a long time can take only
//! some of the slots, and kill scripts have slots of their own, so that neither kind can lock out what would end it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Error, Role, SpawnRequest, Stdin};

/// Each script is allowed nine processes: five for its channel and four for its children.
const PROCESSES_PER_SLOT: usize = 9;
/// The processes set aside for kill scripts, the watchdog, the sandbox's own, and channels that are being opened.
const RESERVED_PROCESSES: usize = 40;
const KILL_SLOTS: usize = 4;
/// The slots that long-running scripts never take, so that a short one can always look at them or answer them.
const SHORT_SLOTS: usize = 4;
/// `execute_code` needs three slots at once: its relay, the Python process and one tool call.
const FEWEST_SLOTS: usize = 3;
/// How long a script waits for a slot.
pub(super) const TURN_DEADLINE: Duration = Duration::from_secs(600);
/// How long a job waits for another job's slot. Jobs may never end, so a long wait would only hide the cause.
const JOB_DEADLINE: Duration = Duration::from_secs(20);
/// A kill script counts as stuck just before the third second, when bash tries a failed fork for the second time.
const KILL_PATIENCE: Duration = Duration::from_millis(2_500);

/// A sandbox's limit on processes and threads.
#[async_trait]
pub(crate) trait ProcessLimit: Send + Sync {
    /// The limit that the sandbox was made with.
    fn usual(&self) -> usize;

    /// Changes the limit while the sandbox runs, if that is possible.
    async fn set(&self, processes: usize);
}

/// Clones share the slots.
#[derive(Clone)]
pub(super) struct Queue {
    limit: Arc<dyn ProcessLimit>,
    slots: Arc<Semaphore>,
    /// A long-running script needs one of these as well as a slot.
    long_slots: Arc<Semaphore>,
    kill_slots: Arc<Semaphore>,
    /// Held while the limit is raised for a kill.
    raised: Arc<Mutex<()>>,
}

/// The right to run one script, until it is dropped. The default holds no slot, and is for a script that needs none.
#[derive(Default)]
pub(super) struct Ticket {
    permits: Vec<OwnedSemaphorePermit>,
    /// Puts a raised limit back when it is dropped.
    raised_limit: Option<DropGuard>,
}

impl Queue {
    pub(super) fn new(limit: Arc<dyn ProcessLimit>) -> Self {
        let slots = (limit.usual().saturating_sub(RESERVED_PROCESSES) / PROCESSES_PER_SLOT).max(FEWEST_SLOTS);
        let long_slots = slots.saturating_sub(SHORT_SLOTS).max(FEWEST_SLOTS - 1);
        Self {
            limit,
            slots: Arc::new(Semaphore::new(slots)),
            long_slots: Arc::new(Semaphore::new(long_slots)),
            kill_slots: Arc::new(Semaphore::new(KILL_SLOTS)),
            raised: Arc::default(),
        }
    }

    /// Waits until the sandbox has room for the script. Scripts are admitted in order of arrival.
    pub(super) async fn admit(&self, request: &SpawnRequest) -> Result<Ticket, Error> {
        let mut ticket = Ticket::default();
        if request.role == Role::Reaper {
            ticket.raised_limit = Some(self.raise_limit_if_stuck());
            ticket.permits.push(self.acquire(&self.kill_slots, 1, TURN_DEADLINE).await?);
            return Ok(ticket);
        }
        let streams_stdin = matches!(request.stdin, Stdin::Stream);
        let is_job = request.detached || (request.pty && streams_stdin);
        if is_job {
            ticket.permits.push(self.acquire(&self.long_slots, 1, JOB_DEADLINE).await?);
        } else if request.pty {
            ticket.permits.push(self.acquire(&self.long_slots, 1, TURN_DEADLINE).await?);
        } else if streams_stdin {
            // A script that only streams is a *relay*, such as the one that carries the tool calls of `execute_code`.
            // It serves a second script, which will hold a slot for just as long.
            ticket.permits.push(self.acquire(&self.long_slots, 2, TURN_DEADLINE).await?);
        }
        ticket.permits.push(self.acquire(&self.slots, 1, TURN_DEADLINE).await?);
        Ok(ticket)
    }

    /// How many more scripts could start now.
    pub(super) fn vacancies(&self) -> usize {
        self.slots.available_permits()
    }

    /// Waits until a limit that was raised for a kill has been put back.
    pub(super) async fn wait_for_usual_limit(&self) {
        drop(self.raised.lock().await);
    }

    async fn acquire(
        &self,
        slots: &Arc<Semaphore>,
        count: u32,
        deadline: Duration,
    ) -> Result<OwnedSemaphorePermit, Error> {
        if let Ok(Ok(permit)) = timeout(deadline, Arc::clone(slots).acquire_many_owned(count)).await {
            return Ok(permit);
        }
        let message = format!(
            "Nothing was started: the sandbox allows {} processes, and its commands and background jobs left no room \
             in {} s. Kill a job, or raise --pids-limit in TERMINAL_DOCKER_EXTRA_ARGS.",
            self.limit.usual(),
            deadline.as_secs()
        );
        Err(Error::Unavailable(message))
    }

    /// Doubles the limit if the returned guard is still held after [`KILL_PATIENCE`], and until it is dropped. A command
    /// that has used up the limit leaves no room for the script that is to end it.
    fn raise_limit_if_stuck(&self) -> DropGuard {
        let kill_ended = CancellationToken::new();
        let guard = kill_ended.clone().drop_guard();
        let limit = Arc::clone(&self.limit);
        let raised = Arc::clone(&self.raised);
        tokio::spawn(async move {
            let stuck = async {
                sleep(KILL_PATIENCE).await;
                raised.lock().await
            };
            if let Some(_raised) = kill_ended.run_until_cancelled(stuck).await {
                limit.set(2 * limit.usual()).await;
                kill_ended.cancelled().await;
                limit.set(limit.usual()).await;
            }
        });
        guard
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[derive(Default)]
    struct Recorded(parking_lot::Mutex<Vec<usize>>);

    #[async_trait]
    impl ProcessLimit for Recorded {
        fn usual(&self) -> usize {
            256
        }

        async fn set(&self, processes: usize) {
            self.0.lock().push(processes);
        }
    }

    fn fill(queue: &Queue, request: &SpawnRequest) -> Vec<Ticket> {
        std::iter::from_fn(|| tokio::task::unconstrained(queue.admit(request)).now_or_never()?.ok()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_leave_room_for_commands_and_nothing_holds_up_a_kill() {
        let queue = Queue::new(Arc::new(Recorded::default()));
        let job = SpawnRequest::default().detach();
        let command = SpawnRequest::default();
        let kill = SpawnRequest::default().with_role(Role::Reaper);
        let held = [&job, &command, &kill].map(|kind| fill(&queue, kind));
        assert_eq!(held.each_ref().map(Vec::len), [20, 4, 4]);
        let refusal = queue.admit(&job).await.err().unwrap();
        assert!(matches!(refusal, Error::Unavailable(message) if message.contains("allows 256 processes")));
        drop(held);
        assert_eq!(queue.vacancies(), 24);
    }

    #[tokio::test]
    async fn relays_leave_room_for_their_scripts_and_for_tool_calls() {
        let queue = Queue::new(Arc::new(Recorded::default()));
        let relays = fill(&queue, &SpawnRequest { stdin: Stdin::Stream, ..SpawnRequest::default() });
        assert_eq!(queue.vacancies(), relays.len() + SHORT_SLOTS);
    }

    #[tokio::test(start_paused = true)]
    async fn the_limit_is_raised_only_while_a_kill_is_stuck() {
        let limit = Arc::new(Recorded::default());
        let queue = Queue::new(limit.clone());
        for (seconds, changes) in [(1, &[][..]), (3, &[512, 256])] {
            let ticket = queue.admit(&SpawnRequest { role: Role::Reaper, ..SpawnRequest::default() }).await;
            sleep(Duration::from_secs(seconds)).await;
            drop(ticket);
            queue.wait_for_usual_limit().await;
            assert_eq!(*limit.0.lock(), changes);
        }
    }
}

//! Taking turns in a sandbox that allows only so many processes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Error, SpawnRequest, Stdin};

/// A channel's five, and four for what its script starts.
const PROCESSES_PER_SCRIPT: usize = 9;
const KILL_SLOTS: usize = 4;
/// For the kill scripts, the sandbox's own processes and channels that are being opened.
const RESERVED_PROCESSES: usize = 40;
/// Jobs and conversations never take these, so there is always a way to look at them or to answer them.
const SHORT_SLOTS: usize = 4;
/// A conversation is a relay, the script that it serves, and that script's calls.
const FEWEST_SLOTS: usize = 3;
const TURN_DEADLINE: Duration = Duration::from_secs(600);
/// Jobs may never end, so waiting long for one would only hide the cause.
const JOB_DEADLINE: Duration = Duration::from_secs(20);
/// Just under the three seconds after which bash tries a failed fork for the second time.
const KILL_PATIENCE: Duration = Duration::from_millis(2_500);

/// A sandbox's limit on processes and threads.
#[async_trait]
pub(crate) trait ProcessLimit: Send + Sync {
    fn usual(&self) -> usize;

    /// Changes it while the sandbox runs, if that is possible.
    async fn set(&self, processes: usize);
}

pub(super) struct Queue {
    limit: Arc<dyn ProcessLimit>,
    slots: Arc<Semaphore>,
    lasting: Arc<Semaphore>,
    kills: Arc<Semaphore>,
    /// Held while the limit is raised.
    raised: Arc<Mutex<()>>,
}

/// The right to run one script.
#[derive(Default)]
pub(super) struct Ticket {
    permits: Vec<OwnedSemaphorePermit>,
    _headroom: Option<DropGuard>,
}

impl Queue {
    pub(super) fn new(limit: Arc<dyn ProcessLimit>) -> Self {
        let slots = (limit.usual().saturating_sub(RESERVED_PROCESSES) / PROCESSES_PER_SCRIPT).max(FEWEST_SLOTS);
        let lasting = slots.saturating_sub(SHORT_SLOTS).max(FEWEST_SLOTS - 1);
        let [slots, lasting, kills] = [slots, lasting, KILL_SLOTS].map(|count| Arc::new(Semaphore::new(count)));
        Self { limit, slots, lasting, kills, raised: Arc::default() }
    }

    /// Waits in order of arrival.
    pub(super) async fn admit(&self, request: &SpawnRequest) -> Result<Ticket, Error> {
        let streams = matches!(request.stdin, Stdin::Stream);
        let slot = (&self.slots, 1, TURN_DEADLINE);
        let needs = match request {
            _ if request.urgent => vec![(&self.kills, 1, TURN_DEADLINE)],
            _ if request.detached || (request.pty && streams) => vec![(&self.lasting, 1, JOB_DEADLINE), slot],
            _ if request.pty => vec![(&self.lasting, 1, TURN_DEADLINE), slot],
            // Its holder talks to a second script, which will take a slot for just as long.
            _ if streams => vec![(&self.lasting, 2, TURN_DEADLINE), slot],
            _ => vec![slot],
        };
        let mut ticket = Ticket { permits: Vec::new(), _headroom: request.urgent.then(|| self.lend_headroom()) };
        for (semaphore, count, deadline) in needs {
            let permit = timeout(deadline, Arc::clone(semaphore).acquire_many_owned(count)).await;
            ticket.permits.push(permit.ok().and_then(Result::ok).ok_or_else(|| self.crowded(deadline))?);
        }
        Ok(ticket)
    }

    /// How many more scripts could start now.
    pub(super) fn vacancies(&self) -> usize {
        self.slots.available_permits()
    }

    /// Waits until the limit is the usual one.
    pub(super) async fn settle(&self) {
        drop(self.raised.lock().await);
    }

    /// A command that has used up the limit leaves no room for the script that is to end it.
    fn lend_headroom(&self) -> DropGuard {
        let (done, limit, raised) = (CancellationToken::new(), Arc::clone(&self.limit), Arc::clone(&self.raised));
        let guard = done.clone().drop_guard();
        tokio::spawn(async move {
            let stuck = async {
                sleep(KILL_PATIENCE).await;
                raised.lock().await
            };
            if let Some(_raised) = done.run_until_cancelled(stuck).await {
                limit.set(2 * limit.usual()).await;
                done.cancelled().await;
                limit.set(limit.usual()).await;
            }
        });
        guard
    }

    fn crowded(&self, waited: Duration) -> Error {
        Error::Unavailable(format!(
            "Nothing was started: the sandbox allows {} processes, and its commands and background jobs left no room \
             in {} s. Kill a job, or raise --pids-limit in TERMINAL_DOCKER_EXTRA_ARGS.",
            self.limit.usual(),
            waited.as_secs()
        ))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::lock;

    #[derive(Default)]
    struct Recorded(std::sync::Mutex<Vec<usize>>);

    #[async_trait]
    impl ProcessLimit for Recorded {
        fn usual(&self) -> usize {
            256
        }

        async fn set(&self, processes: usize) {
            lock(&self.0).push(processes);
        }
    }

    fn fill(queue: &Queue, request: &SpawnRequest) -> Vec<Ticket> {
        std::iter::from_fn(|| tokio::task::unconstrained(queue.admit(request)).now_or_never()?.ok()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_leave_room_for_commands_and_nothing_holds_up_a_kill() {
        let queue = Queue::new(Arc::new(Recorded::default()));
        let (command, job) = (SpawnRequest::default(), SpawnRequest { detached: true, ..SpawnRequest::default() });
        let held = [&job, &command, &SpawnRequest { urgent: true, ..command.clone() }].map(|kind| fill(&queue, kind));
        assert_eq!(held.each_ref().map(Vec::len), [20, 4, 4]);
        assert!(queue.admit(&job).await.err().unwrap().to_string().contains("allows 256 processes"));
        drop(held);
        assert_eq!(queue.vacancies(), 24);
    }

    #[tokio::test]
    async fn conversations_leave_room_for_their_scripts_and_for_calls() {
        let queue = Queue::new(Arc::new(Recorded::default()));
        let relays = fill(&queue, &SpawnRequest { stdin: Stdin::Stream, ..SpawnRequest::default() });
        assert_eq!(queue.vacancies(), relays.len() + SHORT_SLOTS);
    }

    #[tokio::test(start_paused = true)]
    async fn the_limit_is_raised_only_while_a_kill_is_stuck() {
        let limit = Arc::new(Recorded::default());
        let queue = Queue::new(limit.clone());
        for (seconds, changes) in [(1, &[][..]), (3, &[512, 256])] {
            let ticket = queue.admit(&SpawnRequest { urgent: true, ..SpawnRequest::default() }).await;
            sleep(Duration::from_secs(seconds)).await;
            drop(ticket);
            queue.settle().await;
            assert_eq!(*lock(&limit.0), changes);
        }
    }
}

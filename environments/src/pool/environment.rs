//! An [`Environment`]: one open connection to a sandbox, the leases that keep it open, and its closing.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::losses::Losses;
use crate::reaper::Reaper;
use crate::shell::login_state::Login;
use crate::{Backend, Capabilities, Error, ErrorKind, SandboxSpec, Setup};

/// How long closing waits for every [`CloseDelay`] to be dropped.
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// How long the backend may take to let go of the sandbox.
/// A cloud sandbox saves its disk while it closes, which can take minutes.
const CLOSE_DEADLINE: Duration = Duration::from_secs(300);

pub(crate) struct Environment {
    pub(crate) spec: SandboxSpec,
    pub(crate) setup: Arc<Setup>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) capabilities: Capabilities,
    pub(crate) reaper: Arc<Reaper>,
    /// Cancelled when closing begins. Commands are then stopped and refused.
    pub(crate) closing: CancellationToken,
    /// Cancelled once no [`CloseDelay`] holds up the closing. Raw scripts are then stopped and refused too.
    pub(crate) killing: CancellationToken,
    /// How many processes the kernel had killed for lack of memory, when that was last looked at.
    pub(crate) memory_kills_seen: AtomicU64,
    pub(crate) losses: Losses,
    /// The environments of other users in the same sandbox, by account. They are closed with this one.
    pub(super) other_users: AsyncMutex<HashMap<String, Arc<Environment>>>,
    login: OnceLock<Login>,
    usage: Mutex<Usage>,
    close_delays: TaskTracker,
    close_started: Once,
    /// Cancelled when closing has ended.
    closed: CancellationToken,
}

struct Usage {
    leases: usize,
    last_used: Instant,
}

impl Environment {
    /// Makes an environment that has yet to log in. It begins to refuse commands when `retired` is cancelled.
    pub(crate) fn new(
        spec: &SandboxSpec,
        setup: &Arc<Setup>,
        backend: Arc<dyn Backend>,
        capabilities: Capabilities,
        reaper: Arc<Reaper>,
        retired: &CancellationToken,
    ) -> Self {
        Self {
            spec: spec.clone(),
            setup: Arc::clone(setup),
            losses: Losses::new(Arc::clone(&backend)),
            backend,
            capabilities,
            reaper,
            closing: retired.child_token(),
            killing: CancellationToken::new(),
            memory_kills_seen: AtomicU64::new(0),
            other_users: AsyncMutex::default(),
            login: OnceLock::new(),
            usage: Mutex::new(Usage { leases: 0, last_used: Instant::now() }),
            close_delays: TaskTracker::new(),
            close_started: Once::new(),
            closed: CancellationToken::new(),
        }
    }

    pub(crate) fn set_login(&self, login: Login) {
        _ = self.login.set(login);
    }

    /// What logging in found out. Nobody but the opener sees an environment before that is known.
    pub(crate) fn login(&self) -> &Login {
        self.login.get_or_init(Login::default)
    }

    /// Starts the idle time afresh.
    pub(crate) fn touch(&self) {
        self.usage.lock().last_used = Instant::now();
    }

    /// How long it has been since the last lease ended, or `None` while one is held.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        let usage = self.usage.lock();
        (usage.leases == 0).then(|| usage.last_used.elapsed())
    }

    /// Makes closing wait until the returned guard is dropped. This fails once closing has begun.
    pub(crate) fn delay_close(&self) -> Result<CloseDelay, Error> {
        // The guard is made before the check, so a close that begins in between still waits for it.
        let delay = CloseDelay { _token: self.close_delays.token() };
        if self.closing.is_cancelled() {
            return Err(Error::environment_closed());
        }
        Ok(delay)
    }

    /// Ends every script and whatever they left running, and then lets go of the sandbox.
    ///
    /// The work is done once, in a task of its own. Every caller waits for that task, and none can cut it short.
    pub(crate) async fn close(self: &Arc<Self>) {
        self.close_started.call_once(|| {
            self.closing.cancel();
            let environment = Arc::clone(self);
            let announce_the_end = self.closed.clone().drop_guard();
            tokio::spawn(async move {
                environment.close_in_order().await;
                drop(announce_the_end);
            });
        });
        self.closed.cancelled().await;
    }

    async fn close_in_order(&self) {
        let task = &self.spec.task;
        self.close_delays.close();
        if timeout(LONGEST_DELAY, self.close_delays.wait()).await.is_err() {
            tracing::warn!(task, "a write was still under way after {} s, and is killed", LONGEST_DELAY.as_secs());
        }
        self.killing.cancel();
        let other_users = std::mem::take(&mut *self.other_users.lock().await);
        tokio::join!(self.reaper.close(), join_all(other_users.values().map(close_boxed)));
        match timeout(CLOSE_DEADLINE, self.backend.close()).await {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => tracing::warn!(task, "the sandbox did not close cleanly: {cause}"),
            Err(_) => tracing::warn!(task, "the sandbox did not close in {} s", CLOSE_DEADLINE.as_secs()),
        }
    }
}

/// Closing an environment closes those of its other users, and a future that recurses has to be boxed.
fn close_boxed(environment: &Arc<Environment>) -> BoxFuture<'_, ()> {
    environment.close().boxed()
}

/// Makes a close of its environment wait until it is dropped. See [`Shell::delay_close`](crate::Shell::delay_close).
#[derive(Debug)]
#[must_use = "the close waits only while this is held"]
pub struct CloseDelay {
    _token: TaskTrackerToken,
}

/// Keeps an environment from being reclaimed as idle.
pub(crate) struct Lease {
    environment: Arc<Environment>,
    /// `None` if the lease is for toolyard's own upkeep.
    holder: Option<Arc<Holder>>,
}

/// The agent that a lease was taken for.
struct Holder {
    agent: String,
    top_level_agent: String,
}

impl Lease {
    pub(crate) fn new(environment: Arc<Environment>) -> Self {
        environment.usage.lock().leases += 1;
        Self { environment, holder: None }
    }

    /// Says that the lease is for `lineage[0]`, whose ancestors follow it in the list.
    pub(super) fn held_by(mut self, lineage: &[&str]) -> Self {
        if let (Some(agent), Some(top)) = (lineage.first(), lineage.last()) {
            self.holder = Some(Arc::new(Holder { agent: (*agent).to_owned(), top_level_agent: (*top).to_owned() }));
        }
        self
    }

    pub(crate) fn environment(&self) -> Arc<Environment> {
        Arc::clone(&self.environment)
    }

    /// The holder, or the ancestor of the holder that has no parent.
    pub(crate) fn top_level_agent(&self) -> Option<&str> {
        Some(&self.holder.as_ref()?.top_level_agent)
    }

    /// Notes an error that the holder will see, which may be the news that files are lost.
    pub(crate) fn note_told(&self, error: &Error) {
        if error.kind() == ErrorKind::FilesLost || self.backend.loss().as_ref() == Some(error) {
            self.note_told_of_loss();
        }
    }

    /// Notes that the holder is being told of the latest loss, so that its next call need not fail for it.
    pub(crate) fn note_told_of_loss(&self) {
        if let Some(holder) = &self.holder {
            self.losses.note_told(&holder.agent);
        }
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        let mut lease = Self::new(self.environment());
        lease.holder.clone_from(&self.holder);
        lease
    }
}

impl Deref for Lease {
    type Target = Environment;

    fn deref(&self) -> &Environment {
        &self.environment
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.usage.lock();
        usage.leases -= 1;
        usage.last_used = Instant::now();
    }
}

//! The channels that no script is using: those being opened, those that are ready, and those being drained.
//!
//! Each such channel is owned by a task. A ready channel's task keeps reading it, and so notices if it dies. The pool
//! holds only the means to ask that task for the channel.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::channel::Channel;
use super::queue::Queue;
use crate::{Error, Transport};

/// The most channels that are kept ready. Any further one that comes back is closed.
const MAX_READY: usize = 12;
/// Two channels can take turns, so that a script need not wait while the other's bash starts.
const ALWAYS_KEPT: usize = 2;
/// Each ready channel keeps five processes, so any beyond [`ALWAYS_KEPT`] is closed after this long.
const SURPLUS_LIFETIME: Duration = Duration::from_secs(20);
/// The most channels that wait for survivors, each of which may hold its channel for ever.
const MAX_DRAINING: usize = 32;
/// The most channels that are opened at once in a sandbox that limits processes. Opening costs a container engine far
/// more than most scripts do, so a crowd is better served by channels that come back than by many new ones.
const MAX_OPENING: usize = 4;
/// How long opening a channel may take. That includes restarting the sandbox.
pub(super) const OPEN_DEADLINE: Duration = Duration::from_secs(180);
/// How long to wait for a channel that is being drained, which is usually ready sooner than a new one would be.
const DRAIN_PATIENCE: Duration = Duration::from_millis(10);

/// Where a ready channel's task is to send the channel.
type Recipient = oneshot::Sender<Channel>;

#[derive(Default)]
struct Unused {
    /// One sender for the task of each ready channel, oldest first. Dropping it closes the channel.
    ready: Vec<oneshot::Sender<Recipient>>,
    /// The tasks that wait for survivors to let go of a channel, oldest first.
    draining: VecDeque<AbortHandle>,
    /// Whether a second channel has been asked for, to take turns with the first.
    has_second: bool,
}

pub(super) struct ChannelPool {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) queue: Option<Queue>,
    unused: Mutex<Unused>,
    opening_slots: Semaphore,
    became_ready: Notify,
    closed: CancellationToken,
}

impl ChannelPool {
    pub(super) fn new(transport: Arc<dyn Transport>, queue: Option<Queue>) -> Self {
        let opening_slots = Semaphore::new(if queue.is_some() { MAX_OPENING } else { Semaphore::MAX_PERMITS });
        Self {
            transport,
            queue,
            unused: Mutex::default(),
            opening_slots,
            became_ready: Notify::new(),
            closed: CancellationToken::new(),
        }
    }

    /// Returns a ready channel: one that is waiting, one that comes back, or a new one, whichever is first.
    pub(super) async fn take(self: &Arc<Self>) -> Result<Channel, Error> {
        // This does nothing until it is polled, which happens only if no channel is ready.
        let mut opening = pin!(self.open_after_patience());
        loop {
            let became_ready = self.became_ready.notified();
            if let Some(channel) = self.take_ready().await {
                return Ok(channel);
            }
            tokio::select! {
                biased;
                () = became_ready => {}
                opened = &mut opening => return opened,
            }
        }
    }

    /// Opens a channel ahead of need, unless one is ready.
    pub(super) fn open_ahead(self: &Arc<Self>) {
        if self.unused.lock().ready.iter().all(oneshot::Sender::is_closed) {
            drop(self.start_opening());
        }
    }

    /// Takes a channel back after its script. `drained` yields it once it is ready again, or `None` if it cannot be.
    pub(super) fn take_back(self: &Arc<Self>, drained: impl Future<Output = Option<Channel>> + Send + 'static) {
        let pool = Arc::clone(self);
        let task = self.spawn(async move {
            if let Some(channel) = drained.await {
                pool.keep_ready(channel);
            }
        });
        let draining = &mut self.unused.lock().draining;
        draining.retain(|task| !task.is_finished());
        draining.extend(task);
        // The survivors on the oldest channel lose their reader, and get SIGPIPE if they write again.
        if draining.len() > MAX_DRAINING
            && let Some(oldest) = draining.pop_front()
        {
            oldest.abort();
        }
    }

    /// Closes the ready channels. After a fault on one channel they may be dead too, without having heard yet.
    pub(super) fn discard_ready(&self) {
        let mut unused = self.unused.lock();
        unused.ready.clear();
        unused.has_second = false;
    }

    /// Closes every channel that is not in use, and any that comes back later.
    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    async fn take_ready(&self) -> Option<Channel> {
        loop {
            let task = {
                let ready = &mut self.unused.lock().ready;
                if ready.is_empty() {
                    return None;
                }
                // The newest channel may still be starting its bash, and the oldest ones should be left to expire.
                let second_newest = ready.len().saturating_sub(2);
                ready.remove(second_newest)
            };
            let (recipient, handed_over) = oneshot::channel();
            // Either step fails if the channel has died in the meantime.
            if task.send(recipient).is_ok()
                && let Ok(channel) = handed_over.await
            {
                return Some(channel);
            }
        }
    }

    /// Opens a channel, but first gives those that are being drained a moment to come back.
    async fn open_after_patience(self: &Arc<Self>) -> Result<Channel, Error> {
        let is_draining = self.unused.lock().draining.iter().any(|task| !task.is_finished());
        if is_draining {
            // Scripts that follow each other closely would wait here every time. So the first to wait has a second
            // channel opened, and from then on one channel is ready while the other is drained.
            let had_second = std::mem::replace(&mut self.unused.lock().has_second, true);
            if !had_second {
                drop(self.start_opening());
            }
            sleep(DRAIN_PATIENCE).await;
        }
        self.start_opening().await
    }

    /// Opens a channel in a task. If the returned future has been dropped by then, the channel is kept ready instead,
    /// so a caller that only wants one opened ahead drops the future at once.
    fn start_opening(self: &Arc<Self>) -> impl Future<Output = Result<Channel, Error>> + use<> {
        let (mut caller, opened) = oneshot::channel();
        let pool = Arc::clone(self);
        self.spawn(async move {
            // An opening that has to queue is called off if nobody waits for it any more.
            let _slot = tokio::select! {
                biased;
                slot = pool.opening_slots.acquire() => slot,
                () = caller.closed() => return,
            };
            if let Err(Ok(unwanted)) = caller.send(pool.open_in_time().await) {
                pool.keep_ready(unwanted);
            }
        });
        opened.map(|opened| opened.unwrap_or_else(|_| Err(Error::environment_closed())))
    }

    async fn open_in_time(&self) -> Result<Channel, Error> {
        match timeout(OPEN_DEADLINE, Channel::open(&*self.transport)).await {
            Ok(opened) => opened,
            Err(_) => {
                Err(Error::Unavailable(format!("The environment did not answer in {} s.", OPEN_DEADLINE.as_secs())))
            }
        }
    }

    /// Keeps a channel for a later script, or closes it if enough are ready.
    fn keep_ready(self: &Arc<Self>, channel: Channel) {
        let room = match &self.queue {
            Some(queue) => MAX_READY.min(queue.vacancies() + ALWAYS_KEPT),
            None => MAX_READY,
        };
        let (task, request) = oneshot::channel();
        let lifetime = {
            let ready = &mut self.unused.lock().ready;
            ready.retain(|task| !task.is_closed());
            if ready.len() >= room {
                return;
            }
            ready.push(task);
            (ready.len() > ALWAYS_KEPT).then_some(SURPLUS_LIFETIME)
        };
        self.spawn(hold_until_requested(channel, request, lifetime));
        self.became_ready.notify_waiters();
    }

    /// Runs a task until it ends or the pool is closed. Outside a runtime, as in a late drop, nothing is run.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Option<AbortHandle> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(self.closed.clone().run_until_cancelled_owned(task)).abort_handle())
    }
}

/// Holds a ready channel until it is requested, it dies or its lifetime has passed.
async fn hold_until_requested(
    mut channel: Channel,
    mut request: oneshot::Receiver<Recipient>,
    lifetime: Option<Duration>,
) {
    let mut expiry = pin!(sleep(lifetime.unwrap_or_default()));
    loop {
        tokio::select! {
            biased;
            event = channel.next() => {
                // Before it has a script, bash prints only start-up warnings, which are skipped.
                if channel.has_exited() || event.is_err() {
                    return;
                }
            }
            recipient = &mut request => {
                if let Ok(recipient) = recipient {
                    _ = recipient.send(channel);
                }
                return;
            }
            () = &mut expiry, if lifetime.is_some() => return,
        }
    }
}

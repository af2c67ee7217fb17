//! The channels that are not in use: ready, being opened, or waiting for a survivor to end.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::channel::Channel;
use super::queue::Queue;
use crate::{Error, Transport, lock};

const MAX_READY: usize = 12;
const MAX_DRAINING: usize = 32;
/// Opening costs an engine far more than most scripts do, so a crowd is better served by channels that come back.
const MAX_OPENING: usize = 4;
/// Each ready channel keeps five processes, so all but two are closed after this long.
const SURPLUS_LIFETIME: Duration = Duration::from_secs(20);
/// Long enough for a transport to restart its sandbox.
const OPEN_DEADLINE: Duration = Duration::from_secs(180);
/// A channel whose script has ended is usually ready sooner than a new one would be.
const DRAIN_PATIENCE: Duration = Duration::from_millis(10);

/// Asks the task that watches a ready channel to hand it over.
type Claim = oneshot::Sender<oneshot::Sender<Channel>>;

#[derive(Default)]
struct Shelves {
    ready: Vec<Claim>,
    draining: VecDeque<AbortHandle>,
    /// Whether a second channel has been asked for, so that two can take turns.
    paired: bool,
}

pub(super) struct Stock {
    pub(super) transport: Box<dyn Transport>,
    pub(super) queue: Option<Queue>,
    shelves: Mutex<Shelves>,
    openings: Semaphore,
    restocked: Notify,
    pub(super) closed: CancellationToken,
}

impl Stock {
    pub(super) fn new(transport: Box<dyn Transport>, queue: Option<Queue>) -> Self {
        let openings = Semaphore::new(if queue.is_some() { MAX_OPENING } else { Semaphore::MAX_PERMITS });
        let (shelves, restocked, closed) = Default::default();
        Self { transport, queue, shelves, openings, restocked, closed }
    }

    /// A ready channel: one in stock, one that comes back, or a new one, whichever is first.
    pub(super) async fn take(self: &Arc<Self>) -> Result<Channel, Error> {
        let mut opening = std::pin::pin!(async {
            if lock(&self.shelves).draining.iter().any(|task| !task.is_finished()) {
                if !std::mem::replace(&mut lock(&self.shelves).paired, true) {
                    drop(self.open_one());
                }
                tokio::time::sleep(DRAIN_PATIENCE).await;
            }
            self.open_one().await
        });
        loop {
            let restocked = self.restocked.notified();
            if let Some(channel) = self.take_ready().await {
                return Ok(channel);
            }
            tokio::select! {
                biased;
                () = restocked => {}
                opened = &mut opening => return opened,
            }
        }
    }

    async fn take_ready(&self) -> Option<Channel> {
        loop {
            let claim = {
                // The newest may still be starting its bash.
                let ready = &mut lock(&self.shelves).ready;
                ready.remove(ready.len().checked_sub(1)?.saturating_sub(1))
            };
            let (give, given) = oneshot::channel();
            if claim.send(give).is_ok()
                && let Ok(channel) = given.await
            {
                return Some(channel);
            }
        }
    }

    /// Opens in a task, so that a channel whose caller has stopped waiting goes into stock.
    fn open_one(self: &Arc<Self>) -> impl Future<Output = Result<Channel, Error>> + use<> {
        let (mut give, given) = oneshot::channel();
        let stock = Arc::clone(self);
        self.spawn(async move {
            let _opening = tokio::select! {
                biased;
                opening = stock.openings.acquire() => opening,
                () = give.closed() => return,
            };
            let late =
                || Error::Unavailable(format!("The environment did not answer in {} s.", OPEN_DEADLINE.as_secs()));
            let opened = timeout(OPEN_DEADLINE, Channel::open(&*stock.transport)).await.unwrap_or_else(|_| Err(late()));
            if let Err(Ok(channel)) = give.send(opened) {
                stock.shelve(channel);
            }
        });
        given.map(|opened| opened.unwrap_or_else(|_| Err(Error::Unavailable("The environment was closed.".into()))))
    }

    /// Opens a channel ahead of need, unless one is ready.
    pub(super) fn replenish(self: &Arc<Self>) {
        if lock(&self.shelves).ready.iter().all(Claim::is_closed) {
            drop(self.open_one());
        }
    }

    /// Takes back a channel once `finish` has drained it. Past the cap, the oldest loses its reader.
    pub(super) fn take_back(self: &Arc<Self>, finish: impl Future<Output = Option<Channel>> + Send + 'static) {
        let stock = Arc::clone(self);
        let task = self.spawn(async move {
            if let Some(mut channel) = finish.await
                && channel.begin_turn().await.is_ok()
            {
                stock.shelve(channel);
            }
        });
        let draining = &mut lock(&self.shelves).draining;
        draining.retain(|task| !task.is_finished());
        draining.extend(task);
        if draining.len() > MAX_DRAINING {
            draining.pop_front().inspect(AbortHandle::abort);
        }
    }

    /// After a fault the other channels may be dead too, without having heard yet.
    pub(super) fn discard_ready(&self) {
        let mut shelves = lock(&self.shelves);
        (shelves.ready, shelves.paired) = (Vec::new(), false);
    }

    fn shelve(self: &Arc<Self>, mut channel: Channel) {
        let (claim, mut claimed) = oneshot::channel::<oneshot::Sender<Channel>>();
        let surplus = {
            let ready = &mut lock(&self.shelves).ready;
            ready.retain(|claim| !claim.is_closed());
            if ready.len() >= self.queue.as_ref().map_or(MAX_READY, |queue| MAX_READY.min(queue.vacancies() + 2)) {
                return;
            }
            ready.push(claim);
            ready.len() > 2
        };
        self.spawn(async move {
            let mut expiry = std::pin::pin!(tokio::time::sleep(SURPLUS_LIFETIME));
            loop {
                tokio::select! {
                    biased;
                    // Before it has a script, bash prints only start-up warnings.
                    event = channel.next() => if channel.has_exited() || event.is_err() { return },
                    give = &mut claimed => return give.map_or((), |give| drop(give.send(channel))),
                    () = &mut expiry, if surplus => return,
                }
            }
        });
        self.restocked.notify_waiters();
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Option<AbortHandle> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(self.closed.clone().run_until_cancelled_owned(task)).abort_handle())
    }
}

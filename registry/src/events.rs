//! The queue that wakes an agent.

use std::collections::{HashMap, VecDeque};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use toolyard_protocol::{CompletionEvent, Secrets};

/// The most unread events of one agent.
const AGENT_CAPACITY: usize = 1_024;

/// Events that wait for their agents. Each is delivered once, with the host's secrets masked.
///
/// Each agent has a queue of its own, so no agent can push out another's events. Past 1,024 unread events an agent
/// loses its oldest, and the next one that it reads says how many were lost.
#[derive(Debug, Default)]
pub struct CompletionQueue {
    unread: Mutex<Unread>,
    /// Wakes those who wait for an event of any agent.
    pushed: Notify,
    /// Wakes those who wait for one agent's event, so that an event does not wake a thousand others.
    /// Only agents for which somebody waits have an entry.
    pushed_for: Mutex<HashMap<String, Waiters>>,
    secrets: Arc<RwLock<Arc<Secrets>>>,
}

// No method runs a caller's code under the lock, so a panic cannot leave the queue half changed.
impl UnwindSafe for CompletionQueue {}
impl RefUnwindSafe for CompletionQueue {}

#[derive(Debug, Default)]
struct Unread {
    /// Only agents with an unread event have an entry.
    by_agent: HashMap<String, Inbox>,
    ever_pushed: u64,
}

#[derive(Debug, Default)]
struct Inbox {
    events: VecDeque<Queued>,
    /// How many events were dropped since the agent last read one.
    dropped: usize,
}

#[derive(Debug)]
struct Queued {
    /// The event's place among those of all agents.
    number: u64,
    event: CompletionEvent,
}

impl Unread {
    fn push(&mut self, event: CompletionEvent) {
        let inbox = self.by_agent.entry(event.agent.clone()).or_default();
        if inbox.events.len() >= AGENT_CAPACITY {
            tracing::warn!(agent = event.agent, "an agent has too many unread events, so its oldest was dropped");
            inbox.events.pop_front();
            inbox.dropped += 1;
        }
        inbox.events.push_back(Queued { number: self.ever_pushed, event });
        self.ever_pushed += 1;
    }

    fn pop_for(&mut self, agent: &str) -> Option<CompletionEvent> {
        let inbox = self.by_agent.get_mut(agent)?;
        let mut event = inbox.events.pop_front()?.event;
        let dropped = std::mem::take(&mut inbox.dropped);
        if dropped > 0 {
            event.message += &format!(" ({dropped} earlier notice(s) were dropped, because too many were unread.)");
        }
        if inbox.events.is_empty() {
            self.by_agent.remove(agent);
        }
        Some(event)
    }

    fn pop_oldest(&mut self) -> Option<CompletionEvent> {
        let first_of_each = self.by_agent.values().filter_map(|inbox| inbox.events.front());
        let agent = first_of_each.min_by_key(|queued| queued.number)?.event.agent.clone();
        self.pop_for(&agent)
    }
}

impl CompletionQueue {
    /// Makes a queue that masks these secrets, including any that are added later.
    pub(crate) fn masking(secrets: Arc<RwLock<Arc<Secrets>>>) -> Self {
        Self { secrets, ..Self::default() }
    }

    /// Adds an event and wakes whoever waits for it.
    pub fn push(&self, mut event: CompletionEvent) {
        let secrets = Arc::clone(&self.secrets.read());
        secrets.mask_text(&mut event.message);
        secrets.mask(&mut event.data);
        let agent = event.agent.clone();
        self.unread.lock().push(event);
        if let Some(waiters) = self.pushed_for.lock().get(&agent) {
            waiters.signal.notify_waiters();
        }
        self.pushed.notify_waiters();
    }

    /// Takes the events that wait for an agent, oldest first.
    pub fn take(&self, agent: &str) -> Vec<CompletionEvent> {
        let mut unread = self.unread.lock();
        let mut events = Vec::new();
        while let Some(event) = unread.pop_for(agent) {
            events.push(event);
        }
        events
    }

    /// Waits for an agent's next event. Dropping the future loses none.
    pub async fn next_for(&self, agent: &str) -> CompletionEvent {
        let subscription = Subscription::new(self, agent);
        self.wait_to_pop(&subscription.signal, |unread| unread.pop_for(agent)).await
    }

    /// Waits for the next event of any agent. Dropping the future loses none.
    pub async fn next(&self) -> CompletionEvent {
        self.wait_to_pop(&self.pushed, Unread::pop_oldest).await
    }

    pub(crate) fn has_unread(&self, agent: &str) -> bool {
        self.unread.lock().by_agent.contains_key(agent)
    }

    async fn wait_to_pop(
        &self,
        signal: &Notify,
        pop: impl Fn(&mut Unread) -> Option<CompletionEvent>,
    ) -> CompletionEvent {
        loop {
            // Made before the queue is looked at, so that a push in between is not missed.
            let pushed = signal.notified();
            let event = pop(&mut self.unread.lock());
            match event {
                Some(event) => return event,
                None => pushed.await,
            }
        }
    }
}

/// Those who wait for one agent's next event.
#[derive(Debug, Default)]
struct Waiters {
    signal: Arc<Notify>,
    count: usize,
}

/// One caller's place among an agent's [`Waiters`]. The last one to be dropped removes them from the queue.
struct Subscription<'a> {
    queue: &'a CompletionQueue,
    agent: &'a str,
    signal: Arc<Notify>,
}

impl<'a> Subscription<'a> {
    fn new(queue: &'a CompletionQueue, agent: &'a str) -> Self {
        let mut by_agent = queue.pushed_for.lock();
        let waiters = by_agent.entry(agent.to_owned()).or_default();
        waiters.count += 1;
        Self { queue, agent, signal: Arc::clone(&waiters.signal) }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut by_agent = self.queue.pushed_for.lock();
        let Some(waiters) = by_agent.get_mut(self.agent) else { return };
        waiters.count -= 1;
        if waiters.count == 0 {
            by_agent.remove(self.agent);
        }
    }
}

//! The queue that wakes an agent.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use tokio::sync::Notify;
use toolyard_protocol::{CompletionEvent, Secrets};

const CAPACITY: usize = 1_024;

/// Events that wait for their agents. Each is delivered once, with the host's secrets masked.
/// Past 1,024 events, the agent with the most loses its oldest.
#[derive(Debug, Default)]
pub struct CompletionQueue {
    events: Mutex<VecDeque<CompletionEvent>>,
    pushed: Notify,
    secrets: Arc<RwLock<Arc<Secrets>>>,
}

impl CompletionQueue {
    pub(crate) fn masking(secrets: Arc<RwLock<Arc<Secrets>>>) -> Self {
        Self { secrets, ..Self::default() }
    }

    /// Adds an event and wakes whoever waits for it.
    pub fn push(&self, mut event: CompletionEvent) {
        let secrets = Arc::clone(&self.secrets.read().unwrap_or_else(PoisonError::into_inner));
        secrets.mask_text(&mut event.message);
        secrets.mask(&mut event.data);
        let mut events = self.lock();
        if events.len() >= CAPACITY {
            let mut counts = std::collections::HashMap::<&str, usize>::new();
            events.iter().for_each(|event| *counts.entry(&event.agent).or_default() += 1);
            let most = counts.values().max();
            let oldest = events.iter().position(|event| counts.get(event.agent.as_str()) == most);
            if let Some(dropped) = oldest.and_then(|index| events.remove(index)) {
                tracing::warn!(agent = dropped.agent, "the completion queue is full; an unread event was dropped");
            }
        }
        events.push_back(event);
        self.pushed.notify_waiters();
    }

    /// Takes the events that wait for an agent, oldest first.
    pub fn take(&self, agent: &str) -> Vec<CompletionEvent> {
        let mut events = self.lock();
        let (taken, kept): (VecDeque<_>, _) = events.drain(..).partition(|event| event.agent == agent);
        *events = kept;
        taken.into()
    }

    /// Waits for an agent's next event. Dropping the future loses none.
    pub async fn next_for(&self, agent: &str) -> CompletionEvent {
        self.next_where(|event| event.agent == agent).await
    }

    /// Waits for the next event of any agent. Dropping the future loses none.
    pub async fn next(&self) -> CompletionEvent {
        self.next_where(|_| true).await
    }

    async fn next_where(&self, wanted: impl Fn(&CompletionEvent) -> bool) -> CompletionEvent {
        loop {
            let pushed = self.pushed.notified();
            {
                let mut events = self.lock();
                if let Some(event) = events.iter().position(&wanted).and_then(|index| events.remove(index)) {
                    return event;
                }
            }
            pushed.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<CompletionEvent>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use toolyard_protocol::EventKind;

    use super::*;

    fn event(agent: &str, number: usize) -> CompletionEvent {
        CompletionEvent::new(agent, EventKind::ProcessCompleted, "", number.into())
    }

    #[tokio::test]
    async fn a_waiter_gets_its_own_event_and_leaves_the_others() {
        let queue = CompletionQueue::default();
        let push = async { [event("a", 1), event("b", 2)].map(|event| queue.push(event)) };
        assert_eq!(tokio::join!(queue.next_for("b"), push).0, event("b", 2));
        assert_eq!(queue.take("a"), [event("a", 1)]);
        assert_eq!(queue.take("a"), []);
    }

    #[test]
    fn a_secret_that_came_after_the_queue_is_masked() {
        let host = crate::Host::new("unused", Default::default());
        let queue = Arc::clone(host.events());
        host.add_secret("LATE", "made-up");
        queue.push(CompletionEvent::new("a", EventKind::WatchMatched, "saw made-up", "made-up".into()));
        let masked = CompletionEvent::new("a", EventKind::WatchMatched, "saw [masked LATE]", "[masked LATE]".into());
        assert_eq!(queue.take("a"), [masked]);
    }

    #[test]
    fn a_noisy_agent_does_not_push_out_a_quiet_one() {
        let queue = CompletionQueue::default();
        queue.push(event("quiet", 0));
        (0..CAPACITY).for_each(|number| queue.push(event("noisy", number)));
        assert_eq!(queue.take("quiet"), [event("quiet", 0)]);
        assert_eq!(queue.take("noisy")[0], event("noisy", 1));
    }
}

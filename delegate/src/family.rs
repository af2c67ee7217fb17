//! Owns each agent's sub-agents, so that none outlives its parent, its workspace or the runtime.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use toolyard_registry::{Agent, CancellationToken, Lifecycle};

/// Identifies an agent. The task is part of it, so that agents with one id in two workspaces share nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct AgentKey {
    pub(crate) task: String,
    id: String,
}

impl AgentKey {
    pub(crate) fn of(agent: &Agent) -> Self {
        Self { task: agent.task().into(), id: agent.id().into() }
    }
}

/// The families of one runtime.
pub(crate) struct Families {
    by_parent: Mutex<HashMap<AgentKey, Arc<Family>>>,
    children_at_once: usize,
    /// Cancels every sub-agent when the runtime is shut down or dropped.
    ending: CancellationToken,
}

/// The sub-agents of one parent.
pub(crate) struct Family {
    cancellation: CancellationToken,
    /// One task for each call of `delegate_task` whose results have not been delivered.
    pub(crate) batches: TaskTracker,
    /// One permit for each sub-agent that may work at once. Each parent has its own, so that neither another workspace
    /// nor an orchestrator that holds a permit can starve these sub-agents.
    pub(crate) slots: Semaphore,
    /// Set if an [`AgentLoop`](crate::AgentLoop) runs the parent.
    parent_loop: OnceLock<ParentLoop>,
}

struct ParentLoop {
    /// The key of the parent's conversation, if that is being recorded.
    session_key: Option<String>,
}

impl Families {
    pub(crate) fn new(children_at_once: usize, runtime_ending: &CancellationToken) -> Self {
        Self { by_parent: Mutex::default(), children_at_once, ending: runtime_ending.child_token() }
    }

    /// Returns an agent's family. One that was stopped is replaced, so that the agent can delegate again.
    pub(crate) fn family(&self, parent: &Agent) -> Arc<Family> {
        let key = AgentKey::of(parent);
        let mut by_parent = self.by_parent.lock();
        if let Some(family) = by_parent.get(&key)
            && !family.cancellation.is_cancelled()
        {
            return Arc::clone(family);
        }
        let family = Arc::new(Family {
            cancellation: self.ending.child_token(),
            batches: TaskTracker::new(),
            slots: Semaphore::new(self.children_at_once),
            parent_loop: OnceLock::new(),
        });
        by_parent.insert(key, Arc::clone(&family));
        family
    }

    /// The key of the conversation that an agent's loop is recording.
    pub(crate) fn session_key(&self, agent: &Agent) -> Option<String> {
        let by_parent = self.by_parent.lock();
        let parent_loop = by_parent.get(&AgentKey::of(agent))?.parent_loop.get()?;
        parent_loop.session_key.clone()
    }

    /// Stops an agent's sub-agents, and waits until they and their commands have ended.
    pub(crate) async fn stop_children_of(&self, parent: &Agent) {
        let family = self.by_parent.lock().remove(&AgentKey::of(parent));
        if let Some(family) = family {
            family.stop().await;
        }
    }

    async fn stop_where(&self, is_chosen: impl Fn(&AgentKey) -> bool) {
        let chosen: Vec<_> = self.by_parent.lock().extract_if(|parent, _| is_chosen(parent)).collect();
        join_all(chosen.iter().map(|(_, family)| family.stop())).await;
    }
}

#[async_trait]
impl Lifecycle for Families {
    async fn close_workspace(&self, task: &str) {
        self.stop_where(|parent| parent.task == task).await;
    }

    async fn end_agent(&self, agent: &Agent) {
        self.stop_children_of(agent).await;
    }

    fn holds_work_for(&self, agent: &Agent) -> bool {
        self.by_parent.lock().get(&AgentKey::of(agent)).is_some_and(|family| family.is_busy())
    }

    async fn shutdown(&self) {
        self.ending.cancel();
        self.stop_where(|_| true).await;
    }
}

impl Family {
    /// The token that cancels every sub-agent of this family.
    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Stops the sub-agents, and waits until every batch has delivered its results.
    pub(crate) async fn stop(&self) {
        self.cancellation.cancel();
        self.batches.close();
        self.batches.wait().await;
    }

    /// Whether results are still to come.
    pub(crate) fn is_busy(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Notes that an [`AgentLoop`](crate::AgentLoop) runs the parent, and under which key it is recorded.
    pub(crate) fn set_parent_loop(&self, session_key: Option<String>) {
        self.parent_loop.get_or_init(|| ParentLoop { session_key });
    }

    /// Whether a loop runs the parent. Only then does the parent's progress listener last beyond one call.
    pub(crate) fn has_parent_loop(&self) -> bool {
        self.parent_loop.get().is_some()
    }
}

/// Runs `work` to its end, and cancels `to` if `from` is cancelled meanwhile.
pub(crate) async fn relay_cancellation<T>(
    from: &CancellationToken,
    to: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let mut work = pin!(work);
    tokio::select! {
        biased;
        () = from.cancelled() => to.cancel(),
        done = &mut work => return done,
    }
    work.await
}

//! Owns each agent's children, so that none outlives it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use toolyard_registry::{Agent, CancellationToken, Host, Lifecycle};

use crate::{Settings, lock};

/// The families of one runtime, by the id of the parent.
pub(crate) struct Families {
    by_parent: Mutex<HashMap<String, Arc<Family>>>,
    children_at_once: usize,
    shutdown: CancellationToken,
}

/// One agent's children.
pub(crate) struct Family {
    task: String,
    cancellation: CancellationToken,
    pub(super) batches: TaskTracker,
    /// Each parent has its own, so an orchestrator that holds a slot cannot starve its children.
    pub(super) slots: Semaphore,
    /// Set when an [`AgentLoop`](crate::AgentLoop) runs the parent: the key of its conversation, if it has one.
    session: OnceLock<Option<String>>,
}

impl Families {
    pub(crate) fn of(host: &Host) -> Arc<Self> {
        host.service().unwrap_or_else(|| {
            let settings: Settings = host.service().unwrap_or_default();
            let families = Arc::new(Self {
                by_parent: Mutex::default(),
                children_at_once: settings.max_concurrent_children.min(Semaphore::MAX_PERMITS),
                shutdown: CancellationToken::new(),
            });
            host.provide(Arc::clone(&families));
            host.add_lifecycle(families.clone());
            families
        })
    }

    pub(super) fn family(&self, parent: &Agent) -> Arc<Family> {
        let mut by_parent = lock(&self.by_parent);
        if let Some(family) = by_parent.get(parent.id()).filter(|family| !family.cancellation.is_cancelled()) {
            return Arc::clone(family);
        }
        let family = Arc::new(Family {
            task: parent.task().into(),
            cancellation: self.shutdown.child_token(),
            batches: TaskTracker::new(),
            slots: Semaphore::new(self.children_at_once),
            session: OnceLock::new(),
        });
        by_parent.insert(parent.id().into(), Arc::clone(&family));
        family
    }

    /// The family of an agent that an [`AgentLoop`](crate::AgentLoop) runs.
    pub(crate) fn lead(&self, parent: &Agent, session_key: Option<String>) -> Arc<Family> {
        let family = self.family(parent);
        family.session.get_or_init(|| session_key);
        family
    }

    pub(crate) fn session_key(&self, agent: &Agent) -> Option<String> {
        lock(&self.by_parent).get(agent.id())?.session.get()?.clone()
    }

    /// Stops an agent's children, and waits until they and their commands have ended.
    pub(crate) async fn dismiss(&self, parent: &Agent) {
        self.dismiss_where(|id, _| id == parent.id()).await;
    }

    async fn dismiss_where(&self, chosen: impl Fn(&str, &Family) -> bool) {
        let families: Vec<_> = lock(&self.by_parent).extract_if(|id, family| chosen(id, family)).collect();
        join_all(families.iter().map(|(_, family)| family.stop())).await;
    }
}

#[async_trait]
impl Lifecycle for Families {
    async fn close_workspace(&self, task: &str) {
        self.dismiss_where(|_, family| family.task == task).await;
    }

    async fn end_agent(&self, agent: &Agent) {
        self.dismiss(agent).await;
    }

    async fn shutdown(&self) {
        self.shutdown.cancel();
        self.dismiss_where(|_, _| true).await;
    }
}

impl Family {
    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Stops the children, and waits until every batch has delivered its results.
    pub(crate) async fn stop(&self) {
        self.cancellation.cancel();
        self.batches.close();
        self.batches.wait().await;
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Whether the parent's progress listener lasts beyond one call.
    pub(super) fn is_led_by_a_loop(&self) -> bool {
        self.session.get().is_some()
    }

    /// Runs the parent's work to its end, and cancels the children as soon as the parent is.
    pub(crate) async fn cancel_along_with<T>(&self, parent: &CancellationToken, work: impl Future<Output = T>) -> T {
        super::relay_cancellation(parent, &self.cancellation, work).await
    }
}

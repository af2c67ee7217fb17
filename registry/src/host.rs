//! What the tools of one runtime share.

use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use toolyard_protocol::{Secrets, ToolError};

use crate::{Agent, BoxError, CompletionQueue, Registry};

/// How a task's own sandbox differs from the default one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkspaceSpec {
    /// The container image.
    pub image: Option<String>,
    /// The directory that shells start in.
    pub directory: Option<String>,
}

/// Hears when agents, workspaces and the runtime come and go, so that it can free what it holds for them.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// The task is to have a sandbox of its own. An error refuses that.
    async fn open_workspace(&self, _task: &str, _spec: &WorkspaceSpec) -> Result<(), ToolError> {
        Ok(())
    }

    /// The task is over.
    async fn close_workspace(&self, _task: &str) {}

    /// The sub-agent has been given its work. What it inherits is what its parent has now.
    async fn start_agent(&self, _agent: &Agent) {}

    /// The agent was cut off, so what it and its sub-agents started is to end and not pass to its parent.
    async fn stop_agent(&self, _agent: &Agent) {}

    /// The agent will make no more calls.
    async fn end_agent(&self, _agent: &Agent) {}

    /// The runtime is ending.
    async fn shutdown(&self) {}
}

/// A registry, a completion queue, and services found by their type.
///
/// A tool or service that keeps the host alive keeps itself alive; take it from the call's context instead.
pub struct Host {
    home: PathBuf,
    variables: BTreeMap<String, String>,
    secrets: Arc<RwLock<Arc<Secrets>>>,
    registry: Arc<Registry>,
    events: Arc<CompletionQueue>,
    services: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>,
    listeners: RwLock<Vec<Arc<dyn Lifecycle>>>,
}

impl Host {
    /// Takes the folder for stored state, and the environment variables that tools should see.
    pub fn new(home: impl Into<PathBuf>, variables: BTreeMap<String, String>) -> Self {
        let (secrets, registry, services, listeners) = Default::default();
        let events = Arc::new(CompletionQueue::masking(Arc::clone(&secrets)));
        Self { home: home.into(), variables, secrets, registry, events, services, listeners }
    }

    /// The folder for stored state, `TOOLYARD_HOME`. It may not exist yet.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The environment variables. Tools read these, never the process's own.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// One variable, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Has this value masked in every result from now on.
    pub fn add_secret(&self, name: &str, value: &str) {
        Arc::make_mut(&mut self.secrets.write().unwrap_or_else(PoisonError::into_inner)).add(name, value);
    }

    /// The values to mask.
    pub fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.secrets.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The tools.
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// The events that wait for agents.
    pub fn events(&self) -> &Arc<CompletionQueue> {
        &self.events
    }

    /// Offers a service or a group of settings to tools, replacing any of that type.
    pub fn provide<T: Clone + Send + Sync + 'static>(&self, service: T) {
        self.services.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), Box::new(service));
    }

    /// A clone of the service of this type.
    pub fn service<T: Clone + 'static>(&self) -> Option<T> {
        self.services.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }

    /// The same, for a module that cannot load without it.
    pub fn require<T: Clone + 'static>(&self) -> Result<T, BoxError> {
        self.service().ok_or_else(|| format!("the host provides no {}", type_name::<T>()).into())
    }

    /// Adds a listener. Endings reach the newest first, so add one after those it relies on.
    pub fn add_lifecycle(&self, listener: Arc<dyn Lifecycle>) {
        self.listeners.write().unwrap_or_else(PoisonError::into_inner).push(listener);
    }

    /// Gives a task a sandbox of its own, which starts on first use. Fails if the backend cannot meet the spec.
    pub async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        for listener in self.listeners() {
            listener.open_workspace(task, spec).await?;
        }
        Ok(())
    }

    /// Ends a task's sandbox and what runs in it.
    pub async fn close_workspace(&self, task: &str) {
        for listener in self.listeners().into_iter().rev() {
            listener.close_workspace(task).await;
        }
    }

    /// Fixes what a sub-agent inherits, such as its parent's directory. Without this, its first call does.
    pub async fn start_agent(&self, agent: &Agent) {
        for listener in self.listeners() {
            listener.start_agent(agent).await;
        }
    }

    /// Ends the processes of a sub-agent that was cut off. Call it before [`Host::end_agent`].
    pub async fn stop_agent(&self, agent: &Agent) {
        for listener in self.listeners().into_iter().rev() {
            listener.stop_agent(agent).await;
        }
    }

    /// Frees what is held for an agent, including its unread events.
    pub async fn end_agent(&self, agent: &Agent) {
        for listener in self.listeners().into_iter().rev() {
            listener.end_agent(agent).await;
        }
        self.events.take(agent.id());
    }

    /// Ends everything that the tools started.
    pub async fn shutdown(&self) {
        for listener in self.listeners().into_iter().rev() {
            listener.shutdown().await;
        }
    }

    fn listeners(&self) -> Vec<Arc<dyn Lifecycle>> {
        self.listeners.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Host").field("registry", &self.registry).finish_non_exhaustive()
    }
}

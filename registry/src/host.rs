//! What the tools of one runtime share.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::{Secrets, ToolError, parse_bool};

use crate::agent::Agent;
use crate::call::{CallId, CallNumbers};
use crate::events::CompletionQueue;
use crate::failure::BoxError;
use crate::lifecycle::{Ending, JobSource, Lifecycle, Listeners};
use crate::types::{Host, Registry, Resolver};
use crate::workspace::{WorkspaceInfo, WorkspaceSpec};

// Each change under one of the host's locks is a single insertion, so a panic cannot leave one half made.
impl UnwindSafe for Host {}
impl RefUnwindSafe for Host {}

impl Host {
    /// Takes the folder for stored state, and the environment variables that tools should see.
    pub fn new(home: impl Into<PathBuf>, variables: BTreeMap<String, String>) -> Self {
        let secrets = Arc::new(RwLock::default());
        let host = Self {
            home: home.into(),
            variables,
            events: Arc::new(CompletionQueue::masking(Arc::clone(&secrets))),
            secrets,
            registry: Arc::default(),
            services: RwLock::default(),
            listeners: Listeners::default(),
            resolvers: RwLock::default(),
            job_sources: RwLock::default(),
            ending: CancellationToken::new(),
            calls_begun: AtomicU64::new(0),
            call_numbers: OnceLock::new(),
        };
        host.mask_proxy_passwords(&host.variables);
        host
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

    /// Whether a variable is switched on: `1`, `true`, `yes` or `on`, in any case.
    pub fn flag(&self, name: &str) -> bool {
        self.variable(name).and_then(parse_bool).unwrap_or(false)
    }

    /// Has this value masked in every result from now on.
    pub fn add_secret(&self, name: &str, value: &str) {
        Arc::make_mut(&mut self.secrets.write()).add(name, value);
    }

    /// The values to mask.
    pub fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.secrets.read())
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
        self.services.write().insert(TypeId::of::<T>(), Box::new(service));
    }

    /// A clone of the service of this type.
    pub fn service<T: Clone + 'static>(&self) -> Option<T> {
        self.services.read().get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }

    /// A clone of the service of this type, which is made first if there is none. If several callers make one at the
    /// same moment, they all get the one that was stored first.
    pub fn service_or_insert_with<T: Clone + Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> T {
        if let Some(service) = self.service() {
            return service;
        }
        let made = make();
        let mut services = self.services.write();
        let stored = services.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(made.clone()));
        stored.downcast_ref().cloned().unwrap_or(made)
    }

    /// A clone of the service of this type, or an error that names the type. A module that needs it fails with that.
    pub fn require<T: Clone + 'static>(&self) -> Result<T, BoxError> {
        self.service().ok_or_else(|| format!("the host provides no {}", type_name::<T>()).into())
    }

    /// Takes the numbers of calls from this source. Only the first source counts, and it must be set before any call.
    #[doc(hidden)]
    pub fn number_calls_with(&self, numbers: impl CallNumbers + 'static) {
        self.call_numbers.get_or_init(|| Box::new(numbers));
    }

    pub(crate) fn next_call_id(&self) -> CallId {
        match self.call_numbers.get() {
            Some(numbers) => CallId(numbers.next()),
            None => CallId(self.calls_begun.fetch_add(1, Ordering::Relaxed) + 1),
        }
    }

    /// Adds a resolver, which dispatch asks for tools that are not registered yet.
    pub fn add_resolver(&self, resolver: Arc<dyn Resolver>) {
        self.resolvers.write().push(resolver);
    }

    /// Adds something that runs background jobs, for [`Host::awaited_jobs`] to ask.
    pub fn add_job_source(&self, source: Arc<dyn JobSource>) {
        self.job_sources.write().push(source);
    }

    /// The ids of the agent's jobs that will still send it a completion event.
    pub fn awaited_jobs(&self, agent: &Agent) -> Vec<String> {
        let sources = self.job_sources.read().clone();
        sources.iter().flat_map(|source| source.awaited_jobs(agent)).collect()
    }

    /// Whether ending the agent now would lose work of its: a running job, an unread result or an unread event.
    pub fn holds_work_for(&self, agent: &Agent) -> bool {
        let listeners = self.listeners.snapshot();
        listeners.iter().any(|listener| listener.holds_work_for(agent)) || self.events.has_unread(agent.id())
    }

    /// Adds a listener. Endings reach the newest first, so add one after those it relies on.
    pub fn add_lifecycle(&self, listener: Arc<dyn Lifecycle>) {
        self.listeners.add(listener);
    }

    /// Gives a task a sandbox of its own, which starts on first use.
    /// It fails if the backend cannot meet the spec, and the task then keeps any workspace that it had.
    pub async fn open_workspace(&self, task: &str, spec: &WorkspaceSpec) -> Result<(), ToolError> {
        self.listeners.open_workspace(task, spec).await
    }

    /// Lists the open workspaces, in the order of their tasks.
    pub fn workspaces(&self) -> Vec<WorkspaceInfo> {
        self.listeners.workspaces()
    }

    /// Ends a task's sandbox and what runs in it. Once polled, this runs to its end even if the future is dropped.
    pub async fn close_workspace(&self, task: &str) {
        self.listeners.close_workspace(task).await;
    }

    /// Fixes what a sub-agent inherits, such as its parent's directory. Without this, its first call does.
    pub async fn start_agent(&self, agent: &Agent) {
        for listener in self.listeners.snapshot() {
            listener.start_agent(agent).await;
        }
    }

    /// Ends the processes of a sub-agent that was cut off. Call it before [`Host::end_agent`].
    /// Once polled, this runs to its end even if the future is dropped.
    pub async fn stop_agent(&self, agent: &Agent) {
        self.listeners.end(Ending::StopAgent(agent.clone()), || ()).await;
    }

    /// Frees what is held for an agent, including its unread events.
    /// Once polled, this runs to its end even if the future is dropped.
    pub async fn end_agent(&self, agent: &Agent) {
        let events = Arc::clone(&self.events);
        let id = agent.id().to_owned();
        let discard_events = move || drop(events.take(&id));
        self.listeners.end(Ending::EndAgent(agent.clone()), discard_events).await;
    }

    /// The token that is cancelled when the runtime begins to end. Work that outlives its call, such as a sub-agent in
    /// the background, should stop then.
    pub fn ending(&self) -> &CancellationToken {
        &self.ending
    }

    /// Ends everything that the tools started. Once polled, this runs to its end even if the future is dropped.
    pub async fn shutdown(&self) {
        self.ending.cancel();
        self.listeners.shutdown().await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Host").field("registry", &self.registry).finish_non_exhaustive()
    }
}

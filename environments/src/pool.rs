//! Environments by task: opened once, shared, and reclaimed when idle.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::environment::{Environment, Lease};
use crate::shell::SharedState;
use crate::{Capabilities, Error, Progress, Provider, SandboxSpec, Setup, Shell, lock, provider};

const DEFAULT_TASK: &str = "default";

/// One sandbox, open or not. Its agents' states outlive each opening.
struct Slot {
    spec: SandboxSpec,
    open: Arc<tokio::sync::Mutex<Option<Arc<Environment>>>>,
    /// An agent has no state while it is yet to start from the login's.
    agents: Mutex<HashMap<String, Option<SharedState>>>,
    retired: CancellationToken,
}

struct Inner {
    setup: Arc<Setup>,
    provider: Arc<dyn Provider>,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    reaper: Once,
    closed: CancellationToken,
}

/// The environments of one runtime. Clones share them. End it with [`Pool::shutdown`].
#[derive(Clone)]
pub struct Pool(Arc<Inner>);

impl Pool {
    /// A pool of the backend that the settings name. Nothing starts until a shell is asked for.
    pub fn new(setup: Setup) -> Result<Self, Error> {
        let setup = Arc::new(setup);
        Ok(Self::assemble(provider::built_in(&setup.settings.backend, &setup)?, setup))
    }

    /// A pool of your own backend.
    pub fn with_provider(setup: Setup, provider: Arc<dyn Provider>) -> Self {
        Self::assemble(provider, Arc::new(setup))
    }

    fn assemble(provider: Arc<dyn Provider>, setup: Arc<Setup>) -> Self {
        Self(Arc::new(Inner {
            setup,
            provider,
            slots: Mutex::default(),
            reaper: Once::new(),
            closed: CancellationToken::new(),
        }))
    }

    /// What the pool was made with.
    pub fn setup(&self) -> &Setup {
        &self.0.setup
    }

    /// The backend in use.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.provider
    }

    /// The names of the backends in this build.
    pub fn backend_names() -> impl Iterator<Item = &'static str> {
        provider::BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Any of them under this pool's settings, to probe it or to list its sandboxes.
    pub fn provider_named(&self, name: &str) -> Result<Arc<dyn Provider>, Error> {
        provider::built_in(name, &self.0.setup)
    }

    /// What the backend can do.
    pub fn capabilities(&self) -> Capabilities {
        self.0.provider.capabilities()
    }

    /// Checks that commands could run. An open environment is proof enough.
    pub async fn probe(&self) -> Result<(), Error> {
        let any_open = self.slots().iter().any(|slot| slot.open.try_lock().is_ok_and(|open| open.is_some()));
        if any_open { Ok(()) } else { self.0.provider.probe().await }
    }

    /// An agent's shell. A task without a workspace shares the default environment.
    pub async fn shell(&self, task: &str, agent: &str) -> Result<Shell, Error> {
        self.shell_of(task, &[agent], Arc::new(|step| tracing::info!("{step}"))).await
    }

    /// `lineage` is the agent and then its ancestors; a new agent starts with a copy of the nearest one's state.
    pub(crate) async fn shell_of(&self, task: &str, lineage: &[&str], progress: Progress) -> Result<Shell, Error> {
        let slot = self.slot(task);
        let lease = self.lease(&slot, progress).await?;
        let state = {
            let mut agents = lock(&slot.agents);
            let nearest = lineage.iter().find_map(|agent| agents.get(*agent)).and_then(Option::as_ref);
            let first = nearest.map_or_else(|| Arc::clone(&lease.login().state), |state| Arc::clone(&lock(state)));
            let agent = lineage.first().copied().unwrap_or_default();
            Arc::clone(agents.entry(agent.to_owned()).or_default().get_or_insert_with(|| Arc::new(Mutex::new(first))))
        };
        let shell = Shell { lease, state };
        if shell.lease.capabilities.file_sync {
            shell.lease.sync.before_command(&shell).await;
        }
        Ok(shell)
    }

    /// Takes that copy now, without opening the environment.
    #[cfg(feature = "tools")]
    pub(crate) fn inherit(&self, task: &str, lineage: &[&str]) {
        let slot = self.slot(task);
        let mut agents = lock(&slot.agents);
        let nearest = lineage.iter().find_map(|agent| agents.get(*agent)).and_then(Option::as_ref);
        let copy = nearest.map(|state| Arc::new(Mutex::new(Arc::clone(&lock(state)))));
        agents.entry(lineage.first().copied().unwrap_or_default().to_owned()).or_insert(copy);
    }

    /// A shell that is no agent's, in the sandbox of this spec or the one that its task has by now.
    #[cfg(feature = "tools")]
    pub(crate) async fn bare_shell(&self, spec: SandboxSpec) -> Result<Shell, Error> {
        let slot = Arc::clone(lock(&self.0.slots).entry(spec.task.clone()).or_insert_with(|| self.new_slot(spec)));
        let lease = self.lease(&slot, Arc::new(|step| tracing::info!("{step}"))).await?;
        Ok(Shell { state: Arc::new(Mutex::new(Arc::clone(&lease.login().state))), lease })
    }

    /// Gives a task an environment of its own. One that it has under another spec is closed.
    pub async fn open_workspace(&self, spec: SandboxSpec) -> Result<(), Error> {
        if spec.image.is_some() && !self.capabilities().images {
            return Err(Error::Unsupported("images; leave the image out, or choose a container backend"));
        }
        let replaced = {
            let mut slots = lock(&self.0.slots);
            if slots.get(&spec.task).is_some_and(|slot| slot.spec == spec) {
                return Ok(());
            }
            slots.insert(spec.task.clone(), self.new_slot(spec))
        };
        if let Some(slot) = replaced {
            slot.retire().await;
        }
        Ok(())
    }

    /// Closes a task's own environment and forgets its agents.
    pub async fn close_workspace(&self, task: &str) {
        let removed = lock(&self.0.slots).remove(task);
        if let Some(slot) = removed {
            slot.retire().await;
        }
    }

    /// Forgets an agent's shell state.
    pub fn end_agent(&self, task: &str, agent: &str) {
        lock(&self.slot(task).agents).remove(agent);
    }

    /// The task's environment, if it is open. A lock that is held for long means that it is opening or closing.
    #[cfg(feature = "tools")]
    pub(crate) async fn lease_if_open(&self, task: &str) -> Option<Lease> {
        let open = tokio::time::timeout(Duration::from_secs(2), self.slot(task).open.lock()).await.ok()?.clone();
        open.filter(|environment| !environment.closing.is_cancelled()).map(Lease::new)
    }

    /// Ends every command, and whatever they left running, and lets go of every sandbox.
    pub async fn shutdown(&self) {
        self.0.closed.cancel();
        join_all(self.slots().iter().map(|slot| slot.retire())).await;
    }

    fn slots(&self) -> Vec<Arc<Slot>> {
        lock(&self.0.slots).values().cloned().collect()
    }

    fn slot(&self, task: &str) -> Arc<Slot> {
        let mut slots = lock(&self.0.slots);
        if let Some(slot) = slots.get(task) {
            return Arc::clone(slot);
        }
        Arc::clone(slots.entry(DEFAULT_TASK.into()).or_insert_with(|| self.new_slot(SandboxSpec::new(DEFAULT_TASK))))
    }

    fn new_slot(&self, spec: SandboxSpec) -> Arc<Slot> {
        Arc::new(Slot { spec, open: Arc::default(), agents: Mutex::default(), retired: self.0.closed.child_token() })
    }

    async fn lease(&self, slot: &Arc<Slot>, progress: Progress) -> Result<Lease, Error> {
        let mut open = Arc::clone(&slot.open).lock_owned().await;
        if slot.retired.is_cancelled() {
            return Err(Error::Unavailable("The environment has been closed.".into()));
        }
        if let Some(environment) = open.as_ref().filter(|open| !open.backend.has_ended()) {
            return Ok(Lease::new(Arc::clone(environment)));
        }
        self.0.reaper.call_once(|| drop(tokio::spawn(reclaim_idle(Arc::downgrade(&self.0), self.lifetime()))));
        let (pool, slot) = (Arc::clone(&self.0), Arc::clone(slot));
        // A task holds the lock, so that a caller who gives up leaves no half-made sandbox.
        let opening = tokio::spawn(async move {
            if let Some(ended) = open.take() {
                ended.close().await;
                ended.untold_loss().map_or(Ok(()), Err)?;
            }
            let lease = Environment::open(&*pool.provider, &pool.setup, &slot.spec, progress, &slot.retired).await?;
            *open = Some(lease.environment());
            Ok(lease)
        });
        opening
            .await
            .unwrap_or_else(|cause| Err(Error::Unavailable(format!("The backend crashed while starting: {cause}"))))
    }

    fn lifetime(&self) -> Duration {
        Duration::from_secs(self.0.setup.settings.lifetime_seconds.max(1))
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").field("place", &self.0.provider.place()).finish_non_exhaustive()
    }
}

impl Slot {
    async fn retire(&self) {
        self.retired.cancel();
        let mut open = self.open.lock().await;
        if let Some(environment) = open.take() {
            environment.close().await;
        }
    }

    async fn reclaim_if_idle(&self, lifetime: Duration) {
        let Ok(mut open) = self.open.try_lock() else { return };
        let Some(environment) = open.clone().filter(|open| open.idle_for().is_some_and(|idle| idle >= lifetime)) else {
            return;
        };
        // On the user's own machine nothing is gained by ending a server that a command left running.
        if !environment.capabilities.isolated && environment.has_survivors().await {
            drop(Lease::new(environment));
            return;
        }
        tracing::debug!(task = self.spec.task, "reclaiming an idle environment");
        *open = None;
        environment.close().await;
    }
}

async fn reclaim_idle(pool: Weak<Inner>, lifetime: Duration) {
    loop {
        tokio::time::sleep((lifetime / 4).min(Duration::from_secs(15))).await;
        let Some(pool) = pool.upgrade().map(Pool).filter(|pool| !pool.0.closed.is_cancelled()) else { return };
        join_all(pool.slots().iter().map(|slot| slot.reclaim_if_idle(lifetime))).await;
    }
}

//! The environments of one runtime, by task: opened on first use, shared, and reclaimed when idle.
//!
//! A task that never asked for a workspace uses the shared sandbox. A task that did uses its own, or none at all.
//! Every closing runs in a task that [`Pool::shutdown`] waits for, so a caller who gives up leaves nothing behind.

mod agents;
pub(crate) mod copier;
pub(crate) mod environment;
#[cfg(feature = "tools")]
pub(crate) mod host;
mod losses;
mod memory;
pub(crate) mod opening;
pub(crate) mod project;
mod slot;
mod start;
pub(crate) mod sync;
mod table;
mod users;

use std::fmt;
use std::sync::{Arc, Once, OnceLock, Weak};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::copier::ProjectCopier;
use self::opening::Opener;
use self::slot::{Resources, Slot};
use self::table::{DEFAULT_TASK, Table};
use crate::sandbox::opening::progress_to_log;
use crate::shell::variables::check_variables;
use crate::{Backends, Capabilities, Capability, Error, Progress, Provider, SandboxSpec, Setup, Shell};

const LONGEST_IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// A thousand environments may fall idle together, and closing them all at once would hold up the busy ones.
const RECLAIMS_AT_ONCE: usize = 32;

struct Inner {
    resources: Arc<Resources>,
    backends: Backends,
    table: Mutex<Table>,
    idle_checks_started: Once,
    /// The closings and the checks of new workspaces, which a shutdown waits for.
    tasks: TaskTracker,
    shut_down: CancellationToken,
}

/// The environments of one runtime. Clones share them. End it with [`Pool::shutdown`].
#[derive(Clone)]
pub struct Pool(Arc<Inner>);

impl Pool {
    /// Makes a pool of the backend that the settings name. Nothing starts until a shell is asked for.
    pub fn new(setup: Setup) -> Result<Self, Error> {
        Self::with_backends(setup, Backends::default())
    }

    /// Makes a pool of the backend that the settings name, which may be one of these outside backends.
    pub fn with_backends(setup: Setup, backends: Backends) -> Result<Self, Error> {
        let setup = Arc::new(setup);
        backends.check_tables(&setup.settings)?;
        let provider = backends.provider(&setup.settings.backend, &setup)?;
        Ok(Self::assemble(provider, setup, backends))
    }

    /// Makes a pool of your own backend, whichever one the settings name.
    pub fn with_provider(setup: Setup, provider: Arc<dyn Provider>) -> Self {
        Self::assemble(provider, Arc::new(setup), Backends::default())
    }

    fn assemble(provider: Arc<dyn Provider>, setup: Arc<Setup>, backends: Backends) -> Self {
        let opener = Opener::new(project::capabilities_with(&setup, provider.capabilities()), Arc::clone(&setup));
        Self(Arc::new(Inner {
            resources: Arc::new(Resources { setup, provider, opener, copier: OnceLock::new() }),
            backends,
            table: Mutex::default(),
            idle_checks_started: Once::new(),
            tasks: TaskTracker::new(),
            shut_down: CancellationToken::new(),
        }))
    }

    /// Returns the setup that the pool was made with.
    pub fn setup(&self) -> &Setup {
        &self.0.resources.setup
    }

    /// Returns the provider of the backend in use.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.resources.provider
    }

    /// Lists the names of the backends in this build.
    pub fn backend_names() -> impl Iterator<Item = &'static str> {
        Backends::built_in_names()
    }

    /// Returns the backends that this pool knows by name, outside ones included.
    pub fn backends(&self) -> &Backends {
        &self.0.backends
    }

    /// Makes the provider of any known backend under this pool's settings, to probe it or to list its sandboxes.
    pub fn provider_named(&self, name: &str) -> Result<Arc<dyn Provider>, Error> {
        self.0.backends.provider(name, &self.0.resources.setup)
    }

    /// Returns what the backend can do.
    pub fn capabilities(&self) -> Capabilities {
        project::capabilities_with(self.setup(), self.0.resources.provider.capabilities())
    }

    /// Whether there is a project that the backend can neither see nor mount, so that each sandbox needs a copy.
    pub fn copies_project(&self) -> bool {
        project::is_copied(self.setup(), self.capabilities())
    }

    /// Says who keeps the sandboxes' copies of the project. Only the first call counts.
    #[doc(hidden)]
    pub fn set_project_copier(&self, copier: Weak<dyn ProjectCopier>) {
        _ = self.0.resources.copier.set(copier);
    }

    /// Returns a shell that is no agent's in the task's sandbox, if that is open. It starts nothing.
    #[doc(hidden)]
    pub async fn shell_if_open(&self, task: &str) -> Option<Shell> {
        let lease = self.slot(task).ok()?.lease_if_open().await?;
        Some(Shell::for_upkeep(lease))
    }

    /// Checks that commands could run. An open environment is proof enough.
    pub async fn probe(&self) -> Result<(), Error> {
        if self.slots().iter().any(|slot| slot.is_open()) {
            return Ok(());
        }
        self.0.resources.provider.probe().await
    }

    /// Returns an agent's shell. A task that never asked for a workspace uses the shared sandbox.
    ///
    /// This fails for a task whose workspace was closed or refused, and once for each agent after files were lost.
    pub async fn shell(&self, task: &str, agent: &str) -> Result<Shell, Error> {
        self.shell_of(task, &[agent], progress_to_log()).await
    }

    /// Returns the shell of `lineage[0]`, whose ancestors follow it in the list.
    pub(crate) async fn shell_of(&self, task: &str, lineage: &[&str], progress: Progress) -> Result<Shell, Error> {
        self.start_idle_checks();
        // The future can open a sandbox, so it is large. The box keeps it out of the future of every tool.
        self.slot(task)?.shell(lineage, progress).boxed().await
    }

    /// Returns a shell that is no agent's, in the sandbox of this spec or in the one that its task has by now.
    #[cfg_attr(not(feature = "tools"), allow(dead_code, reason = "only jobs need it"))]
    pub(crate) async fn bare_shell(&self, spec: SandboxSpec) -> Result<Shell, Error> {
        self.start_idle_checks();
        let task = spec.task.clone();
        let slot = {
            let mut table = self.0.table.lock();
            table.check_not_barred(&task)?;
            table.bar_from_shared_sandbox(&task);
            table.own_slot_or(&task, || self.new_slot(spec))
        };
        if task != DEFAULT_TASK {
            slot.claim();
        }
        slot.bare_shell().await
    }

    /// Gives a task a sandbox of its own, which keeps its files until [`Pool::close_workspace`].
    ///
    /// A sandbox that the task has under another spec is closed. If the opening is refused, the task keeps the
    /// workspace that it had; if it had none, its calls fail until an opening succeeds.
    pub async fn open_workspace(&self, spec: SandboxSpec) -> Result<(), Error> {
        let task = spec.task.clone();
        self.propose_workspace(spec).await?;
        self.confirm_workspace(&task).await;
        Ok(())
    }

    /// Gives a task its new workspace, and keeps the old one aside in case somebody else refuses the opening.
    async fn propose_workspace(&self, spec: SandboxSpec) -> Result<(), Error> {
        self.0.table.lock().bar_from_shared_sandbox(&spec.task);
        let capabilities = self.capabilities();
        if spec.image.is_some() && !capabilities.has(Capability::Images) {
            return Err(Error::Unsupported("images; leave the image out, or choose a container backend"));
        }
        self.provider().check_spec(&spec)?;
        check_variables(&spec.env)?;
        // A new sandbox of the same task would otherwise find the old one's files, or be removed in its place.
        self.wait_for_closings(&spec.task).await;
        let existing = self.0.table.lock().own_slot(&spec.task);
        if let Some(same) = existing.as_ref().filter(|slot| slot.spec == spec) {
            same.claim();
            return Ok(());
        }
        // Two sandboxes of one task cannot run side by side, so a replacement proves its limits with its first call.
        let proves_limits = spec.has_limits() && existing.is_none();
        // While it fetches the image, a provider can also refuse a size that its machine lacks.
        let needs = |spec: &SandboxSpec| (spec.image.clone(), spec.millicpus, spec.memory_mb);
        if existing.is_some_and(|slot| needs(&slot.spec) != needs(&spec)) {
            start::fetch_image(self.provider(), &spec, &self.setup().settings, &self.0.shut_down).await?;
        }

        let slot = self.new_slot(spec);
        slot.claim();
        let makes_directory = capabilities.has(Capability::OwnSandbox) && !self.copies_project();
        let proves_directory = slot.spec.directory.is_some() && !makes_directory;
        if !proves_limits && !proves_directory {
            self.hand_over(slot);
            return Ok(());
        }
        self.start_idle_checks();
        let checking = self.0.tasks.spawn(self.clone().hand_over_if_usable(slot));
        checking.await.unwrap_or_else(|panic| Err(start::crashed(&panic)))
    }

    async fn hand_over_if_usable(self, slot: Arc<Slot>) -> Result<(), Error> {
        if let Err(refusal) = slot.check_directory().await {
            slot.retire();
            slot.close().await;
            return Err(refusal);
        }
        self.hand_over(slot);
        Ok(())
    }

    /// Gives a slot to its task, unless the task has got the same workspace meanwhile or the pool has been shut down.
    fn hand_over(&self, slot: Arc<Slot>) {
        let unwanted = {
            let mut table = self.0.table.lock();
            let is_duplicate = table.own_slot(&slot.spec.task).is_some_and(|other| other.spec == slot.spec);
            if is_duplicate || self.0.shut_down.is_cancelled() { Some(slot) } else { table.install(slot) }
        };
        self.begin_closing(unwanted);
    }

    /// Takes back a proposed workspace, so that the task has what it had before.
    async fn withdraw_workspace(&self, task: &str) {
        let proposed = {
            let mut table = self.0.table.lock();
            table.bar_from_shared_sandbox(task);
            table.revert(task)
        };
        self.begin_closing(proposed);
        self.wait_for_closings(task).await;
    }

    /// Makes a proposed workspace final, and closes the one that it replaced.
    async fn confirm_workspace(&self, task: &str) {
        let replaced = self.0.table.lock().confirm(task);
        self.begin_closing(replaced);
        self.wait_for_closings(task).await;
    }

    /// Closes a task's workspace and forgets its agents. Its calls then fail until it is opened again.
    ///
    /// The closing runs to its end even if this future is dropped.
    pub async fn close_workspace(&self, task: &str) {
        let removed = self.0.table.lock().remove(task);
        self.begin_closing(removed);
        self.wait_for_closings(task).await;
    }

    /// Forgets an agent's shell state.
    pub fn end_agent(&self, task: &str, agent: &str) {
        if let Ok(slot) = self.slot(task) {
            slot.agents.lock().forget(agent);
        }
    }

    /// Ends every command, and whatever they left running, and lets go of every sandbox.
    ///
    /// A sandbox that is starting is abandoned. The closing runs to its end even if this future is dropped.
    pub async fn shutdown(&self) {
        self.0.shut_down.cancel();
        self.begin_closing(self.slots());
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.provider().shut_down().await;
    }

    fn begin_closing(&self, slots: impl IntoIterator<Item = Arc<Slot>>) {
        for slot in slots {
            slot.retire();
            self.0.table.lock().note_closing(&slot);
            let pool = self.clone();
            self.0.tasks.spawn(async move {
                slot.close().await;
                pool.0.table.lock().note_closed(&slot);
            });
        }
    }

    async fn wait_for_closings(&self, task: &str) {
        let closing = self.0.table.lock().closing(task);
        for slot in closing {
            slot.closed().await;
        }
    }

    fn slots(&self) -> Vec<Arc<Slot>> {
        self.0.table.lock().all()
    }

    /// Returns the slot that a task's calls run in.
    fn slot(&self, task: &str) -> Result<Arc<Slot>, Error> {
        let mut table = self.0.table.lock();
        if let Some(own) = table.own_slot(task) {
            return Ok(own);
        }
        table.check_not_barred(task)?;
        Ok(table.own_slot_or(DEFAULT_TASK, || self.new_slot(SandboxSpec::new(DEFAULT_TASK))))
    }

    fn new_slot(&self, spec: SandboxSpec) -> Arc<Slot> {
        Slot::new(spec, &self.0.resources, self.0.shut_down.child_token())
    }

    /// Starts the task that reclaims idle environments. That waits for the first use, since it needs a runtime.
    fn start_idle_checks(&self) {
        self.0.idle_checks_started.call_once(|| {
            let lifetime = Duration::from_secs(self.0.resources.setup.settings.lifetime_seconds.max(1));
            tokio::spawn(reclaim_idle(Arc::downgrade(&self.0), lifetime));
        });
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").field("place", &self.0.resources.provider.place()).finish_non_exhaustive()
    }
}

/// Reclaims idle environments until the pool is shut down or dropped.
async fn reclaim_idle(pool: Weak<Inner>, lifetime: Duration) {
    let interval = (lifetime / 4).min(LONGEST_IDLE_CHECK_INTERVAL);
    loop {
        tokio::time::sleep(interval).await;
        let Some(pool) = pool.upgrade().map(Pool) else { return };
        if pool.0.shut_down.is_cancelled() {
            return;
        }
        let reclaim = |slot: Arc<Slot>| async move { slot.reclaim_if_idle(lifetime).await };
        futures_util::stream::iter(pool.slots()).for_each_concurrent(RECLAIMS_AT_ONCE, reclaim).await;
    }
}

//! One sandbox's place in the pool: it opens an environment when one is needed, and closes it again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::agents::Agents;
use super::copier::ProjectCopier;
use super::environment::{Environment, Lease};
use super::opening::Opener;
use super::start::{self, StartError};
use super::sync::FileSync;
use super::users;
use crate::sandbox::opening::{Opening, Progress, progress_to_log};
use crate::{Capability, Error, ErrorKind, Provider, Retention, SandboxSpec, Script, Setup, Shell};

/// The environment that is open, if one is. Whoever opens or closes it holds the lock throughout.
type Current = Option<Arc<Environment>>;

/// What every slot of a pool opens its environments with.
pub(super) struct Resources {
    pub(super) setup: Arc<Setup>,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) opener: Opener,
    /// The copier holds the pool, so the pool must not hold the copier.
    pub(super) copier: OnceLock<Weak<dyn ProjectCopier>>,
}

pub(super) struct Slot {
    pub(super) spec: SandboxSpec,
    pub(super) agents: Mutex<Agents>,
    resources: Arc<Resources>,
    /// Whether a workspace claims the sandbox. Its files then have to last until the workspace is closed.
    claimed: AtomicBool,
    current: Arc<AsyncMutex<Current>>,
    /// What has been copied to the current environment.
    sync: Mutex<Arc<FileSync>>,
    /// The provider's attempt to start the sandbox, while one is under way.
    starting: Mutex<Option<Opening>>,
    /// How many starts have stalled. Callers who queued behind one fail with it, and do not each wait in turn.
    stalls: AtomicU64,
    /// Cancelled when the slot is closed for good.
    retired: CancellationToken,
    /// Cancelled when the closing has ended.
    closed: CancellationToken,
}

impl Slot {
    pub(super) fn new(spec: SandboxSpec, resources: &Arc<Resources>, retired: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            spec,
            agents: Mutex::default(),
            resources: Arc::clone(resources),
            claimed: AtomicBool::new(false),
            current: Arc::default(),
            sync: Mutex::new(Arc::new(FileSync::new(&resources.setup))),
            starting: Mutex::default(),
            stalls: AtomicU64::new(0),
            retired,
            closed: CancellationToken::new(),
        })
    }

    pub(super) fn claim(&self) {
        self.claimed.store(true, Ordering::Relaxed);
    }

    /// Returns the shell of `lineage[0]`, whose ancestors follow it, or a loss that the agent has yet to hear about.
    pub(super) async fn shell(self: &Arc<Self>, lineage: &[&str], progress: Progress) -> Result<Shell, Error> {
        let current = self.lock_live().await?;
        if let Some(environment) = &*current {
            self.announce_loss_of(environment);
        }
        if let Some(loss) = self.agents.lock().take_loss(lineage) {
            return Err(loss);
        }
        let lease = self.lease(current, progress).await?.held_by(lineage);
        let state = self.agents.lock().state_of(lineage, &lease.login().state);
        let shell = Shell { lease, state };
        if shell.capabilities().has(Capability::FileSync) {
            let sync = Arc::clone(&self.sync.lock());
            sync.before_command(&shell).await;
        }
        self.update_copy(&shell).await?;
        Ok(shell)
    }

    fn copier(&self) -> Option<Arc<dyn ProjectCopier>> {
        self.resources.copier.get()?.upgrade()
    }

    /// Brings the sandbox's copy of the project up to date, if it has one.
    async fn update_copy(&self, shell: &Shell) -> Result<(), Error> {
        let Some(copier) = self.copier() else { return Ok(()) };
        copier.before_use(shell).await.inspect_err(|cause| shell.lease.note_told(cause))
    }

    /// Closes a live environment, once the last changes to its copy of the project have come back.
    async fn close_environment(&self, environment: &Arc<Environment>) {
        if let Some(copier) = self.copier()
            && !environment.backend.has_ended()
        {
            copier.before_close(&Shell::for_upkeep(Lease::new(Arc::clone(environment)))).await;
        }
        environment.close().await;
    }

    /// Returns a shell that belongs to no agent, and so is told of no loss.
    pub(super) async fn bare_shell(self: &Arc<Self>) -> Result<Shell, Error> {
        let current = self.lock_live().await?;
        let lease = self.lease(current, progress_to_log()).await?;
        Ok(Shell::for_upkeep(lease))
    }

    /// Fails unless a shell can enter the directory that the spec names. Commands would start elsewhere otherwise.
    pub(super) async fn check_directory(self: &Arc<Self>) -> Result<(), Error> {
        let shell = self.bare_shell().await?;
        self.update_copy(&shell).await?;
        let script = Script::new(r#"IFS= read -r -d '' directory; cd -- "$directory" && echo usable"#);
        if shell.raw(script.stdin(shell.directory())).await?.stdout == b"usable\n" {
            return Ok(());
        }
        Err(Error::Unavailable(format!(
            "The directory {} does not exist or cannot be entered, so the workspace was not opened. \
             Make it first, or name another.",
            self.spec.directory.clone().unwrap_or_else(|| shell.directory())
        )))
    }

    /// Whether an environment is open and is not being opened or closed.
    pub(super) fn is_open(&self) -> bool {
        self.current.try_lock().is_ok_and(|current| current.is_some())
    }

    /// Says how the sandbox stands, without asking the backend's service.
    #[cfg(feature = "tools")]
    pub(super) fn state(&self) -> toolyard_registry::SandboxState {
        use toolyard_registry::SandboxState;

        if self.starting.lock().is_some() {
            return SandboxState::Starting;
        }
        // The lock is held for long only while the environment logs in or closes, and its sandbox runs then.
        let Ok(current) = self.current.try_lock() else { return SandboxState::Running };
        match &*current {
            Some(environment) if environment.backend.has_ended() => SandboxState::Lost,
            Some(_) => SandboxState::Running,
            None => SandboxState::Stopped,
        }
    }

    /// Returns a lease on the open environment, and opens none.
    pub(super) async fn lease_if_open(&self) -> Option<Lease> {
        // A lock that is held for this long means that the environment is being opened or closed.
        const PATIENCE: Duration = Duration::from_secs(2);
        let current = tokio::time::timeout(PATIENCE, self.current.lock()).await.ok()?;
        if self.retired.is_cancelled() {
            return None;
        }
        current.clone().map(Lease::new)
    }

    /// Returns an error once a start has been silent for longer than a command with this timeout waits.
    #[cfg(feature = "tools")]
    pub(super) async fn stall(&self, timeout_seconds: u64) -> Error {
        const CHECK_INTERVAL: Duration = Duration::from_secs(1);
        let limit = start::silence_limit(timeout_seconds);
        while self.starting.lock().as_ref().is_none_or(|opening| opening.silence() < limit) {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
        start::stalled(timeout_seconds)
    }

    /// Refuses new shells, cancels the running commands and abandons a start. [`Slot::close`] has to follow.
    pub(super) fn retire(&self) {
        self.retired.cancel();
    }

    /// Closes the environment. The caller must run this to its end.
    pub(super) async fn close(&self) {
        let _announce_the_end = self.closed.drop_guard_ref();
        let mut current = self.current.lock().await;
        if let Some(environment) = current.take() {
            self.close_environment(&environment).await;
        }
    }

    /// Waits until [`Slot::close`] has ended.
    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Closes an environment that has been idle for `lifetime`, unless a workspace would lose files by that.
    pub(super) async fn reclaim_if_idle(&self, lifetime: Duration) {
        let Ok(mut current) = self.current.try_lock() else { return };
        let Some(environment) = current.clone() else { return };
        if environment.idle_for().is_none_or(|idle| idle < lifetime) {
            return;
        }
        let retention = self.resources.provider.retention(&self.spec);
        if retention != Retention::Kept && self.claimed.load(Ordering::Relaxed) {
            return;
        }
        // On the user's own machine nothing is gained by ending a server that a command left running.
        if !environment.capabilities.has(Capability::OwnSandbox) && environment.reaper.has_survivors().await {
            environment.touch();
            return;
        }
        tracing::debug!(task = self.spec.task, "reclaiming an idle environment");
        *current = None;
        self.close_environment(&environment).await;
        let is_throwaway = !self.resources.setup.settings.container_persistent;
        if retention == Retention::Lost || (retention == Retention::Unknown && is_throwaway) {
            self.agents.lock().announce_loss(&lost_to_idleness(lifetime));
        }
        self.announce_loss_of(&environment);
    }

    /// Locks the slot, and first closes an environment whose sandbox has ended.
    async fn lock_live(self: &Arc<Self>) -> Result<OwnedMutexGuard<Current>, Error> {
        let earlier_stalls = self.stalls.load(Ordering::Relaxed);
        let mut current = Arc::clone(&self.current).lock_owned().await;
        if let Some(ended) = current.take_if(|environment| environment.backend.has_ended()) {
            let slot = Arc::clone(self);
            // A task holds the lock, so that the closing runs to its end even if the caller gives up.
            let closing = tokio::spawn(async move {
                ended.close().await;
                slot.announce_loss_of(&ended);
                current
            });
            current = closing.await.map_err(|panic| start::crashed(&panic))?;
        }
        if self.retired.is_cancelled() {
            return Err(Error::Unavailable("The environment has been closed.".into()));
        }
        if current.is_none() && self.stalls.load(Ordering::Relaxed) != earlier_stalls {
            return Err(start::stalled(self.resources.setup.settings.timeout));
        }
        Ok(current)
    }

    /// Has every agent's next call fail with a new loss, unless a call of that agent has done so already.
    fn announce_loss_of(&self, environment: &Environment) {
        let news = environment.losses.take_news();
        let mut agents = self.agents.lock();
        if let Some(loss) = &news.loss {
            agents.announce_loss(loss);
        }
        for agent in &news.told {
            agents.take_loss(&[agent]);
        }
    }

    async fn lease(
        self: &Arc<Self>,
        mut current: OwnedMutexGuard<Current>,
        progress: Progress,
    ) -> Result<Lease, Error> {
        if let Some(environment) = current.clone() {
            return Ok(Lease::new(environment));
        }
        let slot = Arc::clone(self);
        // A task holds the lock, so that a caller who gives up leaves no half-made sandbox.
        let opening = tokio::spawn(async move {
            let lease = slot.open(progress).await?;
            *current = Some(lease.environment());
            Ok(lease)
        });
        opening.await.unwrap_or_else(|panic| Err(start::crashed(&panic)))
    }

    async fn open(&self, progress: Progress) -> Result<Lease, Error> {
        let settings = &self.resources.setup.settings;
        let opening = Opening::new(progress);
        *self.starting.lock() = Some(opening.clone());
        let started =
            start::start_sandbox(&self.resources.provider, &self.spec, settings, &opening, &self.retired).await;
        *self.starting.lock() = None;
        let backend = match started {
            Ok(backend) => backend,
            Err(StartError::Failed(cause)) => return Err(cause),
            Err(StartError::Stalled) => {
                self.stalls.fetch_add(1, Ordering::Relaxed);
                return Err(start::stalled(settings.timeout));
            }
        };
        *self.sync.lock() = Arc::new(FileSync::new(&self.resources.setup));
        let backend = users::with_default_user(backend, &self.spec, settings).await?;
        self.resources.opener.open(backend, &self.spec, &self.retired).await
    }
}

fn lost_to_idleness(lifetime: Duration) -> Error {
    let message = format!(
        "The shared sandbox was idle for {} s (terminal.lifetime_seconds) and was removed, so the files written in it \
         are lost, apart from any in a mounted folder. Nothing was run. The next call gets a new sandbox. A workspace \
         that is opened keeps its files until it is closed.",
        lifetime.as_secs()
    );
    Error::new(ErrorKind::FilesLost, message)
}

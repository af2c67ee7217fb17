//! One container: created, found again, restarted and let go.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::errors::Error as EngineError;
use bollard::models::{ContainerCreateBody, ContainerStateStatusEnum, HostConfig, SystemInfo};
use bollard::query_parameters::CreateContainerOptions;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::engine::{Engine, is_not_found};
use super::exec::Exec;
use super::inventory::{Afterwards, Found, Owner};
use super::plan::{ImageWorkspace, Plan, WORKSPACE};
use super::{image_files, limits, project, pull, selinux, tmpfs, workspace};
use crate::backend::launcher::ProcessLimit;
use crate::sandbox::{Container, Gate, Opening, Outage, RestartLoss, Tenancy};
use crate::{ChannelKind, Error, Process, Setup};

/// What an init reports when it cannot find its program.
const PROGRAM_NOT_FOUND: i64 = 127;
/// An engine gains nothing from more at once, and a shutdown has to wait for those that are under way.
const STARTS_AT_ONCE: usize = 8;
/// Looking for orphans means listing every container of ours, which is too slow to do for each of a thousand tasks.
const ORPHAN_SEARCH_INTERVAL: Duration = Duration::from_secs(60);

/// What the containers of one provider share.
pub(super) struct Fleet {
    starts: Semaphore,
    last_orphan_search: Mutex<Option<Instant>>,
    /// Whether an image has files in `/workspace`, by the image's id.
    has_workspace_files: Mutex<HashMap<String, bool>>,
}

impl Fleet {
    pub(super) fn new() -> Self {
        Self {
            starts: Semaphore::new(STARTS_AT_ONCE),
            last_orphan_search: Mutex::default(),
            has_workspace_files: Mutex::default(),
        }
    }

    /// Whether it is time to look for orphans. If so, the caller has to do it.
    fn claim_orphan_search(&self) -> bool {
        let mut last = self.last_orphan_search.lock();
        if last.is_some_and(|at| at.elapsed() < ORPHAN_SEARCH_INTERVAL) {
            return false;
        }
        *last = Some(Instant::now());
        true
    }
}

pub(super) struct DockerContainer {
    setup: Arc<Setup>,
    fleet: Arc<Fleet>,
    engine: Engine,
    owner: Owner,
    plan: Plan,
    lock_folder: PathBuf,
    /// The engine's id for the container. Commands go to this, so that they never reach a successor of the same name.
    id: Mutex<String>,
}

impl DockerContainer {
    pub(super) fn new(setup: &Arc<Setup>, fleet: &Arc<Fleet>, engine: Engine, owner: Owner, plan: Plan) -> Self {
        Self {
            setup: Arc::clone(setup),
            fleet: Arc::clone(fleet),
            lock_folder: owner.lock_folder(&plan.name),
            engine,
            owner,
            plan,
            id: Mutex::default(),
        }
    }

    pub(super) fn process_limit(&self) -> Option<Arc<dyn ProcessLimit>> {
        let usual = self.plan.process_limit()?;
        Some(Arc::new(limits::Pids { api: self.engine.api.clone(), container: self.plan.name.clone(), usual }))
    }

    /// Returns the container that the plan names, if it exists, and clears away those that are no longer wanted.
    async fn find_and_tidy(&self, opening: &Opening) -> Result<Option<Found>, Error> {
        let seeks_orphans = self.setup.settings.docker_orphan_reaper && self.fleet.claim_orphan_search();
        let only_task = if seeks_orphans { None } else { Some(self.plan.task.as_str()) };
        let mut others = opening.request(self.engine.containers(&self.owner, only_task)).await??;
        let position = others.iter().position(|found| found.info.id == self.plan.name);
        let own = position.map(|position| others.swap_remove(position));
        // The task's old container may hold a port that is needed, so it goes before the new one is made. The image
        // is fetched before that, because a mistyped one must not cost the container that works.
        let replaces_another = own.is_none() && !others.is_empty();
        if replaces_another {
            self.prepare(opening).await?;
        }
        let tidying = futures_util::stream::iter(others).for_each_concurrent(STARTS_AT_ONCE, |other| self.tidy(other));
        opening.wait_for(tidying).await?;
        Ok(own)
    }

    /// Removes a container of this task and project that has other settings, or finishes a crashed process's work.
    async fn tidy(&self, other: Found) {
        let how = match other.afterwards {
            _ if other.info.task == self.plan.task && other.project == self.owner.project => Afterwards::Remove,
            Afterwards::Stop if other.info.state == "running" => Afterwards::Stop,
            Afterwards::Remove => Afterwards::Remove,
            Afterwards::Run | Afterwards::Stop => return,
        };
        let Ok(Some(_gate)) = Gate::of_unused(&self.owner.lock_folder(&other.info.id)) else { return };
        if let Err(cause) = self.engine.dispose(&other.id, how).await {
            tracing::warn!("{cause}");
        }
    }

    /// Makes sure of the workspace's size and of the image, so that a mistake in either costs no container.
    pub(super) async fn prepare(&self, opening: &Opening) -> Result<(), Error> {
        if !self.plan.required_limits.is_empty() {
            self.check_engine(opening).await?;
        }
        self.fetch_image(opening).await.map(drop)
    }

    /// Returns the engine's description of itself, unless it is too small for the workspace.
    async fn check_engine(&self, opening: &Opening) -> Result<SystemInfo, Error> {
        let info = opening.request(self.engine.api.info()).await?;
        let info = info.map_err(|error| self.engine.failure("describe itself", &error))?;
        workspace::check_size(&self.plan.required_limits, &self.plan.request, &info)?;
        Ok(info)
    }

    /// Pulls the image, unless the engine has it. Returns its id, if the engine tells it.
    async fn fetch_image(&self, opening: &Opening) -> Result<Option<String>, Error> {
        let inspect = || opening.request(self.engine.api.inspect_image(self.plan.image()));
        if let Ok(image) = inspect().await? {
            return Ok(image.id);
        }
        self.pull(opening).await?;
        Ok(inspect().await?.ok().and_then(|image| image.id))
    }

    /// Leaves out our mount at `/workspace` if it would hide files of a workspace's own image, or else says so.
    async fn spare_the_images_workspace(&self, host: &mut HostConfig, opening: &Opening) -> Result<(), Error> {
        if self.plan.image_workspace == ImageWorkspace::NotOurConcern || !self.has_workspace_files(opening).await? {
            return Ok(());
        }
        if self.plan.image_workspace == ImageWorkspace::Kept {
            host.tmpfs.get_or_insert_default().remove(WORKSPACE);
            return Ok(());
        }
        let warning = format!(
            "The files that the image {} has in {WORKSPACE} are hidden by toolyard's own folder there. To keep them, \
             add `--mount=type=volume,dst={WORKSPACE}` to terminal.docker_extra_args, or turn \
             terminal.container_persistent off and set no user.",
            self.plan.image()
        );
        opening.report(&warning);
        tracing::warn!("{warning}");
        Ok(())
    }

    async fn has_workspace_files(&self, opening: &Opening) -> Result<bool, Error> {
        let image = self.fetch_image(opening).await?;
        let known = || self.fleet.has_workspace_files.lock().get(image.as_ref()?).copied();
        if let Some(answer) = known() {
            return Ok(answer);
        }
        let _turn = self.take_turn(opening).await?;
        // Another task with this image may have looked while this one waited.
        if let Some(answer) = known() {
            return Ok(answer);
        }
        let answer = image_files::has_workspace_files(&self.engine, &self.owner, &self.plan).await?;
        if let Some(image) = image {
            self.fleet.has_workspace_files.lock().insert(image, answer);
        }
        Ok(answer)
    }

    async fn pull(&self, opening: &Opening) -> Result<(), Error> {
        let report = |step: &str| opening.report(step);
        let pulling = pull::pull(&self.engine, self.plan.image(), self.plan.platform(), &self.setup.variables, report);
        opening.wait_for(pulling).await?
    }

    /// Waits for a turn to start a container. From then on, a shutdown waits for this start.
    async fn take_turn(&self, opening: &Opening) -> Result<Option<SemaphorePermit<'_>>, Error> {
        let turn = opening.wait_for(self.fleet.starts.acquire()).await?;
        opening.commit()?;
        Ok(turn.ok())
    }

    /// Creates and starts the container, and returns its id. Settings that the engine cannot enforce are left out.
    async fn create(&self, opening: &Opening) -> Result<String, Error> {
        let mut body: ContainerCreateBody = serde_json::from_value(self.plan.request.clone())
            .map_err(|cause| Error::Unavailable(format!("The Docker settings make no valid request: {cause}")))?;
        let info = self.check_engine(opening).await?;
        let host = body.host_config.get_or_insert_default();
        let folders = selinux::Folders { own: &self.plan.own_folders, project: self.setup.project.as_deref() };
        for warning in selinux::fit(host, &info, &folders, selinux::enforced_label)? {
            tracing::warn!("{warning}");
        }
        self.spare_the_images_workspace(host, opening).await?;
        let mut unenforced = limits::fit(host, &info, self.setup.settings.container_disk);
        tmpfs::fit_to_memory(host);
        project::fit_to_engine(&self.setup, &mut body, &info);

        let mut pulled = false;
        let id = loop {
            workspace::check_enforced(&self.plan.required_limits, &unenforced)?;
            let turn = self.take_turn(opening).await?;
            let error = match self.create_and_start(body.clone()).await {
                Ok(id) => break id,
                Err(error) => error,
            };
            drop(turn);
            let refusal = self.engine.failure("start the container", &error);
            let text = refusal.to_string();
            // A missing network is "not found" too.
            if is_not_found(&error) && text.contains("image") && !pulled {
                self.pull(opening).await?;
                pulled = true;
                continue;
            }
            if text.contains("\"bash\"") || text.contains("`bash`") {
                return Err(self.lacks_bash());
            }
            let dropped = limits::relax(body.host_config.get_or_insert_default(), &text);
            if dropped.is_empty() {
                return Err(refusal);
            }
            unenforced.extend(dropped);
        };
        if !unenforced.is_empty() {
            tracing::warn!("this Docker engine cannot enforce a {} limit; running without", unenforced.join(" or "));
        }
        Ok(id)
    }

    async fn create_and_start(&self, body: ContainerCreateBody) -> Result<String, EngineError> {
        let options =
            CreateContainerOptions { name: Some(self.plan.name.clone()), platform: self.plan.platform().into() };
        let id = self.engine.api.create_container(Some(options), body).await?.id;
        if let Err(error) = self.engine.api.start_container(&id, None).await {
            _ = self.engine.dispose(&id, Afterwards::Remove).await;
            return Err(error);
        }
        Ok(id)
    }

    /// Gets an existing container running, whatever its state.
    async fn wake(&self, found: &Found, opening: &Opening) -> Result<(), Error> {
        let api = &self.engine.api;
        let woken = match found.info.state.as_str() {
            "running" | "restarting" | "removing" => return opening.commit(),
            "paused" => api.unpause_container(&found.id).await,
            _ if self.exit_code(found).await == Some(PROGRAM_NOT_FOUND) => {
                self.engine.dispose(&found.id, Afterwards::Remove).await?;
                return Err(self.lacks_bash());
            }
            _ => {
                let _turn = self.take_turn(opening).await?;
                api.start_container(&found.id, None).await
            }
        };
        woken.map_err(|error| {
            let failure = self.engine.failure(&format!("restart {}", found.info.id), &error);
            let advice = "`toolyard --backend docker env prune` removes it, and keeps /workspace and /root.";
            Error::Unavailable(format!("{failure}. {advice}"))
        })
    }

    /// Returns the code that the container's own process exited with, unless the engine failed to start it.
    async fn exit_code(&self, found: &Found) -> Option<i64> {
        let state = self.engine.api.inspect_container(&found.id, None).await.ok()?.state?;
        let engine_failed = state.error.is_some_and(|error| !error.is_empty());
        if engine_failed { None } else { state.exit_code }
    }

    /// Forwarded values go to each exec, so that they are not stored with the container and may change.
    async fn start_exec(
        &self,
        uid: Option<u32>,
        command: &[&str],
        kind: ChannelKind,
    ) -> Result<Box<dyn Process>, Error> {
        let assignment = |name: &String| Some(format!("{name}={}", self.setup.variables.get(name)?));
        let forwarded: Vec<_> = self.setup.settings.docker_forward_env.iter().filter_map(assignment).collect();
        let id = self.id.lock().clone();
        match Exec::start(&self.engine, &id, uid, command, &forwarded, kind).await {
            Ok(exec) => Ok(Box::new(exec)),
            Err(error) => Err(self.engine.failure("run a command", &error)),
        }
    }

    fn lacks_bash(&self) -> Error {
        Error::Unavailable(format!(
            "The image `{}` has no bash, which toolyard needs. Add bash to it, or set TERMINAL_DOCKER_IMAGE to another.",
            self.plan.image()
        ))
    }
}

#[async_trait]
impl Container for DockerContainer {
    fn lock_folder(&self) -> &Path {
        &self.lock_folder
    }

    async fn ensure_running(&self, tenancy: Tenancy, opening: &Opening) -> Result<(), Error> {
        let is_useless = |found: &Found| {
            let left_by_a_crash = tenancy == Tenancy::Vacant && found.afterwards == Afterwards::Remove;
            left_by_a_crash || found.info.state == "dead"
        };
        let id = match self.find_and_tidy(opening).await? {
            None => self.create(opening).await?,
            Some(found) if is_useless(&found) => {
                opening.wait_for(self.engine.dispose(&found.id, Afterwards::Remove)).await??;
                self.create(opening).await?
            }
            Some(found) => {
                self.wake(&found, opening).await?;
                found.id
            }
        };
        *self.id.lock() = id;
        Ok(())
    }

    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.start_exec(None, command, kind).await
    }

    async fn exec_as(&self, uid: u32, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        self.start_exec(Some(uid), command, kind).await
    }

    async fn release(&self) -> Result<(), Error> {
        self.engine.dispose(&self.plan.name, self.plan.afterwards).await
    }

    fn restart_loss(&self) -> RestartLoss {
        if self.setup.settings.container_persistent { RestartLoss::TemporaryFiles } else { RestartLoss::AllFiles }
    }

    async fn outage(&self) -> Option<Outage> {
        let id = self.id.lock().clone();
        let state = match self.engine.api.inspect_container(&id, None).await {
            Ok(container) => container.state?,
            Err(error) => return is_not_found(&error).then_some(Outage::Removed),
        };
        if matches!(state.status, Some(ContainerStateStatusEnum::REMOVING | ContainerStateStatusEnum::DEAD)) {
            return Some(Outage::Removed);
        }
        if state.running == Some(true) {
            return None;
        }
        let code = state.exit_code.unwrap_or_default();
        Some(Outage::Stopped(match state.oom_killed {
            Some(true) => format!("stopped with status {code} after it ran out of memory (terminal.container_memory)"),
            _ => format!("was stopped or killed (status {code})"),
        }))
    }

    fn start_directory(&self) -> Option<String> {
        self.plan.start_directory.clone()
    }
}

//! One container: created, found again, restarted and let go.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bollard::errors::Error as EngineError;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::CreateContainerOptions;

use super::engine::{Engine, status};
use super::exec::Exec;
use super::inventory::{Afterwards, Found, Owner};
use super::plan::Plan;
use super::{limits, pull};
use crate::holders::Gate;
use crate::holders::container::{Container, Tenancy};
use crate::launcher::ProcessLimit;
use crate::{ChannelKind, Process, Progress, Setup};

/// What an init reports when it cannot find its program.
const NOT_FOUND: i64 = 127;

pub(super) struct DockerContainer {
    pub(super) setup: Arc<Setup>,
    pub(super) engine: Engine,
    pub(super) owner: Owner,
    pub(super) plan: Plan,
    pub(super) lock_folder: PathBuf,
    pub(super) progress: Progress,
}

impl DockerContainer {
    async fn create(&self) -> Result<(), String> {
        let (api, plan) = (&self.engine.api, &self.plan);
        let mut body: ContainerCreateBody = serde_json::from_value(plan.request.clone())
            .map_err(|cause| format!("The Docker settings make no valid request: {cause}"))?;
        let info = api.info().await.map_err(|error| self.engine.failure("describe itself", &error))?;
        let mut unenforced =
            limits::fit(body.host_config.get_or_insert_default(), &info, self.setup.settings.container_disk);
        let mut pulled = false;
        while let Err(error) = self.create_and_start(body.clone()).await {
            let refusal = self.engine.failure("start the container", &error);
            // A missing network is a 404 too.
            if status(&error) == Some(404) && refusal.contains("image") && !pulled {
                pull::pull(&self.engine, plan.image(), plan.platform(), &self.setup.variables, &*self.progress).await?;
                pulled = true;
                continue;
            }
            match limits::relax(body.host_config.get_or_insert_default(), &refusal) {
                _ if refusal.contains("\"bash\"") || refusal.contains("`bash`") => return Err(self.lacks_bash()),
                dropped if dropped.is_empty() => return Err(refusal),
                dropped => unenforced.extend(dropped),
            }
        }
        if !unenforced.is_empty() {
            tracing::warn!("this Docker engine cannot enforce a {} limit; running without", unenforced.join(" or "));
        }
        Ok(())
    }

    async fn create_and_start(&self, body: ContainerCreateBody) -> Result<(), EngineError> {
        let options =
            CreateContainerOptions { name: Some(self.plan.name.clone()), platform: self.plan.platform().into() };
        let id = self.engine.api.create_container(Some(options), body).await?.id;
        let started = self.engine.api.start_container(&id, None).await;
        if started.is_err() {
            let _ = self.engine.dispose(&id, Afterwards::Remove).await;
        }
        started
    }

    async fn wake(&self, found: &Found) -> Result<(), String> {
        let api = &self.engine.api;
        let woken = match found.info.state.as_str() {
            "running" | "restarting" | "removing" => Ok(()),
            "paused" => api.unpause_container(&found.id).await,
            "dead" => return self.replace(found).await,
            _ if self.exit_code(found).await == Some(NOT_FOUND) => {
                self.engine.dispose(&found.id, Afterwards::Remove).await?;
                return Err(self.lacks_bash());
            }
            _ => api.start_container(&found.id, None).await,
        };
        let advice = "`toolyard env prune` removes it, and keeps /workspace and /root";
        woken.map_err(|error| {
            format!("{}. {advice}.", self.engine.failure(&format!("restart {}", found.info.id), &error))
        })
    }

    async fn exit_code(&self, found: &Found) -> Option<i64> {
        let state = self.engine.api.inspect_container(&found.id, None).await.ok()?.state?;
        state.exit_code.filter(|_| state.error.unwrap_or_default().is_empty())
    }

    async fn replace(&self, found: &Found) -> Result<(), String> {
        self.engine.dispose(&found.id, Afterwards::Remove).await?;
        self.create().await
    }

    /// Removes this task's containers of other settings, and finishes for processes that crashed.
    async fn tidy(&self, other: &Found) {
        let how = match other.afterwards {
            _ if other.info.task == self.plan.task => Afterwards::Remove,
            _ if !self.setup.settings.docker_orphan_reaper => return,
            Afterwards::Stop if other.info.state == "running" => Afterwards::Stop,
            Afterwards::Remove => Afterwards::Remove,
            Afterwards::Run | Afterwards::Stop => return,
        };
        if let Ok(Some(_gate)) = Gate::of_unused(&self.owner.lock_folder(&other.info.id))
            && let Err(cause) = self.engine.dispose(&other.id, how).await
        {
            tracing::warn!("{cause}");
        }
    }

    fn lacks_bash(&self) -> String {
        let image = self.plan.image();
        format!(
            "The image `{image}` has no bash, which toolyard needs. Add bash to it, or set TERMINAL_DOCKER_IMAGE to another."
        )
    }
}

#[async_trait]
impl Container for DockerContainer {
    fn lock_folder(&self) -> &Path {
        &self.lock_folder
    }

    async fn ensure_running(&self, tenancy: Tenancy) -> Result<(), String> {
        let containers = self.engine.containers(&self.owner).await?;
        let (own, others): (Vec<_>, Vec<_>) = containers.into_iter().partition(|found| found.info.id == self.plan.name);
        // A mistyped image must not cost the container that works, but that one may hold a port that is needed.
        if own.is_empty() && !others.is_empty() && self.engine.api.inspect_image(self.plan.image()).await.is_err() {
            pull::pull(&self.engine, self.plan.image(), self.plan.platform(), &self.setup.variables, &*self.progress)
                .await?;
        }
        for other in &others {
            self.tidy(other).await;
        }
        match own.first() {
            None => self.create().await,
            Some(found) if tenancy == Tenancy::Vacant && found.afterwards == Afterwards::Remove => {
                self.replace(found).await
            }
            Some(found) => self.wake(found).await,
        }
    }

    /// Forwarded values go to each exec, so that they are not stored with the container and may change.
    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, String> {
        let names = self.setup.settings.docker_forward_env.iter();
        let forwarded: Vec<_> =
            names.filter_map(|name| Some(format!("{name}={}", self.setup.variables.get(name)?))).collect();
        match Exec::start(&self.engine.api, &self.plan.name, command, &forwarded, kind).await {
            Ok(exec) => Ok(Box::new(exec)),
            Err(error) => Err(self.engine.failure("run a command", &error)),
        }
    }

    async fn release(&self) -> Result<(), String> {
        self.engine.dispose(&self.plan.name, self.plan.afterwards).await
    }

    fn start_directory(&self) -> Option<String> {
        self.plan.start_directory.clone()
    }

    fn process_limit(&self) -> Option<Arc<dyn ProcessLimit>> {
        let usual = self.plan.process_limit()?;
        Some(Arc::new(limits::Pids { api: self.engine.api.clone(), container: self.plan.name.clone(), usual }))
    }
}

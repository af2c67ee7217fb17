//! The Docker backend: one long-lived container per task, on any engine that speaks Docker's API.

mod container;
mod engine;
mod exec;
mod extra_args;
mod image_files;
mod inventory;
mod limits;
mod plan;
mod project;
mod pull;
mod selinux;
mod socket;
#[cfg(test)]
mod stand_in;
mod tmpfs;
mod tunnel;
mod workspace;

use std::sync::Arc;

use async_trait::async_trait;

use self::container::{DockerContainer, Fleet};
use self::engine::{Endpoint, Engine};
use self::inventory::{Afterwards, Owner};
use self::plan::Plan;
use crate::sandbox::container::attach_within;
use crate::sandbox::locks::lock_failure;
use crate::sandbox::{Gate, Opening};
use crate::{
    Backend, Capabilities, Capability, Error, Progress, Provider, Retention, SandboxInfo, SandboxOutline, SandboxSpec,
    Setup,
};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let endpoint = Endpoint::find(&setup.variables).ok();
    let mut capabilities =
        Capabilities::default().with(Capability::Stdin).with(Capability::Pty).with(Capability::Images);
    if plan::is_isolated(setup) {
        capabilities = capabilities.in_isolation();
    }
    if endpoint.as_ref().is_some_and(|endpoint| !endpoint.is_local()) {
        capabilities = capabilities.with(Capability::FileSync);
    } else {
        capabilities = capabilities.with(Capability::MountsProject);
    }
    let place = format!("docker {}", endpoint.map(|endpoint| endpoint.address).unwrap_or_default());
    Ok(Arc::new(Docker { setup: Arc::clone(setup), fleet: Arc::new(Fleet::new()), place, capabilities }))
}

struct Docker {
    setup: Arc<Setup>,
    fleet: Arc<Fleet>,
    place: String,
    capabilities: Capabilities,
}

impl Docker {
    fn connect(&self) -> Result<(Engine, Owner), Error> {
        let engine = Engine::new(&self.setup.variables).map_err(Error::Unavailable)?;
        let owner = Owner::new(&self.setup, &engine.endpoint);
        Ok((engine, owner))
    }

    fn container(&self, spec: &SandboxSpec) -> Result<DockerContainer, Error> {
        let (engine, owner) = self.connect()?;
        let plan = Plan::new(&self.setup, spec, &engine.endpoint, &owner).map_err(Error::Unavailable)?;
        Ok(DockerContainer::new(&self.setup, &self.fleet, engine, owner, plan))
    }
}

#[async_trait]
impl Provider for Docker {
    fn place(&self) -> String {
        self.place.clone()
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn check_spec(&self, spec: &SandboxSpec) -> Result<(), Error> {
        // Settings that are wrong are reported when the container is started.
        workspace::check(&self.setup.settings, &plan::configured(&self.setup).unwrap_or_default(), spec)
    }

    /// Even a container that is only stopped loses what it had in `/tmp`.
    fn retention(&self, spec: &SandboxSpec) -> Retention {
        match plan::afterwards(&self.setup.settings, &spec.task) {
            Afterwards::Run => Retention::Kept,
            Afterwards::Stop | Afterwards::Remove => Retention::Lost,
        }
    }

    fn outline(&self) -> SandboxOutline {
        plan::outline(&self.setup)
    }

    async fn probe(&self) -> Result<(), Error> {
        plan::configured(&self.setup).map_err(Error::Unavailable)?;
        let (engine, _) = self.connect()?;
        engine.api.ping().await.map_err(|error| engine.failure("answer", &error))?;
        Ok(())
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.start(spec, &Opening::new(progress)).await
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        let container = self.container(spec)?;
        let process_limit = container.process_limit();
        attach_within(container, process_limit, opening).await
    }

    async fn fetch_image(&self, spec: &SandboxSpec, opening: &Opening) -> Result<(), Error> {
        self.container(spec)?.prepare(opening).await
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        let (engine, owner) = self.connect()?;
        let mut sandboxes = Vec::new();
        for found in engine.containers(&owner, None).await? {
            let in_use = Gate::of_unused(&owner.lock_folder(&found.info.id)).map_err(lock_failure)?.is_none();
            sandboxes.push(SandboxInfo { in_use, ..found.info });
        }
        Ok(sandboxes)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        let (engine, owner) = self.connect()?;
        let mut removed = Vec::new();
        for found in engine.containers(&owner, None).await? {
            if let Some(_gate) = Gate::of_unused(&owner.lock_folder(&found.info.id)).map_err(lock_failure)? {
                engine.dispose(&found.id, Afterwards::Remove).await?;
                removed.push(found.info);
            }
        }
        Ok(removed)
    }
}

//! The Docker backend: one long-lived container per task, on any engine that speaks Docker's API.

mod container;
mod engine;
mod exec;
mod extra_args;
mod inventory;
mod limits;
mod plan;
mod pull;
mod tunnel;

use std::sync::Arc;

use async_trait::async_trait;

use self::container::DockerContainer;
use self::engine::{Endpoint, Engine};
use self::inventory::{Afterwards, Owner};
use self::plan::Plan;
use crate::holders::Gate;
use crate::holders::container::{attach, lock_failure};
use crate::{Backend, Capabilities, Error, Progress, Provider, SandboxInfo, SandboxSpec, Setup};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let endpoint = Endpoint::find(&setup.variables).ok();
    let (isolated, file_sync) = (plan::is_isolated(setup), endpoint.as_ref().is_some_and(|found| !found.is_local()));
    Ok(Arc::new(Docker {
        setup: Arc::clone(setup),
        place: format!("docker {}", endpoint.map(|found| found.address).unwrap_or_default()),
        capabilities: Capabilities {
            stdin: true,
            pty: true,
            isolated,
            file_sync,
            images: true,
            ..Capabilities::default()
        },
    }))
}

struct Docker {
    setup: Arc<Setup>,
    place: String,
    capabilities: Capabilities,
}

impl Docker {
    fn connect(&self) -> Result<(Engine, Owner), Error> {
        let engine = Engine::new(&self.setup.variables).map_err(Error::Unavailable)?;
        let owner = Owner::new(&self.setup, &engine.endpoint);
        Ok((engine, owner))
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

    async fn probe(&self) -> Result<(), Error> {
        plan::configured(&self.setup).map_err(Error::Unavailable)?;
        let (engine, _) = self.connect()?;
        engine.api.ping().await.map(drop).map_err(|error| Error::Unavailable(engine.failure("answer", &error)))
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        let (engine, owner) = self.connect()?;
        let plan = Plan::new(&self.setup, spec, &engine.endpoint, &owner).map_err(Error::Unavailable)?;
        let lock_folder = owner.lock_folder(&plan.name);
        attach(DockerContainer { setup: Arc::clone(&self.setup), engine, owner, plan, lock_folder, progress }).await
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        let (engine, owner) = self.connect()?;
        let mut sandboxes = Vec::new();
        for found in engine.containers(&owner).await.map_err(Error::Unavailable)? {
            let in_use = Gate::of_unused(&owner.lock_folder(&found.info.id)).map_err(lock_failure)?.is_none();
            sandboxes.push(SandboxInfo { in_use, ..found.info });
        }
        Ok(sandboxes)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        let (engine, owner) = self.connect()?;
        let mut removed = Vec::new();
        for found in engine.containers(&owner).await.map_err(Error::Unavailable)? {
            if let Some(_gate) = Gate::of_unused(&owner.lock_folder(&found.info.id)).map_err(lock_failure)? {
                engine.dispose(&found.id, Afterwards::Remove).await.map_err(Error::Unavailable)?;
                removed.push(found.info);
            }
        }
        Ok(removed)
    }
}

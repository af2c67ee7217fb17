//! Daytona, over its REST API v2.

mod api;
mod events;
mod images;
mod toolbox;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::{Api, Description, unavailable};
use self::images::Image;
use self::toolbox::Toolbox;
use crate::sandbox::cloud::{
    Cloud, KEY_LABEL, LABEL, ListedSandbox, RemoteCommand, Sandbox, SandboxError, SandboxRecord, Service, digest,
    idle_limit,
};
use crate::sandbox::opening::progress_to_log;
use crate::{ChannelKind, Error, ErrorKind, Progress, Provider, SandboxInfo, SandboxSpec, Setup, random_id};

const NAME: &str = "daytona";
/// Daytona caps processor time in steps of half a core.
const MILLICPUS_PER_STEP: u32 = 500;

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let daytona = |api| Arc::new(Daytona { setup: Arc::clone(setup), api: Arc::new(api) }) as Arc<dyn Service>;
    let chosen = Api::new(setup).map(daytona);
    let services = chosen.iter().cloned().collect();
    Ok(Arc::new(Cloud { setup: Arc::clone(setup), chosen, services, names: &[NAME] }))
}

struct Daytona {
    setup: Arc<Setup>,
    api: Arc<Api>,
}

impl Daytona {
    /// Returns the lifecycle policy that serves as the sandbox's lease.
    ///
    /// Daytona counts a waiting launcher as activity, so the idle limit alone would never end an abandoned
    /// sandbox. The lifetime does: it is as short, and each renewal starts it again.
    fn policy(&self, record: &SandboxRecord) -> Value {
        let seconds = idle_limit(&self.setup).as_secs();
        let action = if record.persistent { "stop" } else { "delete" };
        json!({"timeout_seconds": seconds, "on_timeout": action, "idle_expiry_seconds": seconds, "on_idle_timeout": action})
    }

    /// Writes the reservations and the caps into the request that creates the record's sandbox.
    fn write_size(&self, record: &SandboxRecord, body: &mut Value) {
        if let Some(cores) = record.size.cores {
            body["cpu"] = cores.amount.into();
            if cores.is_capped {
                let step = f64::from(MILLICPUS_PER_STEP) / 1_000.0;
                body["cores_max"] = ((cores.amount / step).ceil() * step).into();
            }
        }
        if let Some(memory) = record.size.memory_mb {
            body["memory_mib"] = memory.amount.into();
            if memory.is_capped {
                body["memory_max_mib"] = memory.amount.into();
            }
        }
        let settings = &self.setup.settings;
        if settings.container_disk > 0 {
            body["disk_mib"] = settings.container_disk.into();
            if settings.cloud_hard_limits {
                body["disk_max_mib"] = settings.container_disk.into();
            }
        }
    }

    async fn create(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Description, Error> {
        let image = self.api.register_image(&record.image, progress).await?;
        progress("Creating the Daytona sandbox");
        let mut body = json!({
            "image": image,
            "name": format!("toolyard-{}", record.key),
            "labels": {LABEL: "1", KEY_LABEL: record.key},
            "persistent": record.persistent,
            "lifecycle_policy": self.policy(record),
            "wait_seconds": 10,
        });
        self.write_size(record, &mut body);
        // The same record gives the same key, so a create whose reply was lost is answered again, not made again.
        let mut created = self.api.create(&digest(&[&record.key, &body.to_string()]), &body).await;
        // A prune on any machine may have deleted the image just now.
        if created.as_ref().is_err_and(|failure| failure.code == "IMAGE_NOT_FOUND") {
            body["image"] = self.api.register_image(&record.image, progress).await?.into();
            created = self.api.create(&digest(&[&record.key, &body.to_string()]), &body).await;
        }
        let created = created.map_err(unavailable("create a sandbox"))?;
        record.set_sandbox(Some(&created.id)).await?;
        Ok(created)
    }

    /// Creates the sandbox and waits until it runs.
    ///
    /// A sandbox that never ran holds no files, so the next attempt may make another.
    async fn first_start(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Description, Error> {
        let created = self.create(record, progress).await?;
        let id = created.id.clone();
        let token = created.access_token.clone();
        let ended = match self.api.bring_up(created, progress).await? {
            Ok(running) => return Ok(Description { access_token: token, ..running }),
            Err(ended) => ended,
        };
        self.api.delete(&id).await?;
        record.key = random_id();
        record.set_sandbox(None).await?;
        Err(Error::Unavailable(format!("The Daytona sandbox did not start: {ended}. Check the image, or try again.")))
    }
}

#[async_trait]
impl Service for Daytona {
    fn name(&self) -> &'static str {
        NAME
    }

    fn place(&self) -> String {
        self.api.origin.to_string()
    }

    fn default_image(&self) -> &str {
        &self.setup.settings.daytona_image
    }

    fn has_pty(&self) -> bool {
        true
    }

    fn check_size(&self, spec: &SandboxSpec) -> Result<(), Error> {
        if spec.millicpus.is_some_and(|millicpus| millicpus == 0 || !millicpus.is_multiple_of(MILLICPUS_PER_STEP)) {
            let message = "Daytona caps a sandbox in steps of half a core. Give `cpus` as a multiple of 0.5.";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    async fn start(&self, record: &mut SandboxRecord, progress: &Progress) -> Result<Arc<dyn Sandbox>, Error> {
        let policy = self.policy(record);
        let running = match record.sandbox.clone() {
            None => self.first_start(record, progress).await?,
            Some(id) => {
                let running = self.api.resume(&id, progress).await?;
                let running =
                    running.map_err(|ended| record.missing(&format!("the Daytona sandbox {id} ({ended})")))?;
                self.api.set_policy(&id, &policy).await.map_err(unavailable("renew the sandbox's lease"))?;
                running
            }
        };
        let id = running.id.clone();
        let toolbox = Toolbox::new(&self.api, running)?.into();
        Ok(Arc::new(Running { api: Arc::clone(&self.api), id, policy, toolbox }))
    }

    async fn survey(&self, records: &[SandboxRecord]) -> Result<Vec<ListedSandbox>, Error> {
        let mut found = self.api.labelled(LABEL).await.map_err(unavailable("list sandboxes"))?;
        // The search index lags, so stored ids are asked for by name.
        for id in records.iter().filter_map(|record| record.sandbox.as_deref()) {
            found.retain(|sandbox| sandbox.id != id);
            found.push(self.api.describe(id).await?);
        }
        found.retain(|sandbox| sandbox.status != "deleted");
        let to_listed = |sandbox: Description| {
            let key = sandbox.label(KEY_LABEL).unwrap_or_default().to_owned();
            ListedSandbox { id: sandbox.id, key, state: sandbox.status }
        };
        Ok(found.into_iter().map(to_listed).collect())
    }

    async fn remove(&self, record: &SandboxRecord, strays: &[String]) -> Result<(), Error> {
        for id in record.sandbox.iter().chain(strays) {
            self.api.delete(id).await?;
        }
        Ok(())
    }

    async fn images(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(self.api.our_images().await?.iter().map(describe_image).collect())
    }

    async fn prune_images(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(self.api.delete_unused_images(|_| true).await?.iter().map(describe_image).collect())
    }
}

fn describe_image(image: &Image) -> SandboxInfo {
    SandboxInfo::new(NAME, image.name(), "").with_image(image.reference()).with_state("image")
}

struct Running {
    api: Arc<Api>,
    id: String,
    policy: Value,
    toolbox: tokio::sync::Mutex<Arc<Toolbox>>,
}

impl Running {
    /// A persistent sandbox that was stopped from outside still has its files, so it is simply started again.
    async fn restart(&self) -> Result<Arc<Toolbox>, SandboxError> {
        let mut toolbox = self.toolbox.lock().await;
        let running = self.api.resume(&self.id, &progress_to_log()).await?.map_err(|_| SandboxError::Ended)?;
        *toolbox = Toolbox::new(&self.api, running)?;
        Ok(Arc::clone(&toolbox))
    }
}

#[async_trait]
impl Sandbox for Running {
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Arc<dyn RemoteCommand>, SandboxError> {
        let toolbox = Arc::clone(&*self.toolbox.lock().await);
        let spawned = match toolbox.spawn(command, kind).await {
            Err(failure) if matches!(failure.status, Some(404 | 409 | 410)) => {
                self.restart().await?.spawn(command, kind).await
            }
            outcome => outcome,
        };
        Ok(spawned.map_err(unavailable("start a shell"))?)
    }

    async fn renew(&self) -> Result<(), SandboxError> {
        Ok(self.api.set_policy(&self.id, &self.policy).await.map_err(unavailable("renew the sandbox's lease"))?)
    }

    async fn release(&self, record: &mut SandboxRecord) -> Result<(), Error> {
        if record.persistent { self.api.stop(&self.id).await } else { self.api.delete(&self.id).await }
    }
}

//! The Apptainer backend: one instance per task, which runs while a process holds it.

mod cli;
mod image;
mod instance;
mod record;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use self::cli::Cli;
use self::instance::{Instance, lock_folder, mounts_project, retire};
use self::record::InstanceRecord;
use crate::pool::project::storage_name;
use crate::sandbox::locks::lock_failure;
use crate::sandbox::naming::host_name;
use crate::sandbox::{Gate, Opening, attach};
use crate::{
    Backend, Capabilities, Capability, Error, Progress, Provider, Retention, SandboxInfo, SandboxOutline, SandboxSpec,
    Setup,
};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let scratch = match &setup.settings.scratch_dir {
        Some(folder) => setup.host_path(folder),
        None => setup.sandbox_dir(),
    };
    Ok(Arc::new(Apptainer { setup: Arc::clone(setup), folder: scratch.join("apptainer") }))
}

struct Apptainer {
    setup: Arc<Setup>,
    /// This holds a folder for each task, and the images.
    folder: PathBuf,
}

impl Apptainer {
    /// Lists the tasks that have an instance on record, each with its folder.
    fn recorded(&self) -> Result<Vec<(PathBuf, InstanceRecord)>, Error> {
        let Ok(entries) = fs::read_dir(&self.folder) else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for folder in entries.flatten().map(|entry| entry.path()) {
            if let Some(record) = InstanceRecord::read(&folder)? {
                found.push((folder, record));
            }
        }
        Ok(found)
    }

    async fn locate_image(&self, cli: &Cli, spec: &SandboxSpec, opening: &Opening) -> Result<PathBuf, Error> {
        let reference = spec.image.as_ref().unwrap_or(&self.setup.settings.singularity_image);
        let cache = self.folder.join(".images");
        let located = opening.wait_for(image::locate(cli, &cache, reference, &opening.progress())).await?;
        located.map_err(Error::Unavailable)
    }
}

fn describe(record: InstanceRecord, state: &str) -> SandboxInfo {
    SandboxInfo::new("apptainer", record.name, record.task).with_image(record.image).with_state(state)
}

#[async_trait]
impl Provider for Apptainer {
    fn place(&self) -> String {
        format!("apptainer on {}", host_name())
    }

    fn capabilities(&self) -> Capabilities {
        let facts = [Capability::Stdin, Capability::Pty, Capability::Images];
        let usual = facts.into_iter().fold(Capabilities::default().in_isolation(), Capabilities::with);
        if mounts_project(&self.setup) { usual.with(Capability::MountsProject) } else { usual }
    }

    /// What this machine can enforce shows only when the instance is started.
    fn check_spec(&self, _: &SandboxSpec) -> Result<(), Error> {
        Ok(())
    }

    fn retention(&self, _: &SandboxSpec) -> Retention {
        if self.setup.settings.container_persistent { Retention::Kept } else { Retention::Lost }
    }

    fn outline(&self) -> SandboxOutline {
        SandboxOutline::default().with_image(&self.setup.settings.singularity_image)
    }

    async fn probe(&self) -> Result<(), Error> {
        Cli::find(&self.setup)?.instances().await?;
        Ok(())
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        self.start(spec, &Opening::new(progress)).await
    }

    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        let cli = Cli::find(&self.setup)?;
        let image = self.locate_image(&cli, spec, opening).await?;
        let instance = Instance::new(cli, self.folder.join(storage_name(&self.setup, &spec.task)), spec, &image)?;
        attach(instance, opening).await
    }

    async fn fetch_image(&self, spec: &SandboxSpec, opening: &Opening) -> Result<(), Error> {
        self.locate_image(&Cli::find(&self.setup)?, spec, opening).await?;
        Ok(())
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        let recorded = self.recorded()?;
        if recorded.is_empty() {
            return Ok(Vec::new());
        }
        let running = Cli::find(&self.setup)?.instances().await?;
        let mut sandboxes = Vec::new();
        for (folder, record) in recorded {
            let state = if record.machine != host_name() {
                format!("on {}", record.machine)
            } else if running.contains(&record.name) {
                "running".into()
            } else {
                "stopped".into()
            };
            let in_use = Gate::of_unused(&lock_folder(&folder)).map_err(lock_failure)?.is_none();
            sandboxes.push(SandboxInfo { in_use, ..describe(record, &state) });
        }
        Ok(sandboxes)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        let mut removed = Vec::new();
        for (folder, _) in self.recorded()? {
            let Some(_gate) = Gate::of_unused(&lock_folder(&folder)).map_err(lock_failure)? else { continue };
            // The record may have changed before the gate was ours, so it is read again.
            let Some(record) = InstanceRecord::read(&folder)? else { continue };
            if record.machine == host_name() {
                retire(&Cli::find(&self.setup)?, &folder, &record).await?;
                removed.push(describe(record, "stopped"));
            }
        }
        Ok(removed)
    }
}

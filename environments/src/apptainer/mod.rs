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
use self::instance::{Instance, lock_folder, retire};
use self::record::Record;
use crate::holders::Gate;
use crate::holders::container::{attach, host_name, lock_failure};
use crate::holders::naming::slug;
use crate::{Backend, Capabilities, Error, Progress, Provider, SandboxInfo, SandboxSpec, Setup};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let scratch =
        setup.settings.scratch_dir.as_ref().map_or_else(|| setup.sandbox_dir(), |folder| setup.host_path(folder));
    Ok(Arc::new(Apptainer { setup: Arc::clone(setup), folder: scratch.join("apptainer") }))
}

struct Apptainer {
    setup: Arc<Setup>,
    /// Holds a folder for each task, and the images.
    folder: PathBuf,
}

impl Apptainer {
    fn cli(&self) -> Result<Cli, Error> {
        Cli::find(&self.setup).map_err(Error::Unavailable)
    }

    /// The folders of the tasks that have an instance on record.
    fn recorded(&self) -> Result<Vec<(PathBuf, Record)>, Error> {
        let mut found = Vec::new();
        for folder in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            found.extend(Record::read(&folder).map_err(Error::Unavailable)?.map(|record| (folder, record)));
        }
        Ok(found)
    }
}

fn describe(record: Record, state: String, in_use: bool) -> SandboxInfo {
    SandboxInfo { backend: "apptainer".into(), id: record.name, task: record.task, image: record.image, state, in_use }
}

#[async_trait]
impl Provider for Apptainer {
    fn place(&self) -> String {
        format!("apptainer on {}", host_name())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { stdin: true, pty: true, isolated: true, images: true, ..Capabilities::default() }
    }

    async fn probe(&self) -> Result<(), Error> {
        self.cli()?.instances().await.map(drop).map_err(Error::Unavailable)
    }

    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error> {
        let (cli, image) = (self.cli()?, spec.image.as_ref().unwrap_or(&self.setup.settings.singularity_image));
        let image =
            image::locate(&cli, &self.folder.join(".images"), image, &progress).await.map_err(Error::Unavailable)?;
        let folder = self.folder.join(slug(&spec.task));
        attach(Instance::new(cli, folder, &spec.task, &image).map_err(Error::Unavailable)?).await
    }

    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        let mut sandboxes = Vec::new();
        let recorded = self.recorded()?;
        let running =
            if recorded.is_empty() { Vec::new() } else { self.cli()?.instances().await.map_err(Error::Unavailable)? };
        for (folder, record) in recorded {
            let state = match running.contains(&record.name) {
                _ if record.machine != host_name() => format!("on {}", record.machine),
                true => "running".into(),
                false => "stopped".into(),
            };
            sandboxes.push(describe(
                record,
                state,
                Gate::of_unused(&lock_folder(&folder)).map_err(lock_failure)?.is_none(),
            ));
        }
        Ok(sandboxes)
    }

    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        let mut removed = Vec::new();
        for (folder, _) in self.recorded()? {
            let Some(_gate) = Gate::of_unused(&lock_folder(&folder)).map_err(lock_failure)? else { continue };
            if let Some(record) =
                Record::read(&folder).map_err(Error::Unavailable)?.filter(|record| record.machine == host_name())
            {
                retire(&self.cli()?, &folder, &record).await.map_err(Error::Unavailable)?;
                removed.push(describe(record, "stopped".into(), false));
            }
        }
        Ok(removed)
    }
}

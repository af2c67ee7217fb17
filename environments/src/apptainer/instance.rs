//! One instance: started, found again and stopped.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::cli::{Cli, STEP_DEADLINE, run};
use super::record::Record;
use crate::holders::container::{Container, Tenancy, host_ids, host_name};
use crate::holders::create_private_folder;
use crate::holders::naming::{short_digest, slug};
use crate::{ChannelKind, ChildProcess, Process, Settings, sync};

/// Holds `/tmp`, which would otherwise share 64 MB of memory with everything else.
const KEPT_WORK: &str = "work";
const THROWAWAY_WORK: &str = "throwaway";

pub(super) struct Instance {
    cli: Cli,
    folder: PathBuf,
    lock_folder: PathBuf,
    record: Record,
    /// The folders that `flags` name.
    needed: Vec<PathBuf>,
    flags: Vec<String>,
}

pub(super) fn lock_folder(folder: &Path) -> PathBuf {
    folder.join("lock")
}

/// Stops the recorded instance and removes what was not meant to last. Call it inside the gate.
pub(super) async fn retire(cli: &Cli, folder: &Path, record: &Record) -> Result<(), String> {
    cli.stop(&record.name).await?;
    let throwaway = folder.join(THROWAWAY_WORK);
    let _ = tokio::fs::remove_dir_all(throwaway).await;
    Record::remove(folder).map_err(|cause| format!("Cannot tidy {}: {cause}", folder.display()))
}

impl Instance {
    pub(super) fn new(cli: Cli, folder: PathBuf, task: &str, image: &Path) -> Result<Self, String> {
        let (setup, settings) = (&cli.setup, &cli.setup.settings);
        if folder.to_string_lossy().contains([':', ',']) {
            return Err(format!(
                "Apptainer cannot use {}. Set TERMINAL_SCRATCH_DIR to a path without `:` or `,`.",
                folder.display()
            ));
        }
        let work = folder.join(if settings.container_persistent { KEPT_WORK } else { THROWAWAY_WORK });
        let mut flags =
            vec!["--containall".to_owned(), "--no-home".to_owned(), format!("--workdir={}", work.display())];
        let mut needed = vec![work.clone()];
        if settings.container_persistent {
            flags.push(format!("--overlay={}", needed.push_mut(folder.join("overlay")).display()));
        } else {
            flags.push("--writable-tmpfs".into());
        }
        let home = if host_ids().0 == 0 { "/root" } else { setup.variable("HOME").unwrap_or("/home") };
        if host_ids().0 != 0 {
            // The image has no home for this user, who could not create one in it.
            flags.push(mount(needed.push_mut(work.join("home")), home));
        }
        for shared in sync::mountable_folders(setup) {
            flags.push(mount(&shared.path, &format!("{home}/{}/{}", sync::DESTINATION, shared.name)) + ",ro");
        }
        let image = image.to_string_lossy().into_owned();
        let name =
            format!("toolyard-{}-{}", slug(task), short_digest(format!("{image} {flags:?} {:?}", limits(settings))));
        let record = Record::new(name, host_name(), task.to_owned(), image);
        Ok(Self { lock_folder: lock_folder(&folder), cli, folder, record, needed, flags })
    }

    /// What a machine allows shows only in trying: limits need cgroups, and root may need a user namespace.
    async fn start(&self) -> Result<(), String> {
        let unwritable =
            |cause| format!("Cannot write to {}: {cause}. Set TERMINAL_SCRATCH_DIR.", self.folder.display());
        self.needed.iter().try_for_each(|folder| create_private_folder(folder)).map_err(unwritable)?;
        self.record.write(&self.folder).map_err(unwritable)?;
        let (mut limits, mut namespace) = (limits(&self.cli.setup.settings), lacks_root_powers().then_some("--userns"));
        loop {
            let mut command = self.cli.command();
            command.args(["instance", "start"]).args(&self.flags).args(&limits).args(namespace);
            let Err(cause) = run(command.args([&self.record.image, &self.record.name]), STEP_DEADLINE).await else {
                return Ok(());
            };
            if cause.to_lowercase().contains("cgroup") && !limits.is_empty() {
                tracing::warn!("Apptainer cannot enforce a memory or CPU limit here; running without");
                limits.clear();
            } else if namespace.replace("--userns").is_some() {
                let _ = retire(&self.cli, &self.folder, &self.record).await;
                let image = &self.record.image;
                return Err(if cause.contains("startscript: no such file") {
                    format!(
                        "The image {image} has no shell, and toolyard needs bash. Check TERMINAL_SINGULARITY_IMAGE."
                    )
                } else {
                    format!("Apptainer cannot start an instance of {image}: {cause}")
                });
            }
        }
    }
}

fn limits(settings: &Settings) -> Vec<String> {
    let memory = (settings.container_memory > 0).then(|| format!("--memory={}M", settings.container_memory));
    memory
        .into_iter()
        .chain((settings.container_cpu > 0.0).then(|| format!("--cpus={}", settings.container_cpu)))
        .collect()
}

/// Whether this is root without all of root's capabilities, as it is inside a container.
fn lacks_root_powers() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bound = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapBnd:")?.trim(), 16).ok());
    host_ids().0 == 0 && bound.is_some_and(|bits| bits.trailing_ones() != bits.count_ones())
}

/// The value is read as CSV.
fn mount(source: &Path, target: &str) -> String {
    let field = |name, value: &str| format!("\"{name}={}\"", value.replace('"', "\"\""));
    format!("--mount=type=bind,{},{}", field("src", &source.to_string_lossy()), field("dst", target))
}

#[async_trait]
impl Container for Instance {
    fn lock_folder(&self) -> &Path {
        &self.lock_folder
    }

    async fn ensure_running(&self, tenancy: Tenancy) -> Result<(), String> {
        let Some(recorded) = Record::read(&self.folder)? else { return self.start().await };
        let (same, persistent) = (recorded == self.record, self.cli.setup.settings.container_persistent);
        if tenancy == Tenancy::Held && !same {
            let how = if recorded.machine == self.record.machine {
                "with other settings".into()
            } else {
                format!("on {}", recorded.machine)
            };
            return Err(format!(
                "Another toolyard process runs this sandbox {how}, and an overlay cannot be shared. End that process, \
                 or set TERMINAL_SCRATCH_DIR to another folder."
            ));
        }
        if tenancy == Tenancy::Vacant && !(same && persistent) {
            retire(&self.cli, &self.folder, &recorded).await?;
        } else if self.cli.instances().await?.contains(&self.record.name) {
            return Ok(());
        }
        self.start().await
    }

    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, String> {
        let mut exec = self.cli.command();
        exec.args(["exec", "--cleanenv", "--no-eval", "--pwd=/"])
            .arg(format!("instance://{}", self.record.name))
            .args(command);
        Ok(Box::new(ChildProcess::spawn(exec, kind).map_err(|cause| format!("Cannot run Apptainer: {cause}"))?))
    }

    async fn release(&self) -> Result<(), String> {
        retire(&self.cli, &self.folder, &self.record).await
    }
}

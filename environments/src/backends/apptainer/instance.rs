//! One instance: started, found again and stopped.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rustix::process::geteuid;

use super::cli::{Cli, STEP_DEADLINE, run};
use super::record::InstanceRecord;
use crate::pool::sync::folders::{DESTINATION, mountable_folders};
use crate::sandbox::locks::create_private_folder;
use crate::sandbox::naming::{host_name, short_digest};
use crate::sandbox::user::User;
use crate::sandbox::{Container, Opening, Outage, RestartLoss, Tenancy, slug};
use crate::{ChannelKind, ChildProcess, Error, ErrorKind, Process, SandboxSpec, Settings, Setup};

/// The folder that holds a persistent instance's `/tmp`, which would otherwise share 64 MB of memory with the rest.
const KEPT_WORK: &str = "work";
/// The folder that holds a throwaway instance's `/tmp`.
const THROWAWAY_WORK: &str = "throwaway";

pub(super) struct Instance {
    cli: Cli,
    folder: PathBuf,
    lock_folder: PathBuf,
    record: InstanceRecord,
    /// The host folders that `flags` name, which have to exist at the start.
    needed_folders: Vec<PathBuf>,
    flags: Vec<String>,
    /// The flags for the limits of the settings, which are left out on a machine that cannot enforce them.
    optional_limits: Vec<String>,
    /// Whether `flags` hold a workspace's limit on processor time or memory, which is never left out.
    has_required_limit: bool,
}

pub(super) fn lock_folder(folder: &Path) -> PathBuf {
    folder.join("lock")
}

/// Whether the project is mounted. An instance runs as whoever starts it, so root would leave files of its own in
/// another user's folder. That folder is copied instead, and what comes back is given to its owner.
pub(super) fn mounts_project(setup: &Setup) -> bool {
    User::of_project(setup).is_none_or(|user| user == User::current())
}

/// Stops the recorded instance and removes what was not meant to last. Call it inside the gate.
pub(super) async fn retire(cli: &Cli, folder: &Path, record: &InstanceRecord) -> Result<(), Error> {
    cli.stop(&record.name).await?;
    _ = tokio::fs::remove_dir_all(folder.join(THROWAWAY_WORK)).await;
    InstanceRecord::remove(folder)
        .map_err(|cause| Error::Unavailable(format!("Cannot tidy {}: {cause}", folder.display())))
}

impl Instance {
    pub(super) fn new(cli: Cli, folder: PathBuf, spec: &SandboxSpec, image: &Path) -> Result<Self, Error> {
        let task = &spec.task;
        let setup = &cli.setup;
        let settings = &setup.settings;
        if folder.to_string_lossy().contains([':', ',']) {
            return Err(Error::Unavailable(format!(
                "Apptainer cannot use {}. Set TERMINAL_SCRATCH_DIR to a path without `:` or `,`.",
                folder.display()
            )));
        }
        let work = folder.join(if settings.container_persistent { KEPT_WORK } else { THROWAWAY_WORK });
        let mut flags =
            vec!["--containall".to_owned(), "--no-home".to_owned(), format!("--workdir={}", work.display())];
        let mut needed_folders = vec![work.clone()];
        if settings.container_persistent {
            let overlay = folder.join("overlay");
            flags.push(format!("--overlay={}", overlay.display()));
            needed_folders.push(overlay);
        } else {
            flags.push("--writable-tmpfs".into());
        }

        let is_root = geteuid().is_root();
        let home = if is_root { "/root" } else { setup.variable("HOME").unwrap_or("/home") };
        if !is_root {
            // The image has no home for this user, who could not create one in it.
            let home_on_host = work.join("home");
            flags.push(mount_flag(&home_on_host, home));
            needed_folders.push(home_on_host);
        }
        for shared in mountable_folders(setup) {
            flags.push(mount_flag(&shared.path, &format!("{home}/{DESTINATION}/{}", shared.name)) + ",ro");
        }

        if let Some(project) = setup.project.as_ref().filter(|_| mounts_project(setup)) {
            flags.push(mount_flag(project, &project.to_string_lossy()));
        }

        flags.extend(required_flags(spec));
        let optional_limits = limit_flags(settings, spec);
        let has_required_limit = spec.millicpus.is_some() || spec.memory_mb.is_some();

        let image = image.to_string_lossy().into_owned();
        let fingerprint = short_digest(format!("{image} {flags:?} {optional_limits:?}"));
        let name = format!("toolyard-{}-{fingerprint}", slug(task));
        let record = InstanceRecord { name, machine: host_name(), task: task.to_owned(), image };
        Ok(Self {
            lock_folder: lock_folder(&folder),
            cli,
            folder,
            record,
            needed_folders,
            flags,
            optional_limits,
            has_required_limit,
        })
    }

    /// Starts the instance, with fewer demands after each refusal.
    ///
    /// What a machine allows shows only in trying: limits need cgroups, and root may need a user namespace.
    async fn start(&self, opening: &Opening) -> Result<(), Error> {
        opening.commit()?;
        let unwritable = |cause| {
            Error::Unavailable(format!("Cannot write to {}: {cause}. Set TERMINAL_SCRATCH_DIR.", self.folder.display()))
        };
        for folder in &self.needed_folders {
            create_private_folder(folder).map_err(unwritable)?;
        }
        self.record.write(&self.folder).await.map_err(unwritable)?;

        let mut limits = self.optional_limits.clone();
        let mut in_user_namespace = lacks_root_powers();
        loop {
            let mut command = self.cli.command();
            command.args(["instance", "start"]).args(&self.flags).args(&limits);
            if in_user_namespace {
                command.arg("--userns");
            }
            command.args([&self.record.image, &self.record.name]);
            let Err(cause) = run(&mut command, STEP_DEADLINE).await else { return Ok(()) };
            let blames_limits = cause.to_lowercase().contains("cgroup");
            if blames_limits && self.has_required_limit {
                _ = retire(&self.cli, &self.folder, &self.record).await;
                let message = format!("Apptainer cannot enforce `cpus` or `memory_mb` on this machine: {cause}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            } else if blames_limits && !limits.is_empty() {
                tracing::warn!("Apptainer cannot enforce a memory or CPU limit here; running without");
                limits.clear();
            } else if !in_user_namespace {
                in_user_namespace = true;
            } else {
                _ = retire(&self.cli, &self.folder, &self.record).await;
                return Err(self.cannot_start(&cause));
            }
        }
    }

    fn is_persistent(&self) -> bool {
        self.cli.setup.settings.container_persistent
    }

    fn cannot_start(&self, cause: &str) -> Error {
        let image = &self.record.image;
        Error::Unavailable(if cause.contains("startscript: no such file") {
            format!("The image {image} has no shell, and toolyard needs bash. Check TERMINAL_SINGULARITY_IMAGE.")
        } else {
            format!("Apptainer cannot start an instance of {image}: {cause}")
        })
    }

    fn held_by_another(&self, recorded: &InstanceRecord) -> Error {
        let how = if recorded.machine == self.record.machine {
            "with other settings".into()
        } else {
            format!("on {}", recorded.machine)
        };
        Error::Unavailable(format!(
            "Another toolyard process runs this sandbox {how}, and an overlay cannot be shared. End that process, \
             or set TERMINAL_SCRATCH_DIR to another folder."
        ))
    }
}

/// Returns the flags for what a workspace asks for.
fn required_flags(spec: &SandboxSpec) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(megabytes) = spec.memory_mb {
        // The second flag counts memory and swap together.
        flags.extend([format!("--memory={megabytes}M"), format!("--memory-swap={megabytes}M")]);
    }
    if let Some(millicpus) = spec.millicpus {
        flags.push(format!("--cpus={}", f64::from(millicpus) / 1_000.0));
    }
    if spec.network == Some(false) {
        flags.extend(["--net".to_owned(), "--network=none".to_owned()]);
    }
    flags
}

/// Returns the flags for those limits of the settings that the workspace has not replaced.
fn limit_flags(settings: &Settings, spec: &SandboxSpec) -> Vec<String> {
    let mut flags = Vec::new();
    if settings.container_memory > 0 && spec.memory_mb.is_none() {
        flags.push(format!("--memory={}M", settings.container_memory));
    }
    if settings.container_cpu > 0.0 && spec.millicpus.is_none() {
        flags.push(format!("--cpus={}", settings.container_cpu));
    }
    flags
}

/// Whether this is root without all of root's capabilities, as it is inside a container.
fn lacks_root_powers() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("CapBnd:")) else { return false };
    let Ok(bits) = u64::from_str_radix(mask.trim(), 16) else { return false };
    let has_gaps = bits.trailing_ones() != bits.count_ones();
    geteuid().is_root() && has_gaps
}

/// Returns the flag that binds a host folder. Apptainer reads its value as CSV, so the paths are quoted that way.
fn mount_flag(source: &Path, target: &str) -> String {
    let field = |name, value: &str| format!("\"{name}={}\"", value.replace('"', "\"\""));
    format!("--mount=type=bind,{},{}", field("src", &source.to_string_lossy()), field("dst", target))
}

#[async_trait]
impl Container for Instance {
    fn lock_folder(&self) -> &Path {
        &self.lock_folder
    }

    async fn ensure_running(&self, tenancy: Tenancy, opening: &Opening) -> Result<(), Error> {
        let Some(recorded) = InstanceRecord::read(&self.folder)? else { return self.start(opening).await };
        let is_same = recorded == self.record;
        if tenancy == Tenancy::Held && !is_same {
            return Err(self.held_by_another(&recorded));
        }
        let is_reusable = tenancy == Tenancy::Held || (is_same && self.is_persistent());
        if !is_reusable {
            opening.wait_for(retire(&self.cli, &self.folder, &recorded)).await??;
        } else if opening.request(self.cli.is_running(&self.record.name)).await?? {
            return Ok(());
        }
        self.start(opening).await
    }

    async fn exec(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut exec = self.cli.command();
        exec.args(["exec", "--cleanenv", "--no-eval", "--pwd=/"]);
        exec.arg(format!("instance://{}", self.record.name)).args(command);
        match ChildProcess::spawn(exec, kind) {
            Ok(child) => Ok(Box::new(child)),
            Err(cause) => Err(Error::Unavailable(format!("Cannot run Apptainer: {cause}"))),
        }
    }

    async fn release(&self) -> Result<(), Error> {
        retire(&self.cli, &self.folder, &self.record).await
    }

    fn restart_loss(&self) -> RestartLoss {
        if self.is_persistent() { RestartLoss::Nothing } else { RestartLoss::AllFiles }
    }

    async fn outage(&self) -> Option<Outage> {
        let is_running = self.cli.is_running(&self.record.name).await.ok()?;
        (!is_running).then(|| Outage::Stopped("was stopped or killed".into()))
    }
}

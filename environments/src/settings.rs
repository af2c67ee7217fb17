//! The `[terminal]` section of the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Setup;

const DEFAULT_IMAGE: &str = "nikolaik/python-nodejs:python3.11-nodejs20";

/// The `[terminal]` settings. Each key is also the variable `TERMINAL_<KEY>`, and `backend` is `TERMINAL_ENV`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// `local`, `docker`, `ssh`, `apptainer` (or `singularity`), `modal` or `daytona`.
    pub backend: String,
    /// Where shells start: by default the current directory locally, and the home directory elsewhere.
    pub cwd: Option<String>,
    /// Seconds that a command may take unless the call says otherwise.
    pub timeout: u64,
    /// The most seconds that a call may ask for.
    pub max_foreground_timeout: u64,
    /// Seconds after which an idle environment is reclaimed.
    pub lifetime_seconds: u64,
    /// Variables that commands get from the host, even if they are credentials.
    pub env_passthrough: Vec<String>,
    /// Files to source once, after the login files.
    pub shell_init_files: Vec<String>,
    /// Whether `~/.bashrc` is sourced when no login file does so.
    pub auto_source_bashrc: bool,
    /// Seconds between SIGTERM and SIGKILL.
    pub daemon_term_grace_seconds: f64,
    /// Where sandboxes keep their files; `sandboxes` under the home folder by default.
    pub sandbox_dir: Option<PathBuf>,
    /// Where Apptainer keeps images and overlays, if not in `sandbox_dir`.
    pub scratch_dir: Option<PathBuf>,
    /// Host folders that other backends see under `~/.toolyard`; a relative one is under the home folder.
    pub sync_folders: Vec<PathBuf>,
    /// A sandbox's processor cores.
    pub container_cpu: f64,
    /// A sandbox's memory in MB.
    pub container_memory: u64,
    /// A sandbox's disk in MB.
    pub container_disk: u64,
    /// Whether a sandbox's files outlive it.
    pub container_persistent: bool,
    /// The Docker image.
    pub docker_image: String,
    /// Extra mounts, as `HOST:CONTAINER[:ro]`.
    pub docker_volumes: Vec<String>,
    /// Host variables to pass into the container.
    pub docker_forward_env: Vec<String>,
    /// Variables to set in the container.
    pub docker_env: BTreeMap<String, String>,
    /// Extra `docker run` flags.
    pub docker_extra_args: Vec<String>,
    /// Whether the container has a network.
    pub docker_network: bool,
    /// Whether the container is kept when the last toolyard process leaves.
    pub docker_persist_across_processes: bool,
    /// Whether containers that a crashed process left are removed.
    pub docker_orphan_reaper: bool,
    /// Whether the current directory is mounted at `/workspace`.
    pub docker_mount_cwd_to_workspace: bool,
    /// Whether commands run with the host user's ids.
    pub docker_run_as_host_user: bool,
    /// The SSH host, or an alias from the SSH config.
    pub ssh_host: Option<String>,
    /// The SSH user.
    pub ssh_user: Option<String>,
    /// The SSH port.
    pub ssh_port: Option<u16>,
    /// A private key file.
    pub ssh_key: Option<PathBuf>,
    /// An OpenSSH configuration file, in place of `~/.ssh/config`.
    pub ssh_config: Option<PathBuf>,
    /// The Apptainer image.
    pub singularity_image: String,
    /// The Modal image.
    pub modal_image: String,
    /// `auto`, `direct` or `managed`.
    pub modal_mode: String,
    /// The Daytona image.
    pub daytona_image: String,
    /// Seconds after which a cloud service stops an idle sandbox by itself.
    pub cloud_idle_seconds: u64,
    /// Whether a backend may install the packages it needs.
    pub allow_lazy_installs: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: "local".into(),
            cwd: None,
            timeout: 180,
            max_foreground_timeout: 600,
            lifetime_seconds: 300,
            env_passthrough: Vec::new(),
            shell_init_files: Vec::new(),
            auto_source_bashrc: true,
            daemon_term_grace_seconds: 2.0,
            sandbox_dir: None,
            scratch_dir: None,
            sync_folders: vec!["skills".into(), "memories".into()],
            container_cpu: 1.0,
            container_memory: 5_120,
            container_disk: 51_200,
            container_persistent: true,
            docker_image: DEFAULT_IMAGE.into(),
            docker_volumes: Vec::new(),
            docker_forward_env: Vec::new(),
            docker_env: BTreeMap::new(),
            docker_extra_args: Vec::new(),
            docker_network: true,
            docker_persist_across_processes: true,
            docker_orphan_reaper: true,
            docker_mount_cwd_to_workspace: false,
            docker_run_as_host_user: false,
            ssh_host: None,
            ssh_user: None,
            ssh_port: None,
            ssh_key: None,
            ssh_config: None,
            singularity_image: format!("docker://{DEFAULT_IMAGE}"),
            modal_image: DEFAULT_IMAGE.into(),
            modal_mode: "auto".into(),
            daytona_image: DEFAULT_IMAGE.into(),
            cloud_idle_seconds: 600,
            allow_lazy_installs: true,
        }
    }
}

impl Setup {
    /// A path from the settings, made absolute. No shell has been there to expand its `~`.
    pub(crate) fn host_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let in_home =
            path.strip_prefix("~").ok().zip(self.variable("HOME")).map(|(rest, home)| Path::new(home).join(rest));
        let path = in_home.as_deref().unwrap_or(path);
        std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components().collect()
    }

    /// Where sandboxes keep their files. It may not exist yet.
    pub(crate) fn sandbox_dir(&self) -> PathBuf {
        self.host_path(self.settings.sandbox_dir.clone().unwrap_or_else(|| self.home.join("sandboxes")))
    }
}

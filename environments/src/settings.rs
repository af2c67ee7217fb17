//! The `[terminal]` section of the settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const DEFAULT_IMAGE: &str = "nikolaik/python-nodejs:python3.11-nodejs20";

/// The `[terminal]` settings. Each key is also the variable `TERMINAL_<KEY>`, and `backend` is `TERMINAL_ENV`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "tools", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// `local`, `confined`, `docker`, `ssh`, `apptainer` (or `singularity`), `kubernetes`, `modal`, `daytona`, or the name of
    /// an outside backend.
    pub backend: String,
    /// Where shells start: by default the current directory locally, and the home directory elsewhere.
    pub cwd: Option<String>,
    /// Seconds that a command may take unless the call says otherwise.
    pub timeout: u64,
    /// The most seconds that a call may ask for.
    pub max_foreground_timeout: u64,
    /// Seconds after which a foreground command that still runs becomes a job, unless the call says otherwise.
    pub yield_after: Option<f64>,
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
    /// Paths outside the project that confined commands can write.
    pub allow_write: Vec<PathBuf>,
    /// Paths that confined commands can read although they would be hidden, sockets included.
    pub allow_read: Vec<PathBuf>,
    /// Hosts that confined commands and the web tools can reach, each `HOST[:PORT]` or `*.DOMAIN[:PORT]`.
    pub allow_host: Vec<String>,
    /// Further paths that confined commands cannot read. A relative one is in the project.
    pub confined_hide: Vec<PathBuf>,
    /// Paths in writable folders that confined commands cannot change. A relative one is in the project.
    pub confined_read_only: Vec<PathBuf>,
    /// TCP ports of the confined sandbox that are published on this machine's loopback.
    pub confined_ports: Vec<u16>,
    /// Devices that confined commands can use, such as `/dev/dri` or `/dev/nvidia*`.
    pub confined_devices: Vec<String>,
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
    /// The kubeconfig context, in place of the current one.
    pub kubernetes_context: Option<String>,
    /// The namespace of the pods, in place of the context's or of this pod's own.
    pub kubernetes_namespace: Option<String>,
    /// The image of the pods.
    pub kubernetes_image: String,
    /// The share of its limits on cores and memory that a pod reserves, from 0 to 1.
    pub kubernetes_request_share: f64,
    /// How many GPUs a pod gets.
    pub kubernetes_gpus: u32,
    /// The name under which the cluster offers GPUs.
    pub kubernetes_gpu_resource: String,
    /// A YAML or JSON file with a pod's `metadata` and `spec`, for whatever has no setting.
    pub kubernetes_pod_template: Option<PathBuf>,
    /// Whether pods meet the "restricted" Pod Security Standard, and so do not run as root.
    pub kubernetes_restricted: bool,
    /// Whether pods have a network.
    pub kubernetes_network: bool,
    /// The operator's word that the cluster enforces network policies. Without it, no pod is promised to be cut off.
    pub kubernetes_enforces_network_policies: bool,
    /// The storage class of the claims that keep tasks' files under `container_persistent`.
    pub kubernetes_storage_class: Option<String>,
    /// Seconds that a pod may wait for a quota, a node and its image.
    pub kubernetes_start_timeout: u64,
    /// The Modal image.
    pub modal_image: String,
    /// `auto`, `direct` or `managed`.
    pub modal_mode: String,
    /// The Daytona image.
    pub daytona_image: String,
    /// Seconds after which a cloud service stops an idle sandbox by itself, and a pod that nobody holds ends.
    pub cloud_idle_seconds: u64,
    /// Whether the `container_*` sizes also cap a sandbox on Daytona and on direct Modal, and do not only reserve.
    pub cloud_hard_limits: bool,
    /// Whether a backend may install the packages it needs.
    pub allow_lazy_installs: bool,
    /// The tables `[terminal.backends.NAME]`, which belong to outside backends.
    pub backends: BTreeMap<String, serde_json::Map<String, serde_json::Value>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: "local".into(),
            cwd: None,
            timeout: 180,
            max_foreground_timeout: 600,
            yield_after: None,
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
            allow_write: Vec::new(),
            allow_read: Vec::new(),
            allow_host: Vec::new(),
            confined_hide: Vec::new(),
            confined_read_only: Vec::new(),
            confined_ports: Vec::new(),
            confined_devices: Vec::new(),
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
            kubernetes_context: None,
            kubernetes_namespace: None,
            kubernetes_image: DEFAULT_IMAGE.into(),
            kubernetes_request_share: 1.0,
            kubernetes_gpus: 0,
            kubernetes_gpu_resource: "nvidia.com/gpu".into(),
            kubernetes_pod_template: None,
            kubernetes_restricted: false,
            kubernetes_network: true,
            kubernetes_enforces_network_policies: false,
            kubernetes_storage_class: None,
            kubernetes_start_timeout: 600,
            modal_image: DEFAULT_IMAGE.into(),
            modal_mode: "auto".into(),
            daytona_image: DEFAULT_IMAGE.into(),
            cloud_idle_seconds: 600,
            cloud_hard_limits: false,
            allow_lazy_installs: true,
            backends: BTreeMap::new(),
        }
    }
}

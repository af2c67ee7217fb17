//! What a caller asks of a workspace, and what it is told about one.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// How a task's own sandbox differs from the default one. A backend that cannot enforce a part of it refuses.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkspaceSpec {
    /// The container image.
    pub image: Option<String>,
    /// The directory that shells start in.
    pub directory: Option<String>,
    /// A limit on processor time, in thousandths of a core.
    pub millicpus: Option<u32>,
    /// A limit on memory, in MB.
    pub memory_mb: Option<u64>,
    /// The name or number of the account that commands and file tools use.
    pub user: Option<String>,
    /// Whether the sandbox must have a network, or must have none.
    pub network: Option<bool>,
    /// Variables that every command starts with.
    pub env: BTreeMap<String, String>,
    /// How long after its opening the workspace is closed, whatever runs in it.
    pub ttl: Option<Duration>,
}

impl WorkspaceSpec {
    /// Sets the container image.
    #[must_use]
    pub fn with_image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// Sets the directory that shells start in.
    #[must_use]
    pub fn with_directory(self, directory: impl Into<String>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Limits processor time to this many cores, which may be a fraction.
    #[must_use]
    pub fn with_cpus(self, cpus: f64) -> Self {
        Self { millicpus: Some((cpus * 1_000.0).round() as u32), ..self }
    }

    /// Limits memory.
    #[must_use]
    pub fn with_memory_mb(self, memory_mb: u64) -> Self {
        Self { memory_mb: Some(memory_mb), ..self }
    }

    /// Sets the name or number of the account that commands and file tools use.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Cuts the sandbox off from every network.
    #[must_use]
    pub fn without_network(self) -> Self {
        Self { network: Some(false), ..self }
    }

    /// Adds a variable that every command starts with.
    #[must_use]
    pub fn with_env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Has the workspace closed this long after its opening.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }
}

/// How a workspace's sandbox stands, as far as toolyard has noticed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SandboxState {
    /// The sandbox has not been needed yet, or was let go while idle. The next call starts it.
    #[default]
    Stopped,
    /// The backend is making or waking the sandbox.
    Starting,
    /// The sandbox takes commands.
    Running,
    /// The sandbox is gone with its files. The next call says so.
    Lost,
}

impl fmt::Display for SandboxState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Stopped => "stopped",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Lost => "lost",
        })
    }
}

/// An open workspace, as [`Host::workspaces`](crate::Host::workspaces) lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkspaceInfo {
    /// The task that the workspace was opened for.
    pub task: String,
    /// What it was opened with.
    pub spec: WorkspaceSpec,
    /// How its sandbox stands.
    pub sandbox: SandboxState,
}

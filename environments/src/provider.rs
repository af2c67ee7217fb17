//! Making and finding sandboxes, as opposed to running things in them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Backend, Capabilities, Error, Settings};

/// All that the environments know of the outside world.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// The `[terminal]` settings.
    pub settings: Settings,
    /// The folder for stored state, `TOOLYARD_HOME`. It may not exist yet.
    pub home: PathBuf,
    /// The environment variables, used in place of the process's own.
    pub variables: BTreeMap<String, String>,
    /// Where a command's output is cut, in characters.
    pub max_output_chars: usize,
    /// Whether the process ends after a call or two. It then shows a dead process's jobs, and leaves them running.
    pub short_lived: bool,
}

impl Setup {
    /// Gathers the parts.
    pub fn new(settings: Settings, home: impl Into<PathBuf>, variables: BTreeMap<String, String>) -> Self {
        Self { settings, home: home.into(), variables, max_output_chars: 50_000, short_lived: false }
    }

    /// One variable, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Setup").field("home", &self.home).finish_non_exhaustive()
    }
}

/// Which sandbox is wanted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SandboxSpec {
    /// The task that owns it: any text, and `default` for the shared one.
    pub task: String,
    /// An image in place of the configured one.
    pub image: Option<String>,
    /// A starting directory in place of the configured one.
    pub directory: Option<String>,
}

impl SandboxSpec {
    /// The task's sandbox, as configured.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), ..Self::default() }
    }
}

/// A sandbox that toolyard made.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// The backend's name.
    pub backend: String,
    /// The id that the backend knows it by.
    pub id: String,
    /// The task that owns it.
    pub task: String,
    /// Its image.
    pub image: String,
    /// Its state, in the backend's words.
    pub state: String,
    /// Whether a live toolyard process holds it.
    pub in_use: bool,
}

/// Hears about slow steps, such as pulling an image.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

/// A kind of backend. Making one is cheap and touches nothing.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Names the machine or service, such as `ssh://ada@host:22`. A job is adopted only under the same name.
    fn place(&self) -> String;

    /// What its backends can do.
    fn capabilities(&self) -> Capabilities;

    /// Credentials that it read from somewhere other than variables, by name, to be masked in results.
    fn secrets(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Checks quickly, without making a sandbox, that one could be made. The error says how to fix it.
    async fn probe(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Makes the sandbox, or attaches to the one that exists.
    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error>;

    /// The sandboxes that toolyard made, in any process.
    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }

    /// Removes those that nobody holds, and returns them.
    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }
}

type Constructor = fn(&Arc<Setup>) -> Result<Arc<dyn Provider>, Error>;

/// The backends in this build.
pub(crate) const BUILT_IN: &[(&str, Constructor)] = &[
    ("local", crate::local::provider),
    #[cfg(feature = "docker")]
    ("docker", crate::docker::provider),
    #[cfg(feature = "ssh")]
    ("ssh", crate::ssh::provider),
    #[cfg(feature = "apptainer")]
    ("apptainer", crate::apptainer::provider),
    #[cfg(feature = "modal")]
    ("modal", crate::modal::provider),
    #[cfg(feature = "daytona")]
    ("daytona", crate::daytona::provider),
];

pub(crate) fn built_in(name: &str, setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let name = if name == "singularity" { "apptainer" } else { name };
    let Some((_, construct)) = BUILT_IN.iter().find(|(known, _)| *known == name) else {
        let known = BUILT_IN.iter().map(|(known, _)| *known).collect::<Vec<_>>().join(", ");
        return Err(Error::Unavailable(format!(
            "`{name}` is not a backend of this build. Set --backend, TERMINAL_ENV or terminal.backend to one of: {known}."
        )));
    };
    construct(setup)
}

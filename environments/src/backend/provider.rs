//! Making and finding sandboxes, as opposed to running things in them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::sandbox::opening::{Opening, Progress};
use crate::{Backend, Capabilities, Capability, Error, Finding, Settings};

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
    /// The real path of the host's folder in which every shell starts, whatever `cwd` says. A backend with neither
    /// [`Capability::HostFiles`] nor [`Capability::MountsProject`] needs a copy of it, which a `toolyard` runtime makes.
    pub project: Option<PathBuf>,
}

impl Setup {
    /// Makes a setup from the settings, the folder for stored state and the environment variables.
    pub fn new(settings: Settings, home: impl Into<PathBuf>, variables: BTreeMap<String, String>) -> Self {
        Self { settings, home: home.into(), variables, max_output_chars: 50_000, short_lived: false, project: None }
    }

    /// Sets where a command's output is cut, in characters.
    #[must_use]
    pub fn with_max_output_chars(self, max_output_chars: usize) -> Self {
        Self { max_output_chars, ..self }
    }

    /// Says that the process ends after a call or two, so that it leaves a dead process's jobs running.
    #[must_use]
    pub fn for_short_lived_process(self) -> Self {
        Self { short_lived: true, ..self }
    }

    /// Sets the [`project`](Self::project).
    #[must_use]
    pub fn with_project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into()), ..self }
    }

    /// Returns one environment variable, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Reads the table `[terminal.backends.NAME]` of an outside backend. A table that is left out reads as empty.
    pub fn backend_settings<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        let table = self.settings.backends.get(name).cloned().unwrap_or_default();
        serde_json::from_value(table.into())
            .map_err(|cause| Error::Unavailable(format!("The settings [terminal.backends.{name}] are wrong: {cause}.")))
    }

    /// Makes a path from the settings absolute, and expands a leading `~`, since no shell has done so.
    pub fn host_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let expanded = match (path.strip_prefix("~"), self.variable("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.to_owned(),
        };
        let absolute = std::path::absolute(&expanded).unwrap_or(expanded);
        absolute.components().collect()
    }

    /// Returns the folder where sandboxes keep their files on this machine. It may not exist yet.
    pub fn sandbox_dir(&self) -> PathBuf {
        match &self.settings.sandbox_dir {
            Some(chosen) => self.host_path(chosen),
            None => self.host_path(self.home.join("sandboxes")),
        }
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
    /// A limit on processor time, in thousandths of a core. [`Provider::check_spec`] accepts or refuses it.
    pub millicpus: Option<u32>,
    /// A limit on memory, in MB. [`Provider::check_spec`] accepts or refuses it.
    pub memory_mb: Option<u64>,
    /// Whether the sandbox must have a network, or must have none. [`Provider::check_spec`] accepts or refuses it.
    pub network: Option<bool>,
    /// The name or number of the account that scripts run as. The pool sees to it, with [`Backend::as_user`].
    pub user: Option<String>,
    /// Variables that every shell starts with. The pool sees to them.
    pub env: BTreeMap<String, String>,
}

impl SandboxSpec {
    /// Asks for the task's sandbox, with the configured image and directory.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), ..Self::default() }
    }

    /// Sets an image in place of the configured one.
    #[must_use]
    pub fn with_image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// Sets a starting directory in place of the configured one.
    #[must_use]
    pub fn with_directory(self, directory: impl Into<String>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Fails if the spec limits processor time or memory. A provider that can do neither calls this.
    pub fn refuse_resources(&self) -> Result<(), Error> {
        if self.millicpus.is_some() {
            return Err(Error::Unsupported("a workspace's `cpus`; leave it out, or choose a container backend"));
        }
        if self.memory_mb.is_some() {
            return Err(Error::Unsupported("a workspace's `memory_mb`; leave it out, or choose a container backend"));
        }
        Ok(())
    }

    /// Fails if the spec asks for no network. A provider that cannot cut a sandbox off calls this.
    pub fn refuse_no_network(&self) -> Result<(), Error> {
        if self.network == Some(false) {
            return Err(Error::Unsupported("`network: false`; leave it out, or choose a container backend"));
        }
        Ok(())
    }

    /// Whether the spec asks for something that only starting the sandbox can prove to be enforced.
    pub(crate) fn has_limits(&self) -> bool {
        self.millicpus.is_some() || self.memory_mb.is_some() || self.network == Some(false) || self.user.is_some()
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

impl SandboxInfo {
    /// Describes a sandbox by its backend's name, the id that the backend knows it by, and the task that owns it.
    pub fn new(backend: impl Into<String>, id: impl Into<String>, task: impl Into<String>) -> Self {
        Self { backend: backend.into(), id: id.into(), task: task.into(), ..Self::default() }
    }

    /// Sets the sandbox's image.
    #[must_use]
    pub fn with_image(self, image: impl Into<String>) -> Self {
        Self { image: image.into(), ..self }
    }

    /// Sets the sandbox's state, in the backend's words.
    #[must_use]
    pub fn with_state(self, state: impl Into<String>) -> Self {
        Self { state: state.into(), ..self }
    }

    /// Says that a live toolyard process holds the sandbox.
    #[must_use]
    pub fn held(self) -> Self {
        Self { in_use: true, ..self }
    }
}

/// What a provider knows of the shared sandbox without starting it. The MCP server's instructions tell a model of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SandboxOutline {
    /// The image that the sandbox is made from.
    pub image: Option<String>,
    /// Where shells start, if the provider overrules the `cwd` setting.
    pub directory: Option<String>,
    /// A sentence for each limit that a command could run into, such as "There is no network."
    pub limits: Vec<String>,
}

impl SandboxOutline {
    /// Sets the image that the sandbox is made from.
    #[must_use]
    pub fn with_image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// Sets where shells start, in place of the `cwd` setting.
    #[must_use]
    pub fn with_directory(self, directory: impl Into<String>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Adds a sentence about a limit.
    #[must_use]
    pub fn with_limit(mut self, sentence: impl Into<String>) -> Self {
        self.limits.push(sentence.into());
        self
    }
}

/// What becomes of a sandbox's files when its backend is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// The next opening finds them all, so the pool may close an idle backend.
    Kept,
    /// Some are lost. The pool keeps a workspace's backend open, and reports the loss if it closes the shared one.
    Lost,
    /// The provider does not say. The pool keeps a workspace's backend open, and for the shared one it goes by the
    /// setting `container_persistent`.
    Unknown,
}

/// Makes and finds the sandboxes of one backend. Making a provider is cheap and touches nothing.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Names the machine or service, such as `ssh://ada@host:22`. A job is adopted only under the same name.
    fn place(&self) -> String;

    /// Returns what the backend can do.
    fn capabilities(&self) -> Capabilities;

    /// Refuses a spec whose limits or network the backend cannot enforce. Unless overridden, it enforces none.
    ///
    /// A provider that finds out only while it starts the sandbox has to fail then, and never go on without the limit.
    fn check_spec(&self, spec: &SandboxSpec) -> Result<(), Error> {
        spec.refuse_resources()?;
        spec.refuse_no_network()
    }

    /// Says what becomes of this sandbox's files when its backend is closed.
    fn retention(&self, _spec: &SandboxSpec) -> Retention {
        let capabilities = self.capabilities();
        let has_sandboxes = capabilities.has(Capability::OwnSandbox) || capabilities.has(Capability::Images);
        if has_sandboxes { Retention::Unknown } else { Retention::Kept }
    }

    /// Describes the shared sandbox from the settings alone. This must not wait for a sandbox or a service.
    fn outline(&self) -> SandboxOutline {
        SandboxOutline::default()
    }

    /// Lists the credentials that the provider read from somewhere other than variables, to be masked in results.
    fn secrets(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Returns the rules that commands run under, if the backend has [`Capability::Confined`].
    #[cfg(feature = "tools")]
    #[doc(hidden)]
    fn confinement(&self) -> Option<Arc<dyn crate::Confinement>> {
        None
    }

    /// Checks quickly, without making a sandbox, that one could be made. The error says how to fix it.
    async fn probe(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Looks at the set-up more closely than [`Provider::probe`] does, for `toolyard doctor`. It makes no sandbox.
    async fn examine(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// Makes the sandbox, or attaches to the one that exists.
    ///
    /// Report slow steps to `progress`. The pool gives up on a provider that is silent for `terminal.timeout`
    /// seconds, or for 20 if that is less.
    async fn open(&self, spec: &SandboxSpec, progress: Progress) -> Result<Arc<dyn Backend>, Error>;

    /// Does what [`Provider::open`] does, and is what the pool calls.
    ///
    /// Override this if a sandbox is slow to start: `opening` lets a shutdown interrupt the start without leaking it.
    async fn start(&self, spec: &SandboxSpec, opening: &Opening) -> Result<Arc<dyn Backend>, Error> {
        self.open(spec, opening.progress()).await
    }

    /// Makes sure that the spec's image can be had, without making a sandbox. The future may be dropped.
    ///
    /// The pool asks this before it gives up a workspace for one with another image, and an error keeps the old one.
    async fn fetch_image(&self, _spec: &SandboxSpec, _opening: &Opening) -> Result<(), Error> {
        Ok(())
    }

    /// Ends what the provider keeps beyond its backends. The pool calls this at its shutdown, after closing them all.
    async fn shut_down(&self) {}

    /// Lists the sandboxes that toolyard made, in any process.
    async fn list(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }

    /// Removes the sandboxes that no process holds, and returns them.
    async fn prune(&self) -> Result<Vec<SandboxInfo>, Error> {
        Ok(Vec::new())
    }
}

//! Finds bash, and opens local backends.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::backend::Local;
use super::shells::Shells;
use crate::sandbox::naming::host_name;
use crate::shell::credentials;
use crate::{Backend, Capabilities, Capability, Error, Progress, Provider, SandboxSpec, Setup};

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    Ok(Arc::new(LocalProvider { setup: Arc::clone(setup), shells: Mutex::default() }))
}

struct LocalProvider {
    setup: Arc<Setup>,
    /// Shared by all open backends, so that a workspace costs no process or descriptor of its own.
    shells: Mutex<Weak<Shells>>,
}

impl LocalProvider {
    fn find_bash(&self) -> Result<PathBuf, Error> {
        let on_path = std::env::split_paths(self.setup.variable("PATH").unwrap_or_default());
        let folders = on_path.filter(|folder| folder.is_absolute()).chain(["/bin".into(), "/usr/bin".into()]);
        folders.map(|folder| folder.join("bash")).find(|path| path.is_file()).ok_or_else(|| {
            Error::Unavailable("bash was not found on PATH or in /bin. Install it, or choose another --backend.".into())
        })
    }

    fn shells(&self) -> Result<Arc<Shells>, Error> {
        let mut shared = self.shells.lock();
        if let Some(shells) = shared.upgrade() {
            return Ok(shells);
        }
        let shells = Arc::new(Shells::new(self.find_bash()?, credentials::starting_variables(&self.setup))?);
        *shared = Arc::downgrade(&shells);
        Ok(shells)
    }

    /// The `cwd` setting as an absolute path. One that starts with `~` is left for the login to expand.
    fn start_directory(&self) -> Option<PathBuf> {
        let configured = self.setup.settings.cwd.as_deref().filter(|name| !name.is_empty()).unwrap_or(".");
        if configured.starts_with('~') {
            return None;
        }
        std::path::absolute(configured).ok()
    }
}

#[async_trait]
impl Provider for LocalProvider {
    fn place(&self) -> String {
        // Machines can share a home folder, and with it the checkpoint.
        format!("local:{}", host_name())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().on_host().with(Capability::Stdin).with(Capability::Pty).with(Capability::HostProcesses)
    }

    async fn probe(&self) -> Result<(), Error> {
        self.find_bash().map(drop)
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        Ok(Arc::new(Local::open(self.shells()?, self.start_directory())))
    }
}

//! Finds a backend by the name that the settings give.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Error, Provider, Settings, Setup};

type Constructor = fn(&Arc<Setup>) -> Result<Arc<dyn Provider>, Error>;
type Factory = dyn Fn(&Arc<Setup>) -> Result<Arc<dyn Provider>, Error> + Send + Sync;

const BUILT_IN: &[(&str, Constructor)] = &[
    ("local", super::local::provider),
    #[cfg(all(feature = "confined", target_os = "linux"))]
    ("confined", super::confined::provider),
    #[cfg(feature = "docker")]
    ("docker", super::docker::provider),
    #[cfg(feature = "ssh")]
    ("ssh", super::ssh::provider),
    #[cfg(feature = "apptainer")]
    ("apptainer", super::apptainer::provider),
    #[cfg(feature = "kubernetes-unversioned")]
    ("kubernetes", super::kubernetes::provider),
    #[cfg(feature = "modal")]
    ("modal", super::modal::provider),
    #[cfg(feature = "daytona")]
    ("daytona", super::daytona::provider),
];

/// The backends that `terminal.backend` can name: those of this build, and any that the program adds.
#[derive(Clone, Default)]
pub struct Backends {
    outside: BTreeMap<String, Arc<Factory>>,
}

impl Backends {
    /// Adds a backend under a name, in place of any that has the name.
    ///
    /// The factory runs only when the name is asked for. It reads its settings with [`Setup::backend_settings`].
    pub fn add(
        &mut self,
        name: impl Into<String>,
        factory: impl Fn(&Arc<Setup>) -> Result<Arc<dyn Provider>, Error> + Send + Sync + 'static,
    ) {
        self.outside.insert(name.into(), Arc::new(factory));
    }

    /// Lists the name of every backend, with the built-in ones first.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = Self::built_in_names().collect();
        names.retain(|name| !self.outside.contains_key(*name));
        names.extend(self.outside.keys().map(String::as_str));
        names
    }

    pub(crate) fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    pub(crate) fn provider(&self, name: &str, setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
        if let Some(factory) = self.outside.get(name) {
            return factory(setup);
        }
        if let Some(construct) = built_in(name) {
            return construct(setup);
        }
        let known = self.names().join(", ");
        Err(Error::Unavailable(format!(
            "`{name}` is not a backend of this build. Set --backend, TERMINAL_ENV or terminal.backend to one of: {known}."
        )))
    }

    /// Checks that no table under `[terminal.backends]` is ignored in silence.
    ///
    /// An unknown name gets only a warning, because several programs may share one `config.toml`.
    pub(crate) fn check_tables(&self, settings: &Settings) -> Result<(), Error> {
        for name in settings.backends.keys().filter(|name| !self.outside.contains_key(*name)) {
            if built_in(name).is_some() {
                return Err(Error::Unavailable(format!(
                    "The backend `{name}` does not read [terminal.backends.{name}]. Put its settings under [terminal]."
                )));
            }
            tracing::warn!("[terminal.backends.{name}] is ignored, since this program has no backend of that name");
        }
        Ok(())
    }
}

impl fmt::Debug for Backends {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.names()).finish()
    }
}

fn built_in(name: &str) -> Option<Constructor> {
    let name = if name == "singularity" { "apptainer" } else { name };
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, construct)| *construct)
}

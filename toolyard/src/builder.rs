//! Puts a runtime together.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toolyard_dispatch::{Dispatcher, Hook};
use toolyard_environments::Provider;
use toolyard_registry::{Approver, BoxError, CallContext, Entry, Host, RegisterError, Restriction, Scope};
use toolyard_toolsets::{Catalog, Toolset, Toolsets, UnknownToolset};

use crate::settings::{default_home, process_variables};
use crate::{Runtime, Settings, SettingsError, wiring};

/// Why a runtime could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A toolset that was asked for does not exist.
    #[error("{setting}: {cause}")]
    #[non_exhaustive]
    Toolset {
        /// The setting that names it.
        setting: String,
        /// What is wrong with the name.
        cause: UnknownToolset,
    },
    /// One of the host's tools was refused.
    #[error(transparent)]
    Tool(#[from] RegisterError),
    /// A part of the runtime could not be set up.
    #[error(transparent)]
    Setup(BoxError),
}

type Service = Box<dyn FnOnce(&Host) + Send>;

/// What a host adds to a [`Runtime`], or changes in it.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    home: Option<PathBuf>,
    variables: Option<BTreeMap<String, String>>,
    settings: Option<Settings>,
    tools: Vec<Entry>,
    overrides: Vec<Entry>,
    toolsets: Toolsets,
    hooks: Vec<Arc<dyn Hook>>,
    approver: Option<Arc<dyn Approver>>,
    edit_approver: Option<(Arc<dyn Approver>, Duration)>,
    services: Vec<Service>,
}

impl RuntimeBuilder {
    /// Sets the folder for `config.toml` and stored state, in place of `TOOLYARD_HOME` or `~/.toolyard`.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Sets the environment variables that settings and tools see, in place of the process's.
    pub fn variables(self, variables: BTreeMap<String, String>) -> Self {
        Self { variables: Some(variables), ..self }
    }

    /// Uses exactly these settings, and reads none from the environment or from `config.toml`.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Adds a tool. A name that another toolset has is an error.
    pub fn tool(mut self, entry: Entry) -> Self {
        self.tools.push(entry);
        self
    }

    /// Adds a tool in place of any with its name.
    pub fn override_tool(mut self, entry: Entry) -> Self {
        self.overrides.push(entry);
        self
    }

    /// Defines a toolset.
    pub fn toolset(mut self, name: &str, toolset: Toolset) -> Self {
        self.toolsets.define(name, toolset);
        self
    }

    /// Adds the bundle `hermes-NAME`: the core tools, and those of the toolset `NAME`.
    pub fn platform(mut self, name: &str) -> Self {
        self.toolsets.add_platform(name);
        self
    }

    /// Adds a hook, which takes part in every call.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Sets who is asked about dangerous commands. With nobody to ask they are refused.
    pub fn approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Sets who is asked before a file tool changes anything, and how long they have to answer.
    pub fn edit_approver(self, approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        Self { edit_approver: Some((approver, deadline)), ..self }
    }

    /// Runs commands on a backend of one's own, in place of the one that the settings name.
    pub fn provider(self, provider: Arc<dyn Provider>) -> Self {
        self.service(provider)
    }

    /// Says that the process ends after a call or two. It then shows the background jobs that a crashed process
    /// left, and does not take them over, which would end them at shutdown.
    pub fn short_lived(self) -> Self {
        self.service(wiring::ShortLived)
    }

    /// Offers a service to tools, which find it by its type with [`Host::service`].
    pub fn service<T: Clone + Send + Sync + 'static>(mut self, service: T) -> Self {
        self.services.push(Box::new(|host| host.provide(service)));
        self
    }

    /// Builds the runtime.
    pub async fn build(mut self) -> Result<Runtime, BuildError> {
        let variables = self.variables.take().unwrap_or_else(process_variables);
        let home = self.home.take().map_or_else(|| default_home(&variables), Ok)?;
        let settings = self.settings.take().map_or_else(|| Settings::load(&home, &variables), Ok)?;
        settings.check()?;

        let host = Arc::new(Host::new(std::path::absolute(&home).unwrap_or(home), variables));
        let built = self.assemble(&host, settings);
        #[cfg(feature = "mcp")]
        if let Ok(runtime) = &built {
            wiring::mcp::start(runtime).await;
        }
        if built.is_err() {
            host.shutdown().await;
        }
        built
    }

    fn assemble(mut self, host: &Arc<Host>, settings: Settings) -> Result<Runtime, BuildError> {
        settings.declare_toolsets(&mut self.toolsets);
        let toolsets = Arc::new(self.toolsets);
        host.provide(Arc::clone(&toolsets));
        self.services.into_iter().for_each(|provide| provide(host));

        wiring::before_discovery(host, &settings).map_err(BuildError::Setup)?;
        let load_failures = host.discover();
        self.tools.into_iter().try_for_each(|entry| host.registry().register(entry))?;
        self.overrides.into_iter().try_for_each(|entry| host.registry().register_override(entry))?;
        wiring::after_discovery(host, &settings).map_err(BuildError::Setup)?;

        let scope = enabled_scope(&settings, &toolsets, host)?;
        let catalog = Catalog::new(Arc::clone(host.registry()), toolsets, settings.tools.tool_search.clone());
        let catalog = Arc::new(catalog);
        let mut dispatcher = self.hooks.into_iter().fold(Dispatcher::new(Arc::clone(&catalog)), Dispatcher::with_hook);
        if let Some((approver, deadline)) = self.edit_approver {
            dispatcher = dispatcher.with_edit_approver(approver, deadline);
        }
        let context = CallContext::new(Arc::clone(host), Arc::new(dispatcher)).with_approver(self.approver);
        let context = scope.restrictions().iter().cloned().fold(context, CallContext::narrowed);
        Ok(Runtime { context, settings, catalog, load_failures, ended: Default::default() })
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RuntimeBuilder").field("home", &self.home).finish_non_exhaustive()
    }
}

fn enabled_scope(settings: &Settings, toolsets: &Toolsets, host: &Host) -> Result<Scope, BuildError> {
    let check = |setting: &str, names: &[String]| {
        let checked = names.iter().try_for_each(|name| toolsets.check(name, host.registry()));
        checked.map_err(|cause| BuildError::Toolset { setting: setting.into(), cause })
    };
    for (name, toolset) in &settings.custom_toolsets {
        check(&format!("custom_toolsets.{name}.includes"), &toolset.includes)?;
    }
    let mut scope = Scope::default();
    if let Some(enabled) = &settings.toolsets {
        check("toolsets", enabled)?;
        scope = scope.narrowed(Restriction::OnlyToolsets(enabled.clone()));
    }
    if !settings.disabled_toolsets.is_empty() {
        check("disabled_toolsets", &settings.disabled_toolsets)?;
        scope = scope.narrowed(Restriction::WithoutToolsets(settings.disabled_toolsets.clone()));
    }
    Ok(scope)
}

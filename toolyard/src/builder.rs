//! Collects what a host adds to a runtime, and puts the runtime together.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toolyard_dispatch::{Dispatcher, Hook, Observer};
use toolyard_environments::{Provider, Setup};
use toolyard_registry::{Approver, CallContext, CommandGuard, Entry, Host, Restriction};
use toolyard_toolsets::{Catalog, Toolset, Toolsets};

use crate::error::BuildError;
use crate::runtime::Runtime;
use crate::settings::{Settings, default_home, process_variables};
use crate::shutdown::Shutdown;
use crate::wiring::{self, Parts};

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
    approver: Option<Arc<dyn Approver>>,
    dispatch: DispatchOptions,
    parts: Parts,
    services: Vec<ProvideService>,
}

/// Offers one service, of whatever type, to a host.
type ProvideService = Box<dyn FnOnce(&Host) + Send>;

/// What takes part in every call.
#[derive(Default)]
struct DispatchOptions {
    hooks: Vec<Arc<dyn Hook>>,
    observers: Vec<Arc<dyn Observer>>,
    edit_approver: Option<EditApprover>,
}

struct EditApprover {
    approver: Arc<dyn Approver>,
    deadline: Duration,
}

impl Runtime {
    /// Starts from the process's environment and the user's `config.toml`.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }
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
        self.dispatch.hooks.push(Arc::new(hook));
        self
    }

    /// Adds an observer, which hears of every call.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.dispatch.observers.push(observer);
        self
    }

    /// Sets who is asked about dangerous commands. With nobody to ask they are refused.
    pub fn approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Sets who is asked before a file tool changes anything, and how long they have to answer.
    pub fn edit_approver(mut self, approver: Arc<dyn Approver>, deadline: Duration) -> Self {
        self.dispatch.edit_approver = Some(EditApprover { approver, deadline });
        self
    }

    /// Decides about commands with this guard, in place of the built-in one and its `[approvals]` settings.
    pub fn command_guard(mut self, guard: Arc<dyn CommandGuard>) -> Self {
        self.parts.command_guard = Some(guard);
        self
    }

    /// Adds a backend that `terminal.backend` or `TERMINAL_ENV` can name. The factory runs only if it is named, and
    /// reads its table `[terminal.backends.NAME]` with [`Setup::backend_settings`].
    pub fn backend(
        mut self,
        name: &str,
        factory: impl Fn(&Arc<Setup>) -> Result<Arc<dyn Provider>, toolyard_environments::Error> + Send + Sync + 'static,
    ) -> Self {
        self.parts.backends.add(name, factory);
        self
    }

    /// Runs commands on a backend of one's own, in place of the one that the settings name.
    pub fn provider(mut self, provider: Arc<dyn Provider>) -> Self {
        self.parts.provider = Some(provider);
        self
    }

    /// Answers `web_search` with this provider, in place of the one in the settings.
    #[cfg(feature = "web")]
    pub fn search_provider(mut self, provider: Arc<dyn toolyard_web::SearchProvider>) -> Self {
        self.parts.search_provider = Some(provider);
        self
    }

    /// Uses this model in place of the one in the settings.
    #[cfg(feature = "delegate")]
    pub fn model(mut self, model: Arc<dyn toolyard_delegate::model::Model>) -> Self {
        self.parts.model = Some(model);
        self
    }

    /// Runs sub-agents with the host's own loop, in place of the built-in one.
    #[cfg(feature = "delegate")]
    pub fn agent_runner(mut self, runner: Arc<dyn toolyard_delegate::AgentRunner>) -> Self {
        self.parts.agent_runner = Some(runner);
        self
    }

    /// Keeps conversations in this store, in place of SQLite.
    #[cfg(feature = "delegate")]
    pub fn conversation_store(mut self, store: Arc<dyn toolyard_delegate::conversations::ConversationStore>) -> Self {
        self.parts.conversation_store = Some(store);
        self
    }

    /// Answers outside MCP servers' requests for a completion, in place of the configured model.
    #[cfg(feature = "mcp")]
    pub fn sampler(self, sampler: Arc<dyn toolyard_mcp::Sampler>) -> Self {
        self.service(sampler)
    }

    /// Puts outside MCP servers' questions to a person. Without one, servers are told that nobody can be asked.
    #[cfg(feature = "mcp")]
    pub fn elicitor(self, elicitor: Arc<dyn toolyard_mcp::Elicitor>) -> Self {
        self.service(elicitor)
    }

    /// Turns on the record of calls and [undo](Runtime::undo) for the project that the settings name, unless the
    /// `[history]` settings turn them off. The build fails if there is no project.
    #[cfg(feature = "history")]
    pub fn history(self) -> Self {
        self.history_of(wiring::history::Scope::Project)
    }

    #[cfg(feature = "history")]
    pub(crate) fn history_of(mut self, scope: wiring::history::Scope) -> Self {
        self.parts.history = Some(scope);
        self
    }

    /// Says that the process ends after a call or two. It then shows the background jobs that a crashed process
    /// left, and does not take them over, which would end them at shutdown.
    pub fn short_lived(mut self) -> Self {
        self.parts.short_lived = true;
        self
    }

    /// Offers a service to the host's own tools, which find it by its exact type with [`Host::service`].
    ///
    /// To replace a built-in part, prefer its own method, such as [`command_guard`](Self::command_guard), where the
    /// compiler checks the type. A service of the very type that such a method takes has the same effect.
    pub fn service<T: Clone + Send + Sync + 'static>(mut self, service: T) -> Self {
        self.parts.adopt(&service);
        self.services.push(Box::new(|host| host.provide(service)));
        self
    }

    /// Builds the runtime. It fails if a setting is wrong, or if a built-in tool cannot be made.
    pub async fn build(mut self) -> Result<Runtime, BuildError> {
        let variables = self.variables.take().unwrap_or_else(process_variables);
        let home = match self.home.take() {
            Some(home) => home,
            None => default_home(&variables)?,
        };
        let settings = match self.settings.take() {
            Some(settings) => settings,
            None => Settings::load(&home, &variables)?,
        };
        settings.check()?;

        let host = Arc::new(Host::new(std::path::absolute(&home).unwrap_or(home), variables));
        let built = self.assemble(&host, settings);
        if built.is_err() {
            host.shutdown().await;
        }
        built
    }

    /// Registers the tools in their order of precedence, lowest first, and sets up the way to them.
    fn assemble(mut self, host: &Arc<Host>, settings: Settings) -> Result<Runtime, BuildError> {
        // The MCP server's workspace tools are in no registry, but their toolset can be named.
        #[cfg(feature = "mcp")]
        for name in [wiring::harness::TOOLSET, "workspace_tools"] {
            self.toolsets.define(name, Toolset::default());
        }
        settings.declare_toolsets(&mut self.toolsets);
        let host_toolsets: Vec<&str> = self.tools.iter().map(Entry::toolset).collect();
        let provider_toolsets = wiring::provider_tools::declare(&settings, &mut self.toolsets, &host_toolsets);
        #[cfg(feature = "history")]
        wiring::history::declare_toolset(&mut self.toolsets);
        let toolsets = Arc::new(self.toolsets);
        host.provide(Arc::clone(&toolsets));
        for provide in self.services {
            provide(host);
        }

        let engines = wiring::install_built_in(host, &settings, &toolsets, self.parts)?;
        wiring::provider_tools::install(&provider_toolsets, host, &settings, &engines)?;
        self.dispatch.hooks.extend(wiring::confinement::hook(&engines.pool));
        let load_failures = host.discover_except(&wiring::BUILT_IN_CRATES);
        for entry in self.tools {
            host.registry().register(entry)?;
        }
        for entry in self.overrides {
            host.registry().register_override(entry)?;
        }
        #[cfg(feature = "history")]
        {
            wiring::history::register_tool(host)?;
            self.dispatch.observers.extend(wiring::history::observer(host));
        }

        let restrictions = restrictions_of(&settings, &toolsets, host)?;
        let search = settings.tools.tool_search.clone();
        let catalog = Arc::new(Catalog::new(Arc::clone(host.registry()), Arc::clone(&toolsets), search));
        let dispatcher = Arc::new(self.dispatch.into_dispatcher(Arc::clone(&catalog)));
        let context = CallContext::new(Arc::clone(host), dispatcher.clone());
        let context = context.with_approver(self.approver).with_results(settings.results);
        let context = restrictions.into_iter().fold(context, CallContext::narrowed);

        Ok(Runtime {
            #[cfg(feature = "mcp")]
            mcp: wiring::mcp::install(&context, &settings, toolsets, &engines.pool),
            context,
            settings,
            catalog,
            engines,
            load_failures,
            handles: Arc::default(),
            shutdown: Shutdown::new(dispatcher, Arc::clone(host)),
        })
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RuntimeBuilder").field("home", &self.home).finish_non_exhaustive()
    }
}

impl DispatchOptions {
    fn into_dispatcher(self, catalog: Arc<Catalog>) -> Dispatcher {
        let mut dispatcher = Dispatcher::new(catalog);
        for hook in self.hooks {
            dispatcher = dispatcher.with_hook(hook);
        }
        for observer in self.observers {
            dispatcher = dispatcher.with_observer(observer);
        }
        match self.edit_approver {
            Some(EditApprover { approver, deadline }) => dispatcher.with_edit_approver(approver, deadline),
            None => dispatcher,
        }
    }
}

/// What the settings take out of every caller's scope. It fails if they name a toolset that does not exist.
fn restrictions_of(settings: &Settings, toolsets: &Toolsets, host: &Host) -> Result<Vec<Restriction>, BuildError> {
    let check = |setting: &str, names: &[String]| {
        let checked = names.iter().try_for_each(|name| toolsets.check(name, host.registry()));
        checked.map_err(|cause| BuildError::Toolset { setting: setting.into(), cause })
    };
    for (name, toolset) in &settings.custom_toolsets {
        check(&format!("custom_toolsets.{name}.includes"), &toolset.includes)?;
    }
    let mut restrictions = Vec::new();
    if let Some(enabled) = &settings.toolsets {
        check("toolsets", enabled)?;
        restrictions.push(Restriction::OnlyToolsets(enabled.clone()));
    }
    if !settings.disabled_toolsets.is_empty() {
        check("disabled_toolsets", &settings.disabled_toolsets)?;
        restrictions.push(Restriction::WithoutToolsets(settings.disabled_toolsets.clone()));
    }
    Ok(restrictions)
}

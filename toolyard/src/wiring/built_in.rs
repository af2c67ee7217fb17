//! Makes each built-in tool from what it needs.
//!
//! The order matters, because the host ends things in the reverse of the order in which they were made: sub-agents
//! stop first, then commits finish, then jobs end, then the sandboxes that all of them use are closed. Undo ends
//! last, since each of those can still change the project.

use std::sync::Arc;

use toolyard_dispatch::guard::Guard;
use toolyard_environments::{Jobs, Pool, Setup};
use toolyard_fileops::FileStateRegistry;
use toolyard_registry::{CommandGuard, Host};
use toolyard_toolsets::Toolsets;

use super::parts::Parts;
use crate::error::BuildError;
use crate::settings::Settings;

/// The crates whose tools are made here. Each also declares them with `tool_module!`, for a program that has a [`Host`]
/// and no builder, so discovery must leave these crates out.
pub(crate) const BUILT_IN_CRATES: [&str; 5] =
    ["toolyard_environments", "toolyard_fileops", "toolyard_codeexec", "toolyard_web", "toolyard_delegate"];

/// What the built-in tools are adapters for.
#[derive(Debug)]
pub(crate) struct Engines {
    pub(crate) pool: Pool,
    pub(crate) jobs: Jobs,
    pub(crate) file_state: Arc<FileStateRegistry>,
}

/// Sets up the pool and the command guard, and registers the built-in tools.
#[cfg_attr(
    not(feature = "delegate"),
    expect(unused_variables, reason = "only the conversation tools ask the toolsets")
)]
pub(crate) fn install_built_in(
    host: &Arc<Host>,
    settings: &Settings,
    toolsets: &Toolsets,
    parts: Parts,
) -> Result<Engines, BuildError> {
    let pool = pool(host, settings, &parts)?;
    #[cfg(feature = "history")]
    super::history::install(host, settings, &pool, parts.history.as_ref())?;
    pool.install(host);
    host.provide(command_guard(settings, &parts)?);
    let jobs = Jobs::new(pool.clone());
    super::project::install_mirror(host, &pool)?;
    let file_state = parts.file_state.clone().unwrap_or_default();

    let mut tools = toolyard_environments::tools(host, pool.clone(), jobs.clone());
    tools.extend(toolyard_fileops::tools(host, pool.clone(), settings.files(), Arc::clone(&file_state)));
    #[cfg(feature = "codeexec")]
    tools.extend(toolyard_codeexec::tools(host, pool.clone(), settings.code_execution.clone()));
    #[cfg(feature = "web")]
    tools.extend(toolyard_web::tools(host, &settings.web, parts.search_provider.clone()).map_err(BuildError::Setup)?);
    #[cfg(feature = "delegate")]
    tools.extend(super::delegate::tools(host, settings, toolsets, &parts).map_err(BuildError::Setup)?);
    for entry in tools {
        host.registry().register(entry)?;
    }

    let engines = Engines { pool, jobs, file_state };
    offer_to_outside_tools(host, settings, &engines, parts);
    Ok(engines)
}

fn pool(host: &Host, settings: &Settings, parts: &Parts) -> Result<Pool, BuildError> {
    let mut setup = Setup::new(settings.terminal.clone(), host.home(), host.variables().clone())
        .with_max_output_chars(settings.tool_output.max_bytes);
    if parts.short_lived {
        setup = setup.for_short_lived_process();
    }
    if let Some(named) = &settings.project {
        setup.project = Some(super::project::locate(&setup, named)?);
    }
    match &parts.provider {
        Some(provider) => Ok(Pool::with_provider(setup, Arc::clone(provider))),
        None => Pool::with_backends(setup, parts.backends.clone()).map_err(|cause| BuildError::Setup(cause.into())),
    }
}

fn command_guard(settings: &Settings, parts: &Parts) -> Result<Arc<dyn CommandGuard>, BuildError> {
    if let Some(guard) = &parts.command_guard {
        return Ok(Arc::clone(guard));
    }
    let guard = Guard::new(&settings.approvals, &settings.command_allowlist).map_err(BuildError::Setup)?;
    Ok(Arc::new(guard.leaving_questions()))
}

/// Offers as services what the built-in tools were given, so that a host's own tools can share it.
fn offer_to_outside_tools(host: &Host, settings: &Settings, engines: &Engines, parts: Parts) {
    host.provide(engines.jobs.clone());
    host.provide(Arc::clone(&engines.file_state));
    host.provide(settings.files());
    if let Some(provider) = parts.provider {
        host.provide(provider);
    }
    #[cfg(feature = "codeexec")]
    host.provide(settings.code_execution.clone());
    #[cfg(feature = "web")]
    host.provide(settings.web.clone());
    #[cfg(feature = "delegate")]
    if let Some(runner) = parts.agent_runner {
        host.provide(runner);
    }
}

//! Gives each crate its settings and services while a runtime is built.

#[cfg(feature = "delegate")]
pub(crate) mod delegate;
pub(crate) mod guard;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
mod workspaces;

use std::sync::Arc;

use toolyard_environments::{Pool, Provider, Setup};
use toolyard_registry::{BoxError, Host};

use crate::Settings;

/// Provided when the process ends after a call or two.
#[derive(Clone, Copy)]
pub(crate) struct ShortLived;

/// Runs after the host's own services are provided, and before any module of tools loads.
pub(crate) fn before_discovery(host: &Arc<Host>, settings: &Settings) -> Result<(), BoxError> {
    pool(host, settings)?.install(host);
    host.add_lifecycle(Arc::new(workspaces::DirectoryCheck(host.require()?)));
    guard::install(host, settings)?;
    host.provide(settings.files());
    #[cfg(feature = "codeexec")]
    host.provide(settings.code_execution.clone());
    #[cfg(feature = "web")]
    host.provide(settings.web.clone());
    #[cfg(feature = "delegate")]
    {
        host.provide(settings.delegation.clone());
        host.provide(settings.conversations.clone());
        delegate::install(host, settings)?;
    }
    Ok(())
}

/// Runs when every built-in tool and every tool of the host is registered.
#[cfg_attr(not(feature = "mcp"), expect(unused_variables, reason = "only the MCP client comes last"))]
pub(crate) fn after_discovery(host: &Arc<Host>, settings: &Settings) -> Result<(), BoxError> {
    #[cfg(feature = "mcp")]
    mcp::install(host, settings)?;
    Ok(())
}

fn pool(host: &Host, settings: &Settings) -> Result<Pool, BoxError> {
    let mut setup = Setup::new(settings.terminal.clone(), host.home(), host.variables().clone());
    setup.max_output_chars = settings.tool_output.max_bytes;
    setup.short_lived = host.service::<ShortLived>().is_some();
    match host.service::<Arc<dyn Provider>>() {
        Some(provider) => Ok(Pool::with_provider(setup, provider)),
        None => Ok(Pool::new(setup)?),
    }
}

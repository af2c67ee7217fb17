//! Registers the toolsets `anthropic` and `openai`, if the settings name them.
//!
//! They are not registered otherwise. So `all` does not hold them, a sub-agent cannot be given them, and a host's own
//! tool may have one of their names.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolyard_registry::{Host, ProviderTool};
use toolyard_toolsets::{Toolset, Toolsets};

use super::built_in::Engines;
use crate::error::BuildError;
use crate::settings::Settings;

const PROVIDER_TOOLSETS: [&str; 2] = [ProviderTool::AnthropicBash.toolset(), ProviderTool::OpenAiShell.toolset()];

/// Returns the providers' toolsets that the settings ask for, and makes their names known even if they do not.
///
/// Call it once the settings have declared their own toolsets. A name that they or the host have given to a toolset or
/// an MCP server keeps that meaning.
pub(crate) fn declare(settings: &Settings, toolsets: &mut Toolsets, host_toolsets: &[&str]) -> Vec<&'static str> {
    let named = named_toolsets(settings, toolsets);
    let mut wanted = Vec::new();
    for name in PROVIDER_TOOLSETS {
        let is_taken = toolsets.get(name).is_some() || host_toolsets.contains(&name);
        if is_taken || is_mcp_server(settings, name) {
            continue;
        }
        toolsets.define(name, Toolset::default().with_description("A model provider's own shell and editor"));
        if named.contains(name) {
            wanted.push(name);
        }
    }
    wanted
}

/// Registers the tools of the toolsets that [`declare`] returned.
pub(crate) fn install(wanted: &[&str], host: &Host, settings: &Settings, engines: &Engines) -> Result<(), BuildError> {
    if wanted.is_empty() {
        return Ok(());
    }
    let Engines { pool, jobs, file_state } = engines;
    let shells = toolyard_environments::provider_tools(pool.clone(), jobs.clone());
    let editors = toolyard_fileops::provider_tools(pool.clone(), settings.files(), Arc::clone(file_state));
    for entry in shells.into_iter().chain(editors).filter(|entry| wanted.contains(&entry.toolset())) {
        host.registry().register(entry)?;
    }
    Ok(())
}

/// Returns the toolsets that the setting `toolsets` names, directly or through those that they include.
fn named_toolsets(settings: &Settings, toolsets: &Toolsets) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    let mut pending = settings.toolsets.clone().unwrap_or_default();
    while let Some(name) = pending.pop() {
        let includes = toolsets.get(&name).map(|toolset| toolset.includes.clone()).unwrap_or_default();
        if named.insert(name) {
            pending.extend(includes);
        }
    }
    named
}

#[cfg(feature = "mcp")]
fn is_mcp_server(settings: &Settings, name: &str) -> bool {
    settings.mcp_servers.contains_key(name)
}

#[cfg(not(feature = "mcp"))]
fn is_mcp_server(_settings: &Settings, _name: &str) -> bool {
    false
}

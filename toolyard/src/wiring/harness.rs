//! Has this runtime's MCP servers offer the tools of a harness.

use std::sync::Arc;

use toolyard_environments::{HostPaths, Pool, harness_tools};
use toolyard_mcp::HarnessTools;
use toolyard_registry::Host;

use crate::settings::Settings;

/// The toolset of the workspace tools. Naming it turns them on, and `all` does not.
pub(crate) const TOOLSET: &str = "workspaces";

pub(crate) fn offer(host: &Host, settings: &Settings, pool: &Pool) {
    let tools = |host_paths| harness_tools(pool, host_paths).into_iter().map(Arc::new).collect();
    // A persistent sandbox is to be found again by its name. Throwaway ones of two servers that run side by side are
    // to stay apart, even where both have a task of the same name.
    let stdio_owner = match settings.terminal.container_persistent {
        true => "stdio".to_owned(),
        false => format!("{:?}", (std::process::id(), std::time::SystemTime::now())),
    };
    host.provide(HarnessTools {
        for_stdio: tools(HostPaths::Allowed),
        for_http: tools(HostPaths::Refused),
        stdio_owner,
        max_stdio_workspaces: settings.mcp.http.max_idle_workspaces,
    });
}

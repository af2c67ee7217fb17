//! Sets up the clients of outside MCP servers, and what our own server tells its clients.

use std::sync::Arc;

use toolyard_environments::Pool;
use toolyard_mcp::Clients;
use toolyard_registry::CallContext;
use toolyard_toolsets::Toolsets;

use super::{harness, instructions};
use crate::settings::Settings;

/// Sets up the outside servers that could have a tool in the scope of `context`, and starts them in the background.
/// A short-lived process starts a server only when a call needs it.
///
/// This comes after every other tool is registered, so that no server's tool can take the name of one.
pub(crate) fn install(context: &CallContext, settings: &Settings, toolsets: Arc<Toolsets>, pool: &Pool) -> Clients {
    let host = context.host();
    #[cfg(feature = "delegate")]
    if !settings.mcp_servers.is_empty() {
        super::sampling::offer_the_model(host);
    }
    host.service_or_insert_with(|| instructions::for_pool(pool));
    if settings.toolsets.iter().flatten().any(|name| name == harness::TOOLSET) {
        harness::offer(host, settings, pool);
    }

    let configured = Clients::install_with_toolsets(host, &settings.mcp, &settings.mcp_servers, toolsets);
    let clients = configured.within(context.scope());
    host.provide(clients.clone());
    if !pool.setup().short_lived {
        clients.start();
    }
    clients
}

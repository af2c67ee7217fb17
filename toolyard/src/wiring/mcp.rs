//! Sets up the clients of outside MCP servers.

use std::sync::Arc;

use serde_json::json;
use toolyard_mcp::{Clients, Elicitor, Sampler};
use toolyard_protocol::tool_result;
use toolyard_registry::{BoxError, Entry, Host, Registry, Schema, Scope};
use toolyard_toolsets::{Catalog, Toolsets};

use super::ShortLived;
use crate::{Runtime, RuntimeBuilder, Settings};

pub(crate) fn install(host: &Arc<Host>, settings: &Settings) -> Result<(), BoxError> {
    #[cfg(feature = "delegate")]
    if !settings.mcp_servers.is_empty()
        && host.service::<Arc<dyn Sampler>>().is_none()
        && let Ok(model) = toolyard_delegate::model::configured(host)
    {
        host.provide::<Arc<dyn Sampler>>(Arc::new(sampling::WithModel(model)));
    }
    Clients::install(host, &settings.mcp, &settings.mcp_servers);
    Ok(())
}

/// Keeps the servers that the toolsets leave out from starting, and starts the rest unless the runtime is short-lived.
pub(crate) async fn start(runtime: &Runtime) {
    let clients = within(runtime, runtime.context.scope()).await;
    if runtime.host().service::<ShortLived>().is_none() {
        clients.start();
    }
    runtime.host().provide(clients);
}

/// The servers that could have a tool in this scope. A server's tools are not known before it starts, so the scope is
/// tried on stand-ins: one for the server, and one for each of its tools that a toolset names.
pub(crate) async fn within(runtime: &Runtime, scope: &Scope) -> Clients {
    let clients = runtime.mcp();
    if scope.restrictions().is_empty() || runtime.settings().mcp_servers.is_empty() {
        return clients.wanting(|_| true);
    }
    let toolsets: Arc<Toolsets> = runtime.host().service().unwrap_or_default();
    let stand_ins = Arc::new(Registry::default());
    let named = toolsets.resolve("all", &stand_ins);
    for (server, prefix) in clients.prefixes() {
        let tools = named.iter().map(String::as_str).filter(|tool| tool.starts_with(prefix)).chain([prefix]);
        let toolset = format!("mcp-{server}");
        let entry = |tool| Entry::untyped(tool, &toolset, Schema::new("", json!({})), async |_, _| Ok(tool_result("")));
        stand_ins.replace_toolset(&toolset, tools.map(entry).collect());
    }
    let allowed = Catalog::new(stand_ins, toolsets, Default::default()).tools(scope).await;
    clients.wanting(|server| allowed.iter().any(|tool| tool.toolset.strip_prefix("mcp-") == Some(server)))
}

impl RuntimeBuilder {
    /// Answers outside MCP servers' requests for a completion, in place of the configured model.
    pub fn sampler(self, sampler: Arc<dyn Sampler>) -> Self {
        self.service(sampler)
    }

    /// Puts outside MCP servers' questions to a person. Without one, servers are told that nobody can be asked.
    pub fn elicitor(self, elicitor: Arc<dyn Elicitor>) -> Self {
        self.service(elicitor)
    }
}

impl Runtime {
    /// The outside MCP servers. They connect in the background; [`Clients::ready`] waits for them.
    pub fn mcp(&self) -> Clients {
        let none = || Clients::install(self.host(), &self.settings().mcp, &Default::default());
        self.host().service().unwrap_or_else(none)
    }
}

#[cfg(feature = "delegate")]
mod sampling {
    use std::sync::Arc;

    use toolyard_delegate::model::{Message, Model, Reply, Request};
    use toolyard_mcp::{Sample, Sampler, SamplingRequest, Turn};
    use toolyard_registry::{BoxError, async_trait};

    pub(super) struct WithModel(pub(super) Arc<dyn Model>);

    #[async_trait]
    impl Sampler for WithModel {
        async fn sample(&self, asked: SamplingRequest) -> Result<Sample, BoxError> {
            let messages: Vec<_> = asked.turns.into_iter().map(message).collect();
            let mut request = Request::new(asked.system.as_deref().unwrap_or_default(), &messages);
            request.max_tokens = Some(asked.max_tokens);
            request.temperature = asked.temperature.map(f64::from);
            request.stop_sequences = &asked.stop_sequences;
            Ok(Sample::new(self.0.name(), self.0.complete(&request).await?.text))
        }
    }

    fn message(turn: Turn) -> Message {
        if turn.from_model {
            Message::Assistant(Reply::text(turn.text))
        } else {
            Message::user_with(turn.text, turn.images)
        }
    }
}

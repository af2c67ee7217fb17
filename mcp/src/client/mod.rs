//! Outside servers as tools.

mod catalog;
mod connect;
mod content;
mod handlers;
mod helpers;
pub(crate) mod http;
mod inbound;
mod link;
mod listing;
pub(crate) mod names;
mod process;
mod repair;
mod replies;
mod scan;
mod schema;
mod sse;
mod supervise;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use toolyard_protocol::ToolError;
use toolyard_registry::{Host, Lifecycle, async_trait};

pub use handlers::{Answer, Elicitor, Form, Sample, Sampler, SamplingRequest, Turn};
use link::Link;
pub(crate) use link::Surroundings;

use crate::{Login, LoginError, ServerSettings, Settings, Transport};

/// A runtime's outside servers and their sign-ins. Clones share them.
///
/// A server is started when it is first asked for, reconnected when it is lost, and ended with the host.
#[derive(Clone)]
pub struct Clients(Arc<Links>);

struct Links {
    links: Vec<Arc<Link>>,
    around: Surroundings,
}

impl Clients {
    /// Makes these servers the host's, as the service `Clients`. Nothing is started yet.
    pub fn install(host: &Arc<Host>, settings: &Settings, servers: &BTreeMap<String, ServerSettings>) -> Self {
        let around = Surroundings { host: Arc::downgrade(host), tasks: Default::default(), stop: Default::default() };
        let names: Vec<&str> = servers.keys().map(String::as_str).collect();
        let link = |(name, server): (&String, _)| Arc::new(Link::new(name, &names, server, settings, around.clone()));
        let clients = Self(Arc::new(Links { links: servers.iter().map(link).collect(), around }));
        host.provide(clients.clone());
        host.add_lifecycle(clients.0.clone());
        clients
    }

    /// Starts every server in the background. Their tools appear as they connect.
    pub fn start(&self) {
        self.0.links.iter().for_each(Link::start);
    }

    /// Starts every server, and waits until each has connected or failed once.
    pub async fn ready(&self) {
        join_all(self.0.links.iter().map(Link::ready)).await;
    }

    /// Starts and waits for the server that a call needs, and says why if it cannot be had.
    /// For a tool that is already registered, this returns at once.
    pub async fn ready_for(&self, tool: &str, arguments: &Value) -> Result<(), ToolError> {
        let target = match tool {
            "tool_call" | "tool_describe" => arguments["name"].as_str().unwrap_or_default(),
            _ => tool,
        };
        let Some(link) = self.0.links.iter().find(|link| target.starts_with(&link.prefix)) else { return Ok(()) };
        if link.around.host.upgrade().is_some_and(|host| host.registry().get(target).is_some()) {
            return Ok(());
        }
        link.connection().await.map(drop)
    }

    /// How each server stands now, in order of name.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.0.links.iter().map(|link| link.state.borrow().status.clone()).collect()
    }

    /// Begins an OAuth sign-in to a server. Every runtime with the same home folder then uses it.
    pub async fn login(&self, server: &str) -> Result<Login, LoginError> {
        let Some(link) = self.0.links.iter().find(|link| link.name == server) else {
            let known = self.0.links.iter().map(|link| link.name.clone()).collect();
            return Err(LoginError::UnknownServer { name: server.into(), known });
        };
        let Some(account) = link.account.clone() else {
            let state = link.state.borrow();
            let status = &state.status;
            return Err(LoginError::Failed(match &status.detail {
                Some(detail) if state.over => detail.clone(),
                _ if state.over => format!("the server is {}", status.state),
                _ => "only a server with an http or https `url` and no `Authorization` header uses OAuth".into(),
            }));
        };
        Login::begin(account).await
    }
}

impl fmt::Debug for Clients {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.status()).finish()
    }
}

#[async_trait]
impl Lifecycle for Links {
    async fn shutdown(&self) {
        self.around.stop.cancel();
        self.around.tasks.close();
        self.around.tasks.wait().await;
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.around.stop.cancel();
    }
}

/// How one outside server stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the settings.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// Whether it is connected.
    pub state: ServerState,
    /// Why it is not.
    pub detail: Option<String>,
    /// The protocol revision that was agreed.
    pub protocol: Option<String>,
    /// How many tools it has registered.
    pub tools: usize,
    /// Suspicious descriptions, and tools that were left out.
    pub warnings: Vec<String>,
}

/// Whether a server is connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerState {
    /// The settings turn it off.
    Disabled,
    /// Nothing has needed it yet.
    NotStarted,
    /// The first attempt is under way.
    Connecting,
    /// Its tools can be called.
    Connected,
    /// It wants an OAuth sign-in.
    NeedsSignIn,
    /// The last attempt failed, or the connection was lost.
    Failed,
    /// The runtime has ended.
    Stopped,
}

impl fmt::Display for ServerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Disabled => "disabled",
            Self::NotStarted => "not started",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::NeedsSignIn => "needs sign-in",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        })
    }
}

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
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{Host, Lifecycle, async_trait};

pub use handlers::{Answer, Elicitor, Form, Sample, Sampler, SamplingRequest, Turn};
use link::Link;
pub(crate) use link::Surroundings;

use crate::{Login, LoginError, ServerSettings, Settings, Transport};

/// A runtime's outside servers and their sign-ins. Clones share them.
///
/// A server is started when it is first asked for, reconnected when it is lost, and ended with the host.
#[derive(Clone)]
pub struct Clients {
    all: Arc<Links>,
    /// Those that are started and waited for.
    wanted: Arc<[Arc<Link>]>,
}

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
        let links: Vec<_> = servers.iter().map(link).collect();
        let clients = Self { wanted: links.as_slice().into(), all: Arc::new(Links { links, around }) };
        host.provide(clients.clone());
        host.add_lifecycle(clients.all.clone());
        clients
    }

    /// Each server's name, and what the names of its tools start with. Only the `toolyard` crate uses it.
    #[doc(hidden)]
    pub fn prefixes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all.links.iter().map(|link| (link.name.as_str(), link.prefix.as_str()))
    }

    /// The same servers, of which only the chosen are started and waited for. Only the `toolyard` crate uses it.
    #[doc(hidden)]
    #[must_use]
    pub fn wanting(&self, chosen: impl Fn(&str) -> bool) -> Self {
        let wanted = self.all.links.iter().filter(|link| chosen(&link.name)).cloned().collect();
        Self { all: Arc::clone(&self.all), wanted }
    }

    /// Starts the servers in the background, but none that a runtime's toolsets leave out.
    /// Their tools appear as they connect.
    pub fn start(&self) {
        self.wanted.iter().for_each(Link::start);
    }

    /// Starts the same servers, and waits until each has connected or failed once.
    pub async fn ready(&self) {
        join_all(self.wanted.iter().map(Link::ready)).await;
    }

    /// Starts and waits for the server that a call needs, and says why if it cannot be had.
    /// For a tool that is already registered, this returns at once; `delegate_task` needs the servers that it names.
    pub async fn ready_for(&self, tool: &str, arguments: &Value) -> Result<(), ToolError> {
        let target = match tool {
            "tool_call" | "tool_describe" => arguments["name"].as_str().unwrap_or_default(),
            "delegate_task" => {
                let named = self.wanted.iter().filter(|link| is_among_toolsets(link, arguments));
                join_all(named.map(Link::ready)).await;
                return Ok(());
            }
            _ => tool,
        };
        let Some(link) = self.all.links.iter().find(|link| target.starts_with(&link.prefix)) else { return Ok(()) };
        if link.around.host.upgrade().is_some_and(|host| host.registry().get(target).is_some()) {
            return Ok(());
        }
        if !self.wanted.iter().any(|wanted| Arc::ptr_eq(wanted, link)) {
            return Err(tool_error(format!("The tool `{target}` is not enabled for you. Use the tools you have.")));
        }
        link.connection().await.map(drop)
    }

    /// How each server stands now, in order of name.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.all.links.iter().map(|link| link.state.borrow().status.clone()).collect()
    }

    /// Begins an OAuth sign-in to a server. Every runtime with the same home folder then uses it.
    pub async fn login(&self, server: &str) -> Result<Login, LoginError> {
        let Some(link) = self.all.links.iter().find(|link| link.name == server) else {
            let known = self.all.links.iter().map(|link| link.name.clone()).collect();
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

/// The arguments are not repaired yet, so `toolsets` may be one name in place of a list.
fn is_among_toolsets(link: &Link, arguments: &Value) -> bool {
    let tasks = arguments["tasks"].as_array().into_iter().flatten().chain([arguments]);
    let lists = tasks.map(|task| &task["toolsets"]);
    let mut names = lists.flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    names.any(|name| *name == link.name || *name == link.toolset())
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

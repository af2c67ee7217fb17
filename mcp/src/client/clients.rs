//! The public handle on a runtime's outside servers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use toolyard_protocol::ToolError;
use toolyard_registry::{CallContext, Host, Lifecycle, Need, Resolver, Restriction, Scope, async_trait};
use toolyard_toolsets::Toolsets;

use super::link::Link;
use super::status::ServerStatus;
use super::{supervise, waiting};
use crate::oauth::{Login, LoginError};
use crate::settings::{ServerSettings, Settings};
use crate::surroundings::Surroundings;

/// A runtime's outside servers and their sign-ins. Clones share them.
///
/// A server is started when it is first asked for, reconnected when it is lost, and ended with the host.
#[derive(Clone)]
pub struct Clients {
    all: Arc<Links>,
    /// The servers that [`start`](Self::start) and [`ready`](Self::ready) apply to.
    wanted: Arc<[Arc<Link>]>,
}

// The list of servers never changes, and each server runs in a task of its own, which a caller's panic does not reach.
impl std::panic::UnwindSafe for Clients {}
impl std::panic::RefUnwindSafe for Clients {}

struct Links {
    links: Vec<Arc<Link>>,
    toolsets: Arc<Toolsets>,
    surroundings: Surroundings,
}

impl Clients {
    /// Makes these servers the host's, as the service `Clients`, with the built-in toolsets. Nothing is started yet.
    pub fn install(host: &Arc<Host>, settings: &Settings, servers: &BTreeMap<String, ServerSettings>) -> Self {
        Self::install_with_toolsets(host, settings, servers, Arc::default())
    }

    /// Makes these servers the host's, as the service `Clients`. Nothing is started yet.
    ///
    /// From now on, dispatch waits for a server when a call needs its tools. `toolsets` say which scopes reach it.
    pub fn install_with_toolsets(
        host: &Arc<Host>,
        settings: &Settings,
        servers: &BTreeMap<String, ServerSettings>,
        toolsets: Arc<Toolsets>,
    ) -> Self {
        let surroundings = Surroundings::new(host);
        let all_names: Vec<&str> = servers.keys().map(String::as_str).collect();
        let mut links = Vec::new();
        for (name, written) in servers {
            links.push(Arc::new(Link::new(name, &all_names, written, settings, host, &surroundings)));
        }
        let wanted = links.as_slice().into();
        let clients = Self { all: Arc::new(Links { links, toolsets, surroundings }), wanted };
        host.provide(clients.clone());
        host.add_lifecycle(clients.all.clone());
        host.add_resolver(clients.all.clone());
        clients
    }

    /// Each server's name, and what the names of its tools start with.
    pub fn prefixes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all.links.iter().map(|link| (link.server.name.as_str(), link.server.prefix.as_str()))
    }

    /// Returns a handle on the same servers that starts and waits for only those whose names are chosen.
    #[must_use]
    pub fn wanting(&self, chosen: impl Fn(&str) -> bool) -> Self {
        let wanted = self.all.links.iter().filter(|link| chosen(&link.server.name)).cloned().collect();
        Self { all: Arc::clone(&self.all), wanted }
    }

    /// Returns a handle on the same servers that starts and waits for only those that could have a tool in the scope.
    #[must_use]
    pub fn within(&self, scope: &Scope) -> Self {
        Self { all: Arc::clone(&self.all), wanted: self.all.within(scope).into() }
    }

    /// Starts the servers in the background, but none that a runtime's toolsets leave out.
    /// Their tools appear as they connect.
    pub fn start(&self) {
        self.wanted.iter().for_each(supervise::start);
    }

    /// Starts the servers as [`start`](Self::start) does, and waits until each has connected or failed once.
    pub async fn ready(&self) {
        join_all(self.wanted.iter().map(waiting::first_attempt)).await;
    }

    /// Starts and waits for the servers that a call needs, and says why if its own cannot be had.
    ///
    /// Dispatch does this for every call. Use it only to do the waiting beforehand.
    pub async fn ready_for(&self, tool: &str, arguments: &Value) -> Result<(), ToolError> {
        let Some(host) = self.all.surroundings.host.upgrade() else { return Ok(()) };
        if let Some(entry) = host.registry().resolve(tool) {
            for need in entry.needs(arguments) {
                if let Need::Toolsets(names) = need {
                    let named = self.wanted.iter().filter(|link| link.server.is_named_in(&names));
                    join_all(named.map(waiting::first_attempt)).await;
                }
            }
            return Ok(());
        }
        // The tools of tool search are not in the registry. Those that lead to another tool take its `name`.
        let leads_to = arguments["name"].as_str().filter(|name| host.registry().get(name).is_none());
        let target = if self.all.owner_of(tool).is_some() { tool } else { leads_to.unwrap_or_default() };
        match self.all.owner_of(target) {
            Some(link) => waiting::for_tool(target, link, &self.wanted).await,
            None => Ok(()),
        }
    }

    /// How each server stands now, in order of name.
    pub fn status(&self) -> Vec<ServerStatus> {
        self.all.links.iter().map(|link| link.state.borrow().status.clone()).collect()
    }

    /// Begins an OAuth sign-in to a server. Every runtime with the same home folder then uses it.
    pub async fn login(&self, server: &str) -> Result<Login, LoginError> {
        let Some(link) = self.all.links.iter().find(|link| link.server.name == server) else {
            let known = self.all.links.iter().map(|link| link.server.name.clone()).collect();
            return Err(LoginError::UnknownServer { name: server.into(), known });
        };
        match &link.server.account {
            Some(account) => Login::begin(Arc::clone(account)).await,
            None => Err(LoginError::Failed(why_no_sign_in(link))),
        }
    }
}

fn why_no_sign_in(link: &Link) -> String {
    let state = link.state.borrow();
    if !state.is_final {
        return "only a server with an http or https `url` and no `Authorization` header uses OAuth".into();
    }
    state.status.detail.clone().unwrap_or_else(|| format!("the server is {}", state.status.state))
}

impl Links {
    /// The server whose tools have names like this one.
    fn owner_of(&self, tool: &str) -> Option<&Arc<Link>> {
        self.links.iter().find(|link| tool.starts_with(&link.server.prefix))
    }

    /// The servers that could have a tool in the scope. Their tools are not known before they start.
    fn within(&self, scope: &Scope) -> Vec<Arc<Link>> {
        let may_be_allowed =
            |link: &&Arc<Link>| self.toolsets.may_allow(scope, &link.server.toolset(), &link.server.prefix);
        self.links.iter().filter(may_be_allowed).cloned().collect()
    }
}

#[async_trait]
impl Resolver for Links {
    async fn resolve(&self, need: &Need, context: &CallContext) -> Result<(), ToolError> {
        let scope = match need {
            Need::Tool(tool) => {
                let Some(link) = self.owner_of(tool) else { return Ok(()) };
                if context.host().registry().get(tool).is_some() {
                    return Ok(());
                }
                return waiting::for_tool(tool, link, &self.within(context.scope())).await;
            }
            Need::Toolsets(names) => context.scope().narrowed(Restriction::OnlyToolsets(names.clone())),
            _ => context.scope().clone(),
        };
        waiting::for_listing(&self.within(&scope), &scope).await;
        Ok(())
    }

    fn may_add_to(&self, scope: &Scope) -> bool {
        !self.within(scope).is_empty()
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
        self.surroundings.stop.cancel();
        self.surroundings.tasks.close();
        self.surroundings.tasks.wait().await;
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.surroundings.stop.cancel();
    }
}

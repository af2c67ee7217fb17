//! The Model Context Protocol in both directions: outside servers as tools, and our tools for any client.
//!
//! Invariants:
//! - Both protocol eras are spoken, and no type of the MCP SDK is public.
//! - The server reaches tools only through the [`CallContext`](toolyard_registry::CallContext) that it is given.
//! - A call that may have run is never sent again, and an outside server never delays a call of another tool.
//! - What a server says about its tools is untrusted. A server that we start ends with us.
//!
//! ```
//! use std::{collections::BTreeMap, sync::Arc};
//! use toolyard_mcp::{Clients, ServerSettings, ServerState, Settings};
//! use toolyard_registry::Host;
//!
//! # #[tokio::main] async fn main() {
//! let host = Arc::new(Host::new("state", BTreeMap::new()));
//! let mut time = ServerSettings::default();
//! time.command = Some("/not/installed/mcp-server-time".into());
//! let clients = Clients::install(&host, &Settings::default(), &[("time".into(), time)].into());
//!
//! // A server that connects has its tools in `host.registry()`, as `mcp__time__*`. This one says why it did not.
//! clients.ready().await;
//! let status = clients.status().remove(0);
//! assert_eq!(status.state, ServerState::Failed);
//! assert!(status.detail.unwrap().contains("cannot start"));
//! host.shutdown().await;
//! # }
//! ```

mod client;
mod envelope;
mod http_client;
mod lines;
mod oauth;
mod server;
mod settings;
mod surroundings;
mod text;

pub use client::{Answer, Clients, Elicitor, Form, Sample, Sampler, SamplingRequest, ServerState, ServerStatus, Turn};
pub use oauth::{Login, LoginError};
pub use server::{HarnessTools, HttpServer, Instructions, ServeError, serve_stdio};
pub use settings::{
    Auth, ConfigError, ElicitationSettings, Era, HttpSettings, OAuthSettings, SamplingSettings, ServerSettings,
    Settings, SslVerify, Suspicion, ToolFilter, Transport, read_mcp_config,
};

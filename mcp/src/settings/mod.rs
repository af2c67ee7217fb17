//! The `[mcp]` and `[mcp_servers.NAME]` sections of the settings.

mod common;
mod dialects;
mod expand;
mod file;
mod server;
mod values;

pub use common::{HttpSettings, Settings, Suspicion};
pub use file::{ConfigError, read_mcp_config};
pub use server::{
    Auth, ElicitationSettings, Era, OAuthSettings, SamplingSettings, ServerSettings, SslVerify, ToolFilter, Transport,
};

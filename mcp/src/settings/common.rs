//! The `[mcp]` section: what holds for every outside server, and serving over HTTP.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// The `[mcp]` section.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// What happens to an outside tool whose description looks like an attack.
    pub suspicious_descriptions: Suspicion,
    /// Serving over HTTP.
    pub http: HttpSettings,
}

/// What to do with a tool whose description carries injected instructions or hidden characters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Suspicion {
    /// Offer the tool, without the hidden characters, and log a warning.
    #[default]
    Warn,
    /// Leave the tool out.
    Block,
}

/// The `[mcp.http]` section of the settings.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpSettings {
    /// Bearer tokens, each with workspaces of its own. One is generated if there are none.
    pub tokens: Vec<String>,
    /// `Host` values to accept besides loopback and the address that is bound.
    pub allowed_hosts: Vec<String>,
    /// `Origin` values to accept, such as `https://app.example.com:443`. Any other is refused.
    pub allowed_origins: Vec<String>,
    /// The largest request body.
    pub max_request_bytes: usize,
    /// The most workspaces at once. At the limit a new one is refused, unless one that has no sandbox and no job has
    /// been unused for an hour and can be closed.
    pub max_idle_workspaces: usize,
    /// How long the calls under way may go on after SIGTERM, before they are cancelled.
    pub drain_seconds: u64,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            tokens: Vec::new(),
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            max_request_bytes: 16 << 20,
            max_idle_workspaces: 4_096,
            drain_seconds: 5,
        }
    }
}

impl HttpSettings {
    /// Adds a bearer token.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.tokens.push(token.into());
        self
    }

    /// Adds a `Host` value to accept.
    #[must_use]
    pub fn with_allowed_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Adds an `Origin` value to accept.
    #[must_use]
    pub fn with_allowed_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }
}

impl fmt::Debug for HttpSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HttpSettings").field("allowed_hosts", &self.allowed_hosts).finish_non_exhaustive()
    }
}

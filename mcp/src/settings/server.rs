//! The `[mcp_servers.NAME]` section: how one outside server is reached and what it may do.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::Suspicion;
use super::values::{seconds, seconds_or_zero, texts, words};

/// One outside server. `${VAR}` and `${VAR:-default}` expand in its text values.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerSettings {
    /// The program of a stdio server.
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(deserialize_with = "words")]
    pub args: Vec<String>,
    /// The program's variables, besides the few that it inherits.
    #[serde(deserialize_with = "texts")]
    pub env: BTreeMap<String, String>,
    /// The directory that the program starts in.
    pub cwd: Option<String>,
    /// The address of an HTTP server.
    pub url: Option<String>,
    /// Headers for every request to an HTTP server.
    #[serde(deserialize_with = "texts")]
    pub headers: BTreeMap<String, String>,
    /// Unless this is set, a `url` is tried as Streamable HTTP and then as SSE.
    #[serde(alias = "type")]
    pub transport: Option<Transport>,
    /// The protocol era to speak.
    pub protocol: Era,
    /// Whether to use the server at all.
    pub enabled: bool,
    /// How long a call may go without an answer or a report of progress.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub timeout: Duration,
    /// How long a call that keeps reporting progress may take in all. It never shortens `timeout`.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub max_timeout: Duration,
    /// How long starting, connecting and listing the tools may take.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub connect_timeout: Duration,
    /// How often an idle connection is checked; zero for never.
    #[serde(deserialize_with = "seconds_or_zero")]
    #[schemars(with = "f64")]
    pub keepalive_interval: Duration,
    /// Whether calls may overlap. If not, they queue.
    pub supports_parallel_tool_calls: bool,
    /// Says that the server needs a sign-in, so nothing is sent to it before one.
    pub auth: Option<Auth>,
    /// How to sign in.
    pub oauth: OAuthSettings,
    /// How the server's certificate is checked.
    pub ssl_verify: SslVerify,
    /// A PEM file with our certificate, and its key unless `client_key` has that.
    pub client_cert: Option<String>,
    /// A PEM file with our certificate's key.
    pub client_key: Option<String>,
    /// Limits on the server's use of the host's model.
    pub sampling: SamplingSettings,
    /// Limits on the server's questions to the user.
    pub elicitation: ElicitationSettings,
    /// Which tools are offered.
    pub tools: ToolFilter,
    /// Overrides [`Settings::suspicious_descriptions`](crate::Settings::suspicious_descriptions).
    pub suspicious_descriptions: Option<Suspicion>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            transport: None,
            protocol: Era::Auto,
            enabled: true,
            timeout: Duration::from_secs(300),
            max_timeout: Duration::from_secs(3_600),
            connect_timeout: Duration::from_secs(60),
            keepalive_interval: Duration::from_secs(180),
            supports_parallel_tool_calls: false,
            auth: None,
            oauth: OAuthSettings::default(),
            ssl_verify: SslVerify::Enabled(true),
            client_cert: None,
            client_key: None,
            sampling: SamplingSettings::default(),
            elicitation: ElicitationSettings::default(),
            tools: ToolFilter::default(),
            suspicious_descriptions: None,
        }
    }
}

impl ServerSettings {
    /// Describes a server that is started as a child process.
    pub fn stdio(command: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(command.into()), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Describes a server that is reached over HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// Sets a variable for a stdio server.
    #[must_use]
    pub fn with_variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets a header for an HTTP server.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Sets how long a call may go without an answer or a report of progress.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The transport to try first.
    pub(crate) fn first_transport(&self) -> Transport {
        let implied = if self.url.is_some() { Transport::Http } else { Transport::Stdio };
        self.transport.unwrap_or(implied)
    }
}

/// Shows no arguments, variables, address or headers, since they may hold credentials.
impl fmt::Debug for ServerSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ServerSettings");
        fields.field("command", &self.command).field("enabled", &self.enabled).finish_non_exhaustive()
    }
}

/// How messages reach a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// A child process's standard streams.
    Stdio,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamableHttp")]
    Http,
    /// The older HTTP with server-sent events.
    Sse,
}

impl fmt::Display for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
        })
    }
}

/// A generation of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Era {
    /// The newest that the server speaks.
    Auto,
    /// The revisions that open with `initialize`, up to 2025-11-25.
    Legacy,
    /// Revision 2026-07-28.
    Stateless,
}

/// A way of signing in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Auth {
    /// OAuth 2.1 with PKCE.
    OAuth,
}

/// How a server's certificate is checked.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or the path of a PEM file")]
#[non_exhaustive]
pub enum SslVerify {
    /// Against the system's authorities, or not at all.
    Enabled(bool),
    /// Against the authorities in this PEM file.
    Authorities(String),
}

/// `[mcp_servers.NAME.oauth]`. A server that registers clients itself needs none of it.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthSettings {
    /// The id of a client that was registered by hand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The https address of a Client ID Metadata Document that the user hosts. It is the client's id wherever the
    /// authorization server takes such documents and `client_id` is not set.
    pub client_metadata_url: Option<String>,
    /// The name to register under.
    pub client_name: Option<String>,
    /// Scopes, with spaces between; those that the server names if left out.
    pub scope: Option<String>,
    /// The loopback port that the browser returns to; any free one if zero.
    pub redirect_port: u16,
    /// Lets a server with a public name send us to an authorization server on a private network.
    pub allow_private_addresses: bool,
    /// Signs in although the authorization server's metadata does not say that it supports PKCE.
    pub assume_pkce: bool,
}

impl fmt::Debug for OAuthSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("OAuthSettings").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}

/// `[mcp_servers.NAME.sampling]`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SamplingSettings {
    /// Whether the server may use the host's model, if the host has one.
    pub enabled: bool,
    /// The most requests in any minute.
    pub max_rpm: usize,
    /// The largest request, as JSON.
    pub max_request_bytes: usize,
    /// The most tokens that a request may ask for; it is lowered to this.
    pub max_tokens_cap: u32,
    /// How long the model may take.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub timeout: Duration,
}

impl Default for SamplingSettings {
    fn default() -> Self {
        let timeout = Duration::from_secs(60);
        Self { enabled: true, max_rpm: 10, max_request_bytes: 1 << 20, max_tokens_cap: 4_096, timeout }
    }
}

/// `[mcp_servers.NAME.elicitation]`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ElicitationSettings {
    /// Whether the server may ask the user, if the host can reach one.
    pub enabled: bool,
    /// The most questions in any minute.
    pub max_rpm: usize,
    /// The largest question, as JSON.
    pub max_request_bytes: usize,
    /// How long the user may take.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "f64")]
    pub timeout: Duration,
}

impl Default for ElicitationSettings {
    fn default() -> Self {
        Self { enabled: true, max_rpm: 10, max_request_bytes: 16 << 10, timeout: Duration::from_secs(240) }
    }
}

/// `[mcp_servers.NAME.tools]`. Names are the server's own, with no prefix.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolFilter {
    /// If there are any, only these are offered, whatever `exclude` says.
    pub include: Vec<String>,
    /// These are left out.
    pub exclude: Vec<String>,
    /// Whether to add `list_resources` and `read_resource` for a server that has resources.
    pub resources: bool,
    /// Whether to add `list_prompts` and `get_prompt` for a server that has prompts.
    pub prompts: bool,
}

impl Default for ToolFilter {
    fn default() -> Self {
        Self { include: Vec::new(), exclude: Vec::new(), resources: true, prompts: true }
    }
}

impl ToolFilter {
    pub(crate) fn admits(&self, name: &str) -> bool {
        let among = |names: &[String]| names.iter().any(|listed| listed == name);
        if self.include.is_empty() { !among(&self.exclude) } else { among(&self.include) }
    }
}

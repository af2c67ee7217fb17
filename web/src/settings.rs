//! The `[web]` section of the settings.

use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT: NonZeroU32 = NonZeroU32::new(30).unwrap();
const DEFAULT_MAX_BYTES: NonZeroUsize = NonZeroUsize::new(5 << 20).unwrap();

/// The `[web]` section of `config.toml`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Lets `web_extract` reach every private and loopback address. Link-local ones stay refused.
    pub allow_private_urls: bool,
    /// Hosts that `web_extract` may reach whatever their address, each `host` or `host:port`.
    pub allowed_hosts: Vec<String>,
    /// Seconds for one page with its redirects, or for one search.
    pub timeout: NonZeroU32,
    /// The largest body, after decompression.
    pub max_bytes: NonZeroUsize,
    /// An HTTP proxy for both tools.
    pub proxy: Option<String>,
    /// The search service. Without it, SearXNG serves if it is configured, and then Brave.
    pub backend: Option<SearchBackend>,
    /// The address of a SearXNG instance. `SEARXNG_URL` overrides it.
    pub searxng_url: Option<String>,
    /// A key for the Brave Search API. `BRAVE_SEARCH_API_KEY` overrides it.
    pub brave_api_key: Option<String>,
    /// Where the Brave Search API is, for use with a gateway.
    pub brave_url: String,
}

/// A search service that toolyard has a provider for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SearchBackend {
    /// A SearXNG instance with the JSON format enabled.
    Searxng,
    /// The Brave Search API.
    Brave,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_private_urls: false,
            allowed_hosts: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            max_bytes: DEFAULT_MAX_BYTES,
            proxy: None,
            backend: None,
            searxng_url: None,
            brave_api_key: None,
            brave_url: "https://api.search.brave.com".into(),
        }
    }
}

impl Settings {
    pub(crate) fn time_limit(&self) -> Duration {
        Duration::from_secs(self.timeout.get().into())
    }
}

/// Leaves out the key, and the addresses, which can hold passwords.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Settings")
            .field("allow_private_urls", &self.allow_private_urls)
            .field("allowed_hosts", &self.allowed_hosts)
            .field("timeout", &self.timeout)
            .field("max_bytes", &self.max_bytes)
            .field("backend", &self.backend)
            .finish_non_exhaustive()
    }
}

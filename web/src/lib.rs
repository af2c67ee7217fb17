//! The `web_search` and `web_extract` tools.
//!
//! Invariants:
//! - `web_extract` connects to public addresses only, unless the [`Settings`] allow more. The check
//!   is made on the addresses that a name resolves to, for the first request and for every redirect.
//! - Beside a confined sandbox, both tools reach only the hosts that its commands may reach.
//! - Every request has a deadline, and every body a size limit that counts decompressed bytes.
//! - A URL that fails costs only its own entry in the result.
//! - `web_search` is hidden until there is a [`SearchProvider`]: SearXNG, Brave or your own.
//!
//! ```
//! use std::sync::Arc;
//!
//! use toolyard_registry::{BoxError, Host, async_trait};
//! use toolyard_web::{Hit, SearchProvider, Settings};
//!
//! struct Wiki;
//!
//! #[async_trait]
//! impl SearchProvider for Wiki {
//!     async fn search(&self, query: &str, _limit: usize) -> Result<Vec<Hit>, BoxError> {
//!         Ok(vec![Hit::new(query, "https://wiki.example/start", "The first page.")])
//!     }
//! }
//!
//! let host = Host::new("/nonexistent", Default::default());
//! for entry in toolyard_web::tools(&host, &Settings::default(), Some(Arc::new(Wiki)))? {
//!     host.registry().register(entry)?;
//! }
//! assert!(host.registry().get("web_search").unwrap().probe().is_none());
//! # Ok::<(), BoxError>(())
//! ```

mod confined;
mod extract;
mod http;
mod search;
mod settings;

use std::sync::Arc;

use toolyard_registry::{BoxError, Entry, Host, tool_module};

pub use search::{Hit, SearchProvider};
pub use settings::{SearchBackend, Settings};

/// Makes `web_extract` and `web_search`. It fails if an entry of [`Settings::allowed_hosts`] is not a host.
///
/// Without a `search_provider`, the settings and the host's variables choose one. The host is told of any key or
/// password that they hold, so that it masks them.
pub fn tools(
    host: &Host,
    settings: &Settings,
    search_provider: Option<Arc<dyn SearchProvider>>,
) -> Result<Vec<Entry>, BoxError> {
    Ok(vec![extract::entry(settings)?, search::entry(host, settings, search_provider)])
}

tool_module!("web", tools_from_services);

/// Makes the tools for a host that discovers them, and so passes the settings and the provider as services.
fn tools_from_services(host: &Host) -> Result<Vec<Entry>, BoxError> {
    tools(host, &host.service().unwrap_or_default(), host.service())
}

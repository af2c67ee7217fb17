//! The `web_search` and `web_extract` tools.
//!
//! Invariants:
//! - `web_extract` connects to public addresses only, unless the [`Settings`] allow more. The check
//!   is made on the addresses that a name resolves to, for the first request and for every redirect.
//! - Every request has a deadline, and every body a size limit that counts decompressed bytes.
//! - A URL that fails costs only its own entry in the result.
//! - `web_search` is hidden until there is a [`SearchProvider`]: SearXNG, Brave or your own.
//!
//! ```
//! use std::sync::Arc;
//!
//! use toolyard_registry::{BoxError, Host, async_trait};
//! use toolyard_web::{Hit, SearchProvider};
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
//! host.provide::<Arc<dyn SearchProvider>>(Arc::new(Wiki));
//! assert_eq!(host.discover(), []);
//! assert!(host.registry().get("web_search").unwrap().probe().is_none());
//! ```

mod extract;
mod http;
mod search;
mod settings;

use toolyard_registry::{BoxError, Entry, Host, tool_module};

pub use search::{Hit, SearchProvider};
pub use settings::{SearchBackend, Settings};

tool_module!("web", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let settings = host.service::<Settings>().unwrap_or_default();
    Ok(vec![extract::entry(&settings)?, search::entry(host, &settings)])
}

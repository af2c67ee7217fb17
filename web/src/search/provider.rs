//! The interface of a search service.

use async_trait::async_trait;
use toolyard_registry::BoxError;

/// A search service. To use your own, pass it to [`tools`](crate::tools) or to the runtime's builder. A host that
/// discovers its tools takes it as the service `Arc<dyn SearchProvider>`.
#[async_trait]
pub trait SearchProvider: Send + Sync {
    /// Returns the best hits, best first. Any beyond `limit` are dropped. The model reads the error's message.
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError>;
}

/// One search result.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The page's title.
    pub title: String,
    /// The page's address.
    pub url: String,
    /// An excerpt or summary of the page.
    pub description: String,
}

impl Hit {
    /// Makes a hit.
    pub fn new(title: impl Into<String>, url: impl Into<String>, description: impl Into<String>) -> Self {
        Self { title: title.into(), url: url.into(), description: description.into() }
    }
}

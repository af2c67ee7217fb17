//! The service by which a host has its servers offer the tools of a harness.

use std::sync::Arc;

use toolyard_registry::Entry;

/// The tools that run an exact command and move files. A server offers them only if its host provides this.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct HarnessTools {
    /// The tools for a client on stdio, which may name this machine's files.
    pub for_stdio: Vec<Arc<Entry>>,
    /// The tools for clients over HTTP, which may not.
    pub for_http: Vec<Arc<Entry>>,
    /// Stands in for a token over stdio. Servers that have the same find each other's sandboxes.
    pub stdio_owner: String,
    /// The most workspaces that a client on stdio may have at once.
    pub max_stdio_workspaces: usize,
}

//! Exposure: which tools a caller has, and how a model is shown them.
//!
//! Invariants:
//! - Groups are data. A group holds the tools it names, those of the groups it includes, and those
//!   registered under its name. Diamonds and cycles are harmless.
//! - Definitions are ordered by name, so that the same tools always make the same prompt.
//! - Cached definitions are immutable: a caller who adds to them adds to a copy.
//! - Tool search shows and reaches only what is in the caller's scope.
//!
//! ```
//! use std::sync::Arc;
//! use serde_json::json;
//! use toolyard_protocol::tool_result;
//! use toolyard_registry::{Entry, Registry, Restriction, Schema, Scope};
//! use toolyard_toolsets::{Catalog, Format, SearchSettings, Toolset, Toolsets};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), toolyard_registry::BoxError> {
//! let registry = Arc::new(Registry::default());
//! let schema = Schema::new("Answers.", json!({"type": "object"}));
//! registry.register(Entry::untyped("ping", "network", schema, |_, _| async { Ok(tool_result("pong")) }))?;
//!
//! let mut toolsets = Toolsets::default();
//! toolsets.define("on-call", Toolset::default().including(["terminal", "network"]));
//! let catalog = Catalog::new(registry, toolsets, SearchSettings::default());
//!
//! let scope = Scope::default().narrowed(Restriction::OnlyToolsets(vec!["on-call".into()]));
//! let definitions = catalog.definitions(&scope).await;
//! assert_eq!(Format::OpenAi.render(&definitions[0])["function"]["name"], "ping");
//! # Ok(())
//! # }
//! ```

mod bm25;
mod builtin;
mod catalog;
mod folding;
mod format;
mod groups;
mod names;
mod provider_call;
mod search;

pub use catalog::{Catalog, Lookup};
pub use folding::{SearchMode, SearchSettings};
pub use format::Format;
pub use groups::{Toolset, Toolsets, UnknownToolset};
pub use names::suggestion;
pub use provider_call::{NotACall, ProviderCall};

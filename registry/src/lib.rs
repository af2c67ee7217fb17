//! Registration: what a tool is, where tools are kept, and what a call carries with it.
//!
//! Invariants:
//! - Nothing is global. A [`Host`] owns a registry and the services that its tools share.
//! - A tool is declared beside its handler, and its schema comes from its argument type.
//! - A tool calls another only through its [`CallContext`], whose [`Scope`] can shrink and never grow.
//!
//! ```
//! use toolyard_protocol::{ToolResult, tool_result};
//! use toolyard_registry::{CallContext, Entry, Registry, Tool, async_trait};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Args {
//!     /// The text to measure.
//!     text: String,
//! }
//!
//! struct Length;
//!
//! #[async_trait]
//! impl Tool for Length {
//!     type Args = Args;
//!     const NAME: &str = "length";
//!     const TOOLSET: &str = "text";
//!
//!     fn description(&self) -> String {
//!         "Counts characters.".into()
//!     }
//!
//!     async fn call(&self, args: Args, _: &CallContext) -> ToolResult {
//!         Ok(tool_result(args.text.chars().count()))
//!     }
//! }
//!
//! let registry = Registry::default();
//! registry.register(Entry::new(Length))?;
//! assert_eq!(registry.get("length").unwrap().schema().parameters["required"][0], "text");
//! # Ok::<(), toolyard_registry::RegisterError>(())
//! ```

mod agent;
mod approval;
mod context;
mod entry;
mod events;
mod host;
mod module;
mod probe;
mod registry;
mod schema;

pub use agent::{Agent, Restriction, Scope};
pub use approval::{ApprovalRequest, Approver, CommandCheck, CommandGuard, Decision};
pub use async_trait::async_trait;
pub use context::{CallContext, Definition, Invoker};
pub use entry::{Effect, Entry, Origin, Tool};
pub use events::CompletionQueue;
pub use host::{Host, Lifecycle, WorkspaceSpec};
#[doc(hidden)]
pub use inventory;
pub use module::{LoadFailure, Module};
pub use probe::Probe;
pub use registry::{RegisterError, Registry};
pub use schema::Schema;
pub use tokio_util::sync::CancellationToken;

/// Any error, from a callback that a host supplies.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

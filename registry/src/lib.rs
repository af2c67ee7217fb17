//! Registration: what a tool is, where tools are kept, and what a call carries with it.
//!
//! Invariants:
//! - Nothing is global. A [`Host`] owns a registry and the services that its tools share.
//! - A tool is declared beside its handler, and its schema comes from its argument type.
//! - A tool calls another only through its [`CallContext`], whose [`Scope`] can shrink and never grow.
//! - What the runtime must know about a tool is a [`Fact`] on its entry, and is not read from its name.
//! - The handler of a tool that declares a command does not start until the host's [`CommandGuard`] has passed it.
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

mod address;
mod agent;
mod allowed_hosts;
mod approval;
mod bracket;
mod call;
mod command;
mod context;
mod definition;
mod entry;
mod events;
mod facts;
mod failure;
mod host;
mod lifecycle;
mod module;
mod network;
mod probe;
mod project_files;
mod provider_tool;
mod registry;
mod schema;
mod site;
mod stream;
mod types;
mod workspace;

#[doc(hidden)]
pub use address::AddressClass;
pub use agent::{Agent, Restriction, Scope};
#[doc(hidden)]
pub use allowed_hosts::{AllowedHosts, Destination};
pub use approval::{Approval, ApprovalRequest, ApprovalSubject, Approver, CommandCheck, Decision};
pub use async_trait::async_trait;
#[doc(hidden)]
pub use bracket::Bracket;
pub use call::{CallId, CallNumbers, ResultFormat};
pub use command::CommandGuard;
pub use definition::{Definition, LateTools};
pub use entry::Tool;
pub use events::CompletionQueue;
pub use facts::{Annotations, Effect, Fact, Need, Origin};
pub use failure::{BoxError, panic_message};
#[doc(hidden)]
pub use inventory;
pub use lifecycle::{JobSource, Lifecycle};
pub use module::{LoadFailure, Module};
pub use network::is_network_variable;
pub use probe::Probe;
pub use project_files::{Coverage, ProjectFiles};
pub use provider_tool::ProviderTool;
pub use registry::RegisterError;
pub use schema::Schema;
pub use site::Site;
pub use stream::CallStream;
pub use tokio_util::sync::CancellationToken;
pub use types::{CallContext, Entry, Host, Invoker, Registry, Resolver, RunsCommand};
pub use workspace::{SandboxState, WorkspaceInfo, WorkspaceSpec};

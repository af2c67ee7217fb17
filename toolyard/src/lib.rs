//! The tool layer of an LLM agent, wired together: a shell, file tools, scripts, sub-agents and MCP.
//!
//! Invariants:
//! - A [`Runtime`] owns everything. Two in one process never meet.
//! - Building one starts only the configured MCP servers, in the background. A sandbox starts with its first call.
//! - The builder makes each built-in tool from what it needs. Only outside tools are found with `tool_module!`.
//! - [`Runtime::shutdown`] ends whatever the tools started.
//!
//! ```
//! use serde_json::json;
//! use toolyard::Runtime;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! let runtime = Runtime::builder().home(home.path()).build().await?;
//! let output = runtime.call("terminal", json!({"command": "echo $((6 * 7))"})).await;
//! assert_eq!(output.value["output"], "42");
//! runtime.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod builder;
#[cfg(feature = "cli")]
mod cli;
mod error;
mod handles;
mod runtime;
mod settings;
mod shutdown;
mod wiring;

pub use builder::RuntimeBuilder;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
#[cfg(feature = "cli")]
pub use cli::main_with;
pub use error::BuildError;
pub use handles::{AgentHandle, Workspace};
pub use runtime::Runtime;
pub use settings::{OutputSettings, Settings, SettingsError, ToolsSettings};
#[cfg(feature = "codeexec")]
pub use toolyard_codeexec as codeexec;
#[cfg(feature = "delegate")]
pub use toolyard_delegate as delegate;
pub use toolyard_dispatch as dispatch;
pub use toolyard_environments as environments;
pub use toolyard_fileops as fileops;
#[cfg(feature = "history")]
pub use toolyard_history as history;
#[cfg(feature = "mcp")]
pub use toolyard_mcp as mcp;
pub use toolyard_protocol as protocol;
pub use toolyard_registry as registry;
pub use toolyard_toolsets as toolsets;
#[cfg(feature = "web")]
pub use toolyard_web as web;

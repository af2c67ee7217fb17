//! The `execute_code` tool: one Python script calls other tools, and only what it prints returns to the model.
//!
//! Invariants:
//! - A script's calls go through its caller's invoker, so they meet the same scope, hooks and approval.
//! - The host, not the stubs, decides which tools a script may call and how often.
//! - A script sees only the environment variables that pass a deny list and then an allow list.
//! - However a script ends, its processes, its unfinished calls and its private folder go with it.
//!
//! ```
//! use std::collections::BTreeSet;
//!
//! use toolyard_environments::{Jobs, Pool, Setup};
//! use toolyard_registry::Host;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), toolyard_registry::BoxError> {
//! let host = Host::new("state", Default::default());
//! let pool = Pool::new(Setup::new(Default::default(), host.home(), Default::default()))?;
//! for entry in toolyard_environments::tools(&host, pool.clone(), Jobs::new(pool.clone())) {
//!     host.registry().register(entry)?;
//! }
//! let tool = toolyard_codeexec::tools(&host, pool, toolyard_codeexec::Settings::default()).remove(0);
//!
//! // A model is told only about the tools that its own scripts can call.
//! let description = tool.schema_for(&BTreeSet::from(["terminal".into()])).description;
//! assert!(description.contains("terminal(command") && !description.contains("read_file"));
//! # Ok(())
//! # }
//! ```

mod calls;
mod capture;
mod channel;
mod launch;
mod report;
mod scrub;
mod settings;
mod stubs;
mod supervise;
mod tool;

pub use settings::{Mode, Settings};
pub use tool::tools;

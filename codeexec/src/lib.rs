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
//! use toolyard_environments::{Pool, Setup};
//! use toolyard_registry::Host;
//!
//! let host = Host::new("state", Default::default());
//! Pool::new(Setup::new(Default::default(), host.home(), Default::default()))?.install(&host);
//! host.provide(toolyard_codeexec::Settings::default());
//! host.discover();
//!
//! let tool = host.registry().get("execute_code").unwrap();
//! let description = tool.schema_for(&BTreeSet::from(["terminal".into()])).description;
//! assert!(description.contains("terminal(command") && !description.contains("read_file"));
//! # Ok::<(), toolyard_environments::Error>(())
//! ```

mod calls;
mod capture;
mod channel;
mod launch;
mod report;
mod scrub;
mod settings;
mod stubs;
mod tool;

pub use settings::{Mode, Settings};

toolyard_registry::tool_module!("code_execution", tool::load);

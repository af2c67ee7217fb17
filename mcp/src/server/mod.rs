//! Serving a context's tools to MCP clients.
//!
//! `stdio` and `http` are the two transports. Each gives its requests to a `Handler`, which starts a `Call` for every
//! tool call. A server ends in two steps: it cancels its calls, and closes its transport only when they have answered.

mod approval;
mod call;
mod connections;
mod convert;
mod error;
mod extensions;
mod files;
mod flow;
mod gate;
mod handler;
mod harness_tools;
mod http;
mod instructions;
mod invocation;
mod metrics;
mod monitoring;
mod parked;
mod shared;
mod stdio;
mod token;
mod workspace_spec;
mod workspace_tools;
mod workspaces;

pub use error::ServeError;
pub use harness_tools::HarnessTools;
pub use http::HttpServer;
pub use instructions::Instructions;
pub use stdio::serve_stdio;

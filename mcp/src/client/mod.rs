//! Outside servers as tools.
//!
//! [`Clients`] holds a `Link` for each server. A supervisor task keeps each link connected and its tools registered,
//! and the tools send their calls through the link.

mod allowance;
mod callers;
mod catalog;
mod clients;
mod connect;
mod content;
mod failure;
mod handlers;
mod helpers;
mod http;
mod inbound;
mod instructions;
mod link;
mod listing;
pub(crate) mod names;
mod output_schema;
mod process;
mod repair;
mod replies;
mod scan;
mod schema;
mod server;
mod sse;
mod status;
mod supervise;
mod tasks;
mod waiting;

pub use clients::Clients;
pub use handlers::{Answer, Elicitor, Form, Sample, Sampler, SamplingRequest, Turn};
pub use status::{ServerState, ServerStatus};

//! Dispatch: the one way into a tool.
//!
//! A call passes these steps in order: scope, coercion, validation, availability, [`Hook::before`], edit
//! approval, [`Hook::around`], the handler, [`Hook::after`], [`Hook::transform`], and the size budget.
//!
//! Invariants:
//! - Every call gets exactly one result, whatever fails, panics or is cancelled on the way.
//! - A handler never runs for a caller whose scope lacks the tool, nor with arguments its schema rejects.
//! - No lock is held while a hook or a handler runs, so either may call other tools.
//! - The host's secrets are masked in every result.
//!
//! ```
//! use std::sync::Arc;
//! use serde_json::json;
//! use toolyard_dispatch::Dispatcher;
//! use toolyard_protocol::tool_result;
//! use toolyard_registry::{CallContext, Entry, Host, Schema};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), toolyard_registry::BoxError> {
//! let host = Arc::new(Host::new("state", Default::default()));
//! let schema = Schema::new("Repeats.", json!({"type": "object", "properties": {"n": {"type": "integer"}}}));
//! host.registry().register(Entry::untyped("echo", "demo", schema, |args, _| async { Ok(tool_result(args)) }))?;
//!
//! let dispatcher = Dispatcher::for_registry(Arc::clone(host.registry()));
//! let context = CallContext::new(host, Arc::new(dispatcher));
//! assert_eq!(context.invoke("echo", json!({"n": "42"})).await.value, json!({"n": 42}));
//! assert!(context.invoke("echo", json!({"n": "many"})).await.is_error());
//! # Ok(())
//! # }
//! ```

mod coerce;
mod dispatcher;
mod edits;
#[cfg(feature = "guard")]
pub mod guard;
mod hooks;
mod validate;

pub use dispatcher::Dispatcher;
pub use hooks::{Call, Hook, Next};

//! Dispatch: the one way into a tool.
//!
//! A call gets an id, and then passes these steps in order:
//!
//! 1. The tool is looked up in the caller's scope. For an unknown name the host's resolvers are asked first.
//! 2. The arguments are coerced and validated.
//! 3. The tool's availability is checked, and the resolvers wait for any other tools that the call needs.
//! 4. [`Hook::before`] and edit approval may refuse the call.
//! 5. [`Hook::around`] wraps the rest. Arguments that it changes are validated again, and an edit is approved again.
//! 6. The command guard is asked, if the tool declares a command.
//! 7. The handler runs.
//! 8. Secrets are masked, [`Hook::after`] and [`Hook::transform`] see the result, and it is cut to its budget.
//!
//! Invariants:
//! - Every call gets exactly one result, whatever fails, panics or is cancelled on the way.
//! - Every [`Observer`] hears of the start and the end of every call, wherever it stops.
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

mod checks;
mod closing;
mod coerce;
mod dispatcher;
mod edits;
#[cfg(feature = "guard")]
pub mod guard;
mod hooks;
mod interruption;
mod observer;
mod trail;
mod validate;

pub use dispatcher::Dispatcher;
pub use hooks::{Call, Hook, Next};
pub use observer::{CallRecord, Observer, Outcome, StartedCall};

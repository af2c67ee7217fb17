//! Sub-agents: an agent loop, model clients and the conversation store.
//!
//! Linking this crate registers `todo` and `delegate_task`. The second is hidden until the host has a model
//! (in its [`Settings`], or as the service `Arc<dyn Model>`) or an [`AgentRunner`] of its own.
//!
//! Invariants:
//! - A history only grows, every tool call gets one result, and news enters only as a new turn.
//! - A child's tools are among its parent's. It is held to that by its scope, not by its prompt.
//! - A child never outlives its parent, and never reaches the parent's approver.
//! - Nothing is opened, built or contacted before it is first used.
//!
//! ```
//! use std::sync::Arc;
//!
//! use toolyard_delegate::{AgentRunner, Assignment, Outcome};
//! use toolyard_registry::{CallContext, Host, async_trait};
//!
//! /// A host's own agent, which only says what it could have used.
//! struct Counter;
//!
//! #[async_trait]
//! impl AgentRunner for Counter {
//!     async fn run(&self, assignment: &Assignment, context: &CallContext) -> Outcome {
//!         Outcome::completed(format!("{}: {} tools", assignment.goal, context.tools().await.len()))
//!     }
//! }
//!
//! let host = Host::new("state", Default::default());
//! host.provide::<Arc<dyn AgentRunner>>(Arc::new(Counter));
//! assert!(host.discover().is_empty());
//! assert!(host.registry().get("delegate_task").is_some());
//! ```

mod agent;
pub mod conversations;
mod delegation;
mod jobs;
pub mod model;
mod runner;
mod settings;
mod text;
mod todo;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agent::AgentLoop;
pub use runner::{AgentRunner, Assignment, ExitReason, Outcome, TracedCall};
pub use settings::{ConversationSettings, Settings};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

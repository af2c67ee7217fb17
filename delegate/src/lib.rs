//! Sub-agents: an agent loop, model clients and the conversation store.
//!
//! [`tools`] makes `todo` and `delegate_task`. The second is hidden until there is a model, in the [`Settings`] or of
//! the host's own, or an [`AgentRunner`]. `Host::discover` loads the same tools from the host's services.
//!
//! Invariants:
//! - A conversation keeps its system prompt and its tools. Its history only grows, until a server cannot take it all.
//! - Every tool call gets one result, and news enters only as a new turn.
//! - A child's tools are among its parent's. It is held to that by its scope, not by its prompt.
//! - A child never outlives its parent, and never reaches the parent's approver.
//! - Nothing is opened, built or contacted before it is first used.
//!
//! ```
//! use std::sync::Arc;
//!
//! use toolyard_delegate::{AgentRunner, Assignment, Dependencies, Outcome};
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
//! let dependencies = Dependencies::new(Default::default(), Default::default()).with_runner(Arc::new(Counter));
//! let tools = toolyard_delegate::tools(&host, dependencies)?;
//! assert!(tools.iter().any(|tool| tool.name() == "delegate_task"));
//! # Ok::<(), toolyard_registry::BoxError>(())
//! ```

mod agent;
pub mod conversations;
mod delegation;
mod events;
mod family;
pub mod model;
mod private;
mod runner;
mod settings;
mod text;
mod todo;
mod wiring;

pub use agent::AgentLoop;
#[doc(hidden)]
pub use agent::Transcript;
#[doc(hidden)]
pub use events::{AgentEvent, Briefing, Supervisor};
pub use runner::{AgentRunner, Assignment, ExitReason, Outcome, TracedCall};
pub use settings::{ConversationSettings, Settings};
pub use wiring::{Dependencies, tools};

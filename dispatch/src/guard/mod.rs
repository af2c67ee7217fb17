//! Decides which commands may run.
//!
//! The guard is a seat belt: it catches a command that says what it does. Only a sandbox stops one that hides it.
//!
//! `classify` finds the risks in a command's text. `losses` looks at the paths on which some of them depend, and drops
//! those that would cost nothing. `decide` settles what is left: by an earlier answer, by asking, or by leaving a
//! question for `toolyard approve`.
//!
//! Invariants:
//! - Classifying a command runs nothing, touches no file, and takes bounded time, memory and stack.
//! - Looking at paths changes nothing. What cannot be found out for sure needs approval.
//! - A deny rule holds in every mode and every sandbox. No answer or allow rule lifts an outright refusal.
//! - Without an answer, a command that needs approval does not run.
//!
//! ```
//! use std::sync::Arc;
//! use toolyard_dispatch::guard::{Guard, Settings};
//! use toolyard_registry::{CommandGuard, Host};
//!
//! let settings = Settings::default().denying("npm publish");
//! let guard = Guard::new(&settings, &["git_loss".into()])?;
//! Host::new("state", Default::default()).provide::<Arc<dyn CommandGuard>>(Arc::new(guard));
//! # Ok::<(), toolyard_registry::BoxError>(())
//! ```

mod class;
mod classify;
mod concern;
mod decide;
mod grants;
mod losses;
mod policy;
mod questions;
mod risks;
mod rules;
mod settings;
mod store;
mod syntax;

pub use policy::Guard;
#[doc(hidden)]
pub use questions::{Question, Questions};
pub use settings::{ApprovalMode, CronMode, Settings};

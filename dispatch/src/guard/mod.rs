//! Decides which commands may run.
//!
//! The guard is a seat belt: it catches a command that says what it does. Only a sandbox stops one that hides it.
//!
//! Invariants:
//! - Classifying a command runs nothing, touches no file, and takes bounded time, memory and stack.
//! - A deny rule holds in every mode and every sandbox. No answer or allow rule lifts an outright refusal.
//! - Without an answer, a command that needs approval does not run.
//!
//! ```
//! use std::sync::Arc;
//! use toolyard_dispatch::guard::{Guard, Settings};
//! use toolyard_registry::{CommandGuard, Host};
//!
//! let mut settings = Settings::default();
//! settings.deny.push("npm publish".into());
//! let guard = Guard::new(&settings, &["git_loss".into()])?;
//! Host::new("state", Default::default()).provide::<Arc<dyn CommandGuard>>(Arc::new(guard));
//! # Ok::<(), toolyard_registry::BoxError>(())
//! ```

mod class;
mod classify;
mod policy;
mod rules;
mod store;
mod syntax;

use std::num::NonZeroU64;

pub use policy::Guard;
use serde::Deserialize;

/// What happens to a command that needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// A person is asked.
    #[default]
    Ask,
    /// It is refused.
    Deny,
    /// It runs.
    Off,
}

/// What happens instead of asking in a scheduled run, which `TOOLYARD_CRON_SESSION=1` marks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CronMode {
    /// The command is refused.
    #[default]
    Deny,
    /// It runs.
    Approve,
}

/// The `[approvals]` settings.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// What happens to a command that needs approval.
    pub mode: ApprovalMode,
    /// The seconds to wait for an answer.
    pub timeout: NonZeroU64,
    /// What happens instead of asking in a scheduled run.
    pub cron_mode: CronMode,
    /// Globs of commands that never run.
    pub deny: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let timeout = const { NonZeroU64::new(60).unwrap() };
        Self { mode: ApprovalMode::Ask, timeout, cron_mode: CronMode::Deny, deny: Vec::new() }
    }
}

//! The `[approvals]` settings.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;

/// What happens to a command that needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// A person is asked.
    #[default]
    Ask,
    /// The command is refused.
    Deny,
    /// The command runs.
    Off,
}

/// What happens instead of asking in a scheduled run, which `TOOLYARD_CRON_SESSION=1` marks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CronMode {
    /// The command is refused.
    #[default]
    Deny,
    /// The command runs.
    Approve,
}

/// The `[approvals]` settings.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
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

impl Settings {
    /// Sets what happens to a command that needs approval.
    #[must_use]
    pub fn with_mode(self, mode: ApprovalMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets the seconds to wait for an answer.
    #[must_use]
    pub fn with_timeout(self, timeout: NonZeroU64) -> Self {
        Self { timeout, ..self }
    }

    /// Sets what happens instead of asking in a scheduled run.
    #[must_use]
    pub fn with_cron_mode(self, cron_mode: CronMode) -> Self {
        Self { cron_mode, ..self }
    }

    /// Adds a glob of commands that never run.
    #[must_use]
    pub fn denying(mut self, rule: impl Into<String>) -> Self {
        self.deny.push(rule.into());
        self
    }
}

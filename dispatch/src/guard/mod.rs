//! Decides which commands may run.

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

/// The `[approvals]` settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// What happens to a command that needs approval.
    pub mode: ApprovalMode,
}

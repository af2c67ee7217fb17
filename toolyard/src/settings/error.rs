//! The error for a wrong setting.

use std::fmt;

/// A setting that is wrong or cannot be read. The message names it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(super) String);

impl SettingsError {
    /// Makes an error about a place: a file, a variable, a flag or a key.
    pub(super) fn at(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

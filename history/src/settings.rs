//! The `[history]` settings.

use schemars::JsonSchema;
use serde::Deserialize;

const MIB: u64 = 1 << 20;

/// The `[history]` settings: the record of calls, and undo.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Whether the calls on a project are recorded.
    pub record: bool,
    /// Whether a project's files are saved, so that calls can be undone.
    pub undo: bool,
    /// The most bytes that undo's store takes on disk, for all projects together.
    pub max_bytes: u64,
    /// The size of the largest file that is saved. No file over an eighth of `max_bytes` is.
    pub max_file_bytes: u64,
    /// The size of the largest ignored file, such as `.env`, that is saved.
    pub max_ignored_file_bytes: u64,
    /// After how many days a change can no longer be undone, and its contents are deleted.
    pub max_age_days: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            record: true,
            undo: true,
            max_bytes: 1_024 * MIB,
            max_file_bytes: 16 * MIB,
            max_ignored_file_bytes: MIB,
            max_age_days: 30.0,
        }
    }
}

impl Settings {
    /// Refuses values of the right type that make no sense.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        if self.max_bytes < MIB {
            return Err(format!("`history.max_bytes` is {}; use {MIB} or more", self.max_bytes));
        }
        if self.max_file_bytes > 512 * MIB {
            return Err(format!("`history.max_file_bytes` is {}; use at most {}", self.max_file_bytes, 512 * MIB));
        }
        if !(self.max_age_days > 0.0 && self.max_age_days <= 36_500.0) {
            return Err(format!("`history.max_age_days` is {}; use more than 0, up to 36500", self.max_age_days));
        }
        Ok(())
    }

    /// The size of the largest file that is saved. A file passes through the store's log, which has to fit the cap too.
    pub(crate) fn largest_file(&self) -> u64 {
        self.max_file_bytes.min(self.max_bytes / 8)
    }

    /// The size of the largest list of the paths that running calls have touched, which counts against the cap.
    pub(crate) fn largest_trace(&self) -> u64 {
        (self.max_bytes / 128).min(8 * MIB)
    }

    pub(crate) fn largest_ignored_file(&self) -> u64 {
        self.max_ignored_file_bytes.min(self.largest_file())
    }
}

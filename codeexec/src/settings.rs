//! The `[code_execution]` section of the settings.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT: NonZeroU32 = NonZeroU32::new(300).unwrap();

/// The `[code_execution]` section of `config.toml`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Where a script runs, and with which Python.
    pub mode: Mode,
    /// Seconds that a script may take, its tool calls included.
    pub timeout: NonZeroU32,
    /// The most tool calls that one script may make.
    pub max_tool_calls: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mode: Mode::default(), timeout: DEFAULT_TIMEOUT, max_tool_calls: 50 }
    }
}

/// Where a script runs, and with which Python.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// In the shell's directory, with the Python of the active virtual environment.
    #[default]
    Project,
    /// In an empty folder, untouched by anything that the agent did in its shell.
    Strict,
}

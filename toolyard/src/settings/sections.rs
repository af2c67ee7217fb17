//! The settings, and the values that each may have.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_dispatch::guard;
use toolyard_registry::ResultFormat;
use toolyard_toolsets::{SearchSettings, Toolset, Toolsets};

use super::error::SettingsError;

const YEAR_IN_SECONDS: f64 = 365.0 * 86_400.0;

/// Everything that `config.toml` can say.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The toolsets to enable; all of them if unset.
    pub toolsets: Option<Vec<String>>,
    /// The toolsets to take away from those.
    pub disabled_toolsets: Vec<String>,
    /// `[custom_toolsets.NAME]`: toolsets of one's own.
    pub custom_toolsets: BTreeMap<String, Toolset>,
    /// `[tools]`: how tools are shown.
    pub tools: ToolsSettings,
    /// The form in which a model is shown results: `json` or `text`.
    pub results: ResultFormat,
    /// The folder in which shells start, on every backend.
    pub project: Option<PathBuf>,
    /// `[terminal]`: where commands run.
    pub terminal: toolyard_environments::Settings,
    /// `[tool_output]`: how much of an output a result holds.
    pub tool_output: OutputSettings,
    /// The most characters of one `read_file` page; 100,000 if unset.
    pub file_read_max_chars: Option<usize>,
    /// `[approvals]`: which commands may run.
    pub approvals: guard::Settings,
    /// Commands, as globs, and classes of them, by key, that need no approval.
    pub command_allowlist: Vec<String>,
    /// `[history]`: the record of calls, and undo.
    #[cfg(feature = "history")]
    pub history: toolyard_history::Settings,
    /// `[code_execution]`: scripts that call tools.
    #[cfg(feature = "codeexec")]
    pub code_execution: toolyard_codeexec::Settings,
    /// `[web]`: searching and fetching.
    #[cfg(feature = "web")]
    pub web: toolyard_web::Settings,
    /// `[delegation]`: the model and sub-agents.
    #[cfg(feature = "delegate")]
    pub delegation: toolyard_delegate::Settings,
    /// `[conversations]`: the record of what agents said.
    #[cfg(feature = "delegate")]
    pub conversations: toolyard_delegate::ConversationSettings,
    /// `[mcp]`: the MCP client and server.
    #[cfg(feature = "mcp")]
    pub mcp: toolyard_mcp::Settings,
    /// `[mcp_servers.NAME]`: outside MCP servers.
    #[cfg(feature = "mcp")]
    pub mcp_servers: BTreeMap<String, toolyard_mcp::ServerSettings>,
}

/// The `[tools]` settings.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsSettings {
    /// `[tools.tool_search]`: when rarely used tools fold away.
    pub tool_search: SearchSettings,
}

/// The `[tool_output]` settings.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OutputSettings {
    /// Where a command's output is cut. Despite its name, which is that of Hermes, it counts characters.
    pub max_bytes: usize,
    /// The most lines of one `read_file` page.
    pub max_lines: usize,
    /// Where `read_file` clips a line, in characters.
    pub max_line_length: usize,
}

impl Default for OutputSettings {
    fn default() -> Self {
        Self { max_bytes: 50_000, max_lines: 2_000, max_line_length: 2_000 }
    }
}

impl OutputSettings {
    /// Sets where a command's output is cut, in characters.
    #[must_use]
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Sets the most lines of one `read_file` page.
    #[must_use]
    pub fn with_max_lines(self, max_lines: usize) -> Self {
        Self { max_lines, ..self }
    }

    /// Sets where `read_file` clips a line, in characters.
    #[must_use]
    pub fn with_max_line_length(self, max_line_length: usize) -> Self {
        Self { max_line_length, ..self }
    }
}

impl Settings {
    /// Enables only these toolsets.
    #[must_use]
    pub fn with_toolsets(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { toolsets: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Takes these toolsets away from the enabled ones.
    #[must_use]
    pub fn without_toolsets(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.disabled_toolsets.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets the form in which a model is shown results.
    #[must_use]
    pub fn with_results(self, results: ResultFormat) -> Self {
        Self { results, ..self }
    }

    /// Sets the folder in which shells start, on every backend.
    #[must_use]
    pub fn with_project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into()), ..self }
    }

    /// Sets the section `[terminal]`.
    #[must_use]
    pub fn with_terminal(self, terminal: toolyard_environments::Settings) -> Self {
        Self { terminal, ..self }
    }

    /// Sets the section `[approvals]`.
    #[must_use]
    pub fn with_approvals(self, approvals: guard::Settings) -> Self {
        Self { approvals, ..self }
    }

    /// Sets the section `[tool_output]`.
    #[must_use]
    pub fn with_tool_output(self, tool_output: OutputSettings) -> Self {
        Self { tool_output, ..self }
    }

    /// Sets the section `[tools.tool_search]`.
    #[must_use]
    pub fn with_tool_search(self, tool_search: SearchSettings) -> Self {
        Self { tools: ToolsSettings { tool_search }, ..self }
    }

    /// Refuses values of the right type that make no sense.
    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        self.check_tool_search()?;
        self.check_output_limits()?;
        self.check_terminal()?;
        for name in ["all", "*"] {
            if self.custom_toolsets.contains_key(name) {
                let key = format!("custom_toolsets.{name}");
                return Err(SettingsError::at(key, "that name means every tool; use another"));
            }
        }
        #[cfg(feature = "history")]
        self.history.check().map_err(SettingsError)?;
        #[cfg(feature = "delegate")]
        self.delegation.check().map_err(SettingsError)?;
        Ok(())
    }

    fn check_tool_search(&self) -> Result<(), SettingsError> {
        let search = &self.tools.tool_search;
        within("tools.tool_search.threshold_pct", search.threshold_pct, 0.0..=100.0)?;
        within("tools.tool_search.search_default_limit", search.search_default_limit, 1..=1_000)?;
        within("tools.tool_search.max_search_limit", search.max_search_limit, 1..=1_000)
    }

    fn check_output_limits(&self) -> Result<(), SettingsError> {
        let output = &self.tool_output;
        within("tool_output.max_bytes", output.max_bytes, 100..=10_000_000)?;
        within("tool_output.max_lines", output.max_lines, 1..=10_000_000)?;
        within("tool_output.max_line_length", output.max_line_length, 1..=10_000_000)?;
        within("file_read_max_chars", self.files().max_chars, 100..=10_000_000)
    }

    fn check_terminal(&self) -> Result<(), SettingsError> {
        let terminal = &self.terminal;
        within("terminal.timeout", terminal.timeout as f64, 1.0..=YEAR_IN_SECONDS)?;
        within("terminal.max_foreground_timeout", terminal.max_foreground_timeout as f64, 1.0..=YEAR_IN_SECONDS)?;
        if let Some(seconds) = terminal.yield_after {
            within("terminal.yield_after", seconds, 0.0..=YEAR_IN_SECONDS)?;
        }
        within("terminal.daemon_term_grace_seconds", terminal.daemon_term_grace_seconds, 0.0..=60.0)
    }

    /// The settings of the file tools, which Hermes spreads over `[tool_output]` and the top of the file.
    pub(crate) fn files(&self) -> toolyard_fileops::Settings {
        let mut files = toolyard_fileops::Settings::default();
        files.max_lines = self.tool_output.max_lines;
        files.max_line_length = self.tool_output.max_line_length;
        files.max_chars = self.file_read_max_chars.unwrap_or(files.max_chars);
        files
    }

    /// Adds the toolsets that these settings define.
    pub(crate) fn declare_toolsets(&self, toolsets: &mut Toolsets) {
        // A server's tools are registered only once it has connected, but its toolset can be named before that.
        #[cfg(feature = "mcp")]
        for server in self.mcp_servers.keys() {
            toolsets.define(&format!("mcp-{server}"), Toolset::default());
        }
        for (name, toolset) in &self.custom_toolsets {
            toolsets.define(name, toolset.clone());
        }
    }
}

/// Refuses a number that is outside its range.
fn within<T: PartialOrd + std::fmt::Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(SettingsError(format!("`{key}` is {value}; use {} to {}", range.start(), range.end())))
}

//! Settings, and the places they come from.

mod explain;
mod layers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toolyard_dispatch::guard;
use toolyard_toolsets::{SearchSettings, Toolset, Toolsets};

pub(crate) use self::layers::Layers;

/// The newest format of `config.toml`.
const VERSION: u32 = 1;

/// Everything that `config.toml` can say.
#[derive(Debug, Clone, Default, Deserialize)]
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
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsSettings {
    /// `[tools.tool_search]`: when rarely used tools fold away.
    pub tool_search: SearchSettings,
}

/// The `[tool_output]` settings.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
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

/// A setting that is wrong or cannot be read. The message names it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

impl SettingsError {
    fn at(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

impl Settings {
    /// Reads `config.toml` in `home`, or the file that `TOOLYARD_CONFIG` names, and lays the variables over it.
    pub fn load(home: &Path, variables: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        Layers::read(None, home, variables)?.settings()
    }

    /// Reads the text of a `config.toml`.
    pub fn from_toml(text: &str) -> Result<Self, SettingsError> {
        Layers::parse("config.toml", text)?.settings()
    }

    /// Refuses values of the right type that make no sense.
    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        const YEAR: f64 = 365.0 * 86_400.0;
        let (search, terminal) = (&self.tools.tool_search, &self.terminal);
        let ranges = [
            ("tools.tool_search.threshold_pct", search.threshold_pct, 0.0..=100.0),
            ("tools.tool_search.search_default_limit", search.search_default_limit as f64, 1.0..=1_000.0),
            ("tools.tool_search.max_search_limit", search.max_search_limit as f64, 1.0..=1_000.0),
            ("tool_output.max_bytes", self.tool_output.max_bytes as f64, 100.0..=1e7),
            ("tool_output.max_lines", self.tool_output.max_lines as f64, 1.0..=1e7),
            ("tool_output.max_line_length", self.tool_output.max_line_length as f64, 1.0..=1e7),
            ("file_read_max_chars", self.files().max_chars as f64, 100.0..=1e7),
            ("terminal.timeout", terminal.timeout as f64, 1.0..=YEAR),
            ("terminal.max_foreground_timeout", terminal.max_foreground_timeout as f64, 1.0..=YEAR),
            ("terminal.daemon_term_grace_seconds", terminal.daemon_term_grace_seconds, 0.0..=60.0),
        ];
        if let Some((key, value, range)) = ranges.iter().find(|(_, value, range)| !range.contains(value)) {
            return Err(SettingsError(format!("`{key}` is {value}; use {} to {}", range.start(), range.end())));
        }
        if let Some(name) = ["all", "*"].iter().find(|name| self.custom_toolsets.contains_key(**name)) {
            return Err(SettingsError::at(
                format!("custom_toolsets.{name}"),
                "that name means every tool; use another",
            ));
        }
        #[cfg(feature = "delegate")]
        self.delegation.check().map_err(SettingsError)?;
        Ok(())
    }

    pub(crate) fn files(&self) -> toolyard_fileops::Settings {
        let mut files = toolyard_fileops::Settings::default();
        files.max_lines = self.tool_output.max_lines;
        files.max_line_length = self.tool_output.max_line_length;
        files.max_chars = self.file_read_max_chars.unwrap_or(files.max_chars);
        files
    }

    pub(crate) fn declare_toolsets(&self, toolsets: &mut Toolsets) {
        // A server's tools are registered only once it has connected.
        #[cfg(feature = "mcp")]
        for server in self.mcp_servers.keys() {
            toolsets.define(&format!("mcp-{server}"), Toolset::default());
        }
        for (name, toolset) in &self.custom_toolsets {
            toolsets.define(name, toolset.clone());
        }
    }
}

/// The process's variables, less any that are not UTF-8.
pub(crate) fn process_variables() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub(crate) fn default_home(variables: &BTreeMap<String, String>) -> Result<PathBuf, SettingsError> {
    let chosen = variable(variables, "TOOLYARD_HOME").unwrap_or("~/.toolyard");
    expand_home(Path::new(chosen), variables)
}

/// An MCP client starts a server with no shell in between, so `~` arrives as it was typed.
pub(crate) fn expand_home(path: &Path, variables: &BTreeMap<String, String>) -> Result<PathBuf, SettingsError> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.into()) };
    let home = variable(variables, "HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let unknown = || SettingsError::at(path.display(), "the home folder is unknown; set HOME or TOOLYARD_HOME");
    Ok(home.ok_or_else(unknown)?.join(rest))
}

pub(crate) fn variable<'a>(variables: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

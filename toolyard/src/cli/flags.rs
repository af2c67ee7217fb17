//! The flags that every command takes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toolyard_registry::BoxError;

use super::allowances::Allowances;
use crate::Settings;
use crate::settings::{Layers, default_home, expand_home, process_variables, variable};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Flags {
    /// Where commands run: local, confined, docker, ssh, apptainer, kubernetes, modal or daytona [env: TERMINAL_ENV]
    #[arg(long, global = true, value_name = "NAME")]
    backend: Option<String>,
    /// Work on this folder: shells start in it, or in a copy of it, on every backend [env: TOOLYARD_PROJECT]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<String>,
    #[command(flatten)]
    allowances: Allowances,
    /// Enable only these toolsets, separated by commas [env: TOOLYARD_TOOLSETS]
    #[arg(long, global = true, value_name = "NAMES")]
    toolsets: Vec<String>,
    /// Disable these toolsets, separated by commas [env: TOOLYARD_DISABLE_TOOLSETS]
    #[arg(long, global = true, value_name = "NAMES")]
    disable_toolsets: Vec<String>,
    /// What happens to a dangerous command [env: TOOLYARD_APPROVALS]
    #[arg(long, global = true, value_name = "MODE", value_parser = ["ask", "deny", "off"])]
    approvals: Option<String>,
    /// How `call`, `run` and `mcp serve` write results: as JSON or as plain text [env: TOOLYARD_RESULTS]
    #[arg(long, global = true, value_name = "FORM", value_parser = ["json", "text"])]
    results: Option<String>,
    /// Read this file in place of config.toml in TOOLYARD_HOME [env: TOOLYARD_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Add the outside servers of this `mcpServers` JSON file [env: TOOLYARD_MCP_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    mcp_config: Option<PathBuf>,
    /// The model for `run`, sub-agents and MCP sampling [env: TOOLYARD_MODEL]
    #[arg(long, global = true, value_name = "NAME")]
    model: Option<String>,
    /// The model server, such as `http://localhost:8080/v1` [env: TOOLYARD_BASE_URL]
    #[arg(long, global = true, value_name = "URL")]
    base_url: Option<String>,
    /// The model's provider: openai, anthropic, openrouter or custom [env: TOOLYARD_PROVIDER]
    #[arg(long, global = true, value_name = "NAME")]
    provider: Option<String>,
}

/// What a runtime is built from.
pub(super) struct Loaded {
    pub(super) home: PathBuf,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) settings: Settings,
    pub(super) provenance: Provenance,
}

/// What `doctor` says about the settings.
pub(super) struct Provenance {
    /// Where they were read from.
    pub(super) origin: String,
    /// Remarks on settings that were accepted and do nothing.
    pub(super) notes: Vec<String>,
}

impl Flags {
    /// Reads the settings, with the flags over the variables and the variables over the file.
    pub(super) fn load(&self) -> Result<Loaded, BoxError> {
        let variables = process_variables();
        let home = default_home(&variables)?;
        let mut layers = Layers::read(self.config.as_deref(), &home, &variables)?;
        let list = |names: &[String]| (!names.is_empty()).then(|| names.join(","));
        for (flag, key, text) in [
            ("--backend", "terminal.backend", &self.backend),
            ("--project", "project", &self.project),
            ("--toolsets", "toolsets", &list(&self.toolsets)),
            ("--disable-toolsets", "disabled_toolsets", &list(&self.disable_toolsets)),
            ("--approvals", "approvals.mode", &self.approvals),
            ("--results", "results", &self.results),
            ("--model", "delegation.model", &self.model),
            ("--base-url", "delegation.base_url", &self.base_url),
            ("--provider", "delegation.provider", &self.provider),
        ] {
            if let Some(text) = text {
                layers.set(flag, key, text);
            }
        }
        let mut settings = layers.settings()?;
        self.allowances.add_to(&mut settings.terminal)?;
        // A confined command that could change these files could lift its own rules at the next start.
        for file in [&self.config, &self.mcp_config].into_iter().flatten() {
            settings.terminal.confined_read_only.push(std::path::absolute(expand_home(file, &variables)?)?);
        }
        let named_by_variable = variable(&variables, "TOOLYARD_MCP_CONFIG").map(Path::new);
        if let Some(file) = self.mcp_config.as_deref().or(named_by_variable) {
            settings.mcp_servers.extend(toolyard_mcp::read_mcp_config(&expand_home(file, &variables)?)?);
        }
        let origin = match &layers.file {
            Some(file) => format!("read from {}", file.display()),
            None if home.join("config.yaml").exists() => {
                "the defaults; config.yaml is not read, only config.toml".into()
            }
            None => format!("the defaults; there is no {}", home.join("config.toml").display()),
        };
        Ok(Loaded { home, variables, settings, provenance: Provenance { origin, notes: layers.notes } })
    }
}

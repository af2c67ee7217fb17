//! The environment variables that settings come from, and the folders that they name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::error::SettingsError;

/// The process's variables, less any that are not UTF-8.
pub(crate) fn process_variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            variables.insert(name, value);
        }
    }
    variables
}

/// One variable, unless it is unset or empty.
pub(crate) fn variable<'a>(variables: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

/// The folder for stored state: `TOOLYARD_HOME`, or else `~/.toolyard`.
pub(crate) fn default_home(variables: &BTreeMap<String, String>) -> Result<PathBuf, SettingsError> {
    let chosen = variable(variables, "TOOLYARD_HOME").unwrap_or("~/.toolyard");
    expand_home(Path::new(chosen), variables)
}

/// Expands a leading `~`. An MCP client starts a server with no shell in between, so a path arrives as it was typed.
pub(crate) fn expand_home(path: &Path, variables: &BTreeMap<String, String>) -> Result<PathBuf, SettingsError> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.into()) };
    match variable(variables, "HOME").map(PathBuf::from).or_else(std::env::home_dir) {
        Some(home) => Ok(home.join(rest)),
        None => Err(SettingsError::at(path.display(), "the home folder is unknown; set HOME or TOOLYARD_HOME")),
    }
}

//! Every released setting keeps its name, its type and its default. `cargo xtask released` checks the rest.
#![cfg(test)]

use std::collections::BTreeMap;

use serde_json::Value;
use toolyard::Settings;

const DEFAULTS: &str = include_str!("../released/defaults.toml");
const CHANGED: &str = include_str!("../released/changed.toml");

/// The settings under these variables, with no file.
fn settings_with(variables: &[(&str, &str)]) -> Settings {
    let empty_home = tempfile::tempdir().unwrap();
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Settings::load(empty_home.path(), &variables.collect()).unwrap()
}

/// `Settings` cannot be compared, but its description can.
fn described(settings: &Settings) -> String {
    format!("{settings:#?}")
}

#[test]
fn every_released_key_is_accepted() {
    // An unknown key or a value of another type is an error.
    let settings = Settings::from_toml(CHANGED).unwrap();
    assert_eq!(settings.mcp_servers.len(), 2);
}

#[test]
fn every_released_default_is_unchanged() {
    let released = Settings::from_toml(DEFAULTS).unwrap();
    assert_eq!(described(&released), described(&Settings::default()));
}

#[test]
fn every_released_terminal_key_is_also_a_variable() {
    let file: Value = toml::from_str(CHANGED).unwrap();
    let mut variables = BTreeMap::new();
    for (key, value) in file["terminal"].as_object().unwrap() {
        let name = if key == "backend" { "TERMINAL_ENV".into() } else { format!("TERMINAL_{}", key.to_uppercase()) };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        variables.insert(name, text);
    }
    let variables: Vec<_> = variables.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    assert_eq!(settings_with(&variables).terminal, Settings::from_toml(CHANGED).unwrap().terminal);
}

#[test]
fn every_other_released_variable_sets_its_key() {
    let variables = [
        ("TOOLYARD_TOOLSETS", "file,web", "toolsets = ['file', 'web']"),
        ("TOOLYARD_DISABLE_TOOLSETS", "web", "disabled_toolsets = ['web']"),
        ("TOOLYARD_APPROVALS", "deny", "approvals.mode = 'deny'"),
        ("TOOLYARD_YOLO_MODE", "1", "approvals.mode = 'off'"),
        ("TOOLYARD_MODEL", "small", "delegation.model = 'small'"),
        ("TOOLYARD_BASE_URL", "http://localhost:1/v1", "delegation.base_url = 'http://localhost:1/v1'"),
        ("TOOLYARD_PROVIDER", "custom", "delegation.provider = 'custom'"),
    ];
    for (name, text, line) in variables {
        let from_file = Settings::from_toml(line).unwrap();
        assert_eq!(described(&settings_with(&[(name, text)])), described(&from_file), "{name}");
    }
}

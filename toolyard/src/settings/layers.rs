//! Lays flags over variables over the file, remembering where each value came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::explain::{self, WITHOUT_EFFECT};
use super::{Settings, SettingsError, VERSION, expand_home, variable};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The variables that are not of the form `TERMINAL_<KEY>`, and their keys.
const VARIABLES: &[(&str, &str)] = &[
    ("TERMINAL_ENV", "terminal.backend"),
    ("TOOLYARD_TOOLSETS", "toolsets"),
    ("TOOLYARD_DISABLE_TOOLSETS", "disabled_toolsets"),
    ("TOOLYARD_APPROVALS", "approvals.mode"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_MODEL", "delegation.model"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_BASE_URL", "delegation.base_url"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_PROVIDER", "delegation.provider"),
];

/// Settings on their way in.
pub(crate) struct Layers {
    tree: Value,
    /// By dotted key: the variable or flag, and its text.
    overrides: BTreeMap<String, (String, String)>,
    /// The file that was read, if there is one.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only doctor reads it"))]
    pub(crate) file: Option<PathBuf>,
    /// Remarks on settings that were accepted and do nothing.
    pub(crate) notes: Vec<String>,
}

impl Layers {
    /// Reads the chosen file, or else the usual one if it exists, and then the variables.
    pub(crate) fn read(
        chosen: Option<&Path>,
        home: &Path,
        variables: &BTreeMap<String, String>,
    ) -> Result<Self, SettingsError> {
        let chosen = chosen.or(variable(variables, "TOOLYARD_CONFIG").map(Path::new));
        let path = chosen.map_or_else(|| Ok(home.join("config.toml")), |path| expand_home(path, variables))?;
        let absent = |cause: &io::Error| matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
        let mut layers = match read_text(&path) {
            Ok(text) => Self { file: Some(path.clone()), ..Self::parse(&path.display().to_string(), &text)? },
            Err(cause) if chosen.is_none() && absent(&cause) => Self::parse("", "")?,
            Err(cause) => return Err(SettingsError::at(path.display(), format!("cannot be read: {cause}"))),
        };
        layers.add_variables(variables);
        Ok(layers)
    }

    pub(super) fn parse(source: &str, text: &str) -> Result<Self, SettingsError> {
        let text = text.trim_start_matches('\u{feff}');
        let mut tree: Value =
            toml::from_str(text).map_err(|cause| SettingsError::at(source, explain::syntax(text, &cause)))?;
        if let Some(version) = take(&mut tree, "version").filter(|version| *version != VERSION) {
            let problem = format!("`version` is {version}, and this toolyard reads version {VERSION}");
            return Err(SettingsError::at(source, problem));
        }
        let idle = WITHOUT_EFFECT.iter().filter(|(key, _)| take(&mut tree, key).is_some());
        let notes = idle.map(|(key, why)| format!("`{key}` has no effect: {why}")).collect();
        explain::refuse_lists_as_sections(&tree).map_err(|problem| SettingsError::at(source, problem))?;
        explain::deserialize(&tree).map_err(|problem| SettingsError::at(source, problem))?;
        Ok(Self { tree, overrides: BTreeMap::new(), file: None, notes })
    }

    /// Sets a key from the text of a variable or flag, in place of any earlier value.
    pub(crate) fn set(&mut self, source: &str, key: &str, text: &str) {
        self.overrides.insert(key.into(), (source.into(), text.into()));
    }

    pub(crate) fn settings(&self) -> Result<Settings, SettingsError> {
        let mut tree = self.tree.clone();
        for (key, (source, text)) in &self.overrides {
            let value = typed(key, text).map_err(|problem| SettingsError::at(source, problem))?;
            *key.split('.').fold(&mut tree, |node, step| &mut node[step]) = value;
        }
        let settings = explain::deserialize(&tree).map_err(SettingsError)?;
        settings.check().map(|()| settings)
    }

    fn add_variables(&mut self, variables: &BTreeMap<String, String>) {
        for (name, text) in variables.iter().filter(|(_, text)| !text.is_empty()) {
            if let Some(key) = name.strip_prefix("TERMINAL_").filter(|key| *key != "ENV") {
                self.add_terminal_variable(name, &key.to_lowercase(), text);
            }
        }
        if variable(variables, "TOOLYARD_YOLO_MODE").and_then(boolean) == Some(true) {
            self.set("TOOLYARD_YOLO_MODE", "approvals.mode", "off");
        }
        for (name, key) in VARIABLES {
            if let Some(text) = variable(variables, name) {
                self.set(name, key, text);
            }
        }
    }

    /// Other programs use the prefix too, as in `TERMINAL_EMULATOR`, so an unknown name is no error.
    fn add_terminal_variable(&mut self, name: &str, key: &str, text: &str) {
        let dotted = format!("terminal.{key}");
        if let Some((_, why)) = WITHOUT_EFFECT.iter().find(|(idle, _)| *idle == dotted) {
            self.notes.push(format!("{name} has no effect: {why}"));
        } else if explain::is_key("terminal", key) {
            self.set(name, &dotted, text);
        } else {
            let near = explain::near_terminal_variable(key);
            if !near.is_empty() {
                tracing::warn!("{name} is not a setting and is ignored.{near}");
            }
        }
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over the limit of 1 MiB"));
    }
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| io::Error::other("it is not Unicode text; save it as UTF-8"))
}

fn take(tree: &mut Value, key: &str) -> Option<Value> {
    let (table, name) = match key.split_once('.') {
        Some((section, name)) => (tree.get_mut(section)?, name),
        None => (tree, key),
    };
    table.as_object_mut()?.shift_remove(name)
}

/// Text has no type, so this takes the first reading of it that the key accepts.
fn typed(key: &str, text: &str) -> Result<Value, String> {
    let trimmed = text.trim();
    let parsed = serde_json::from_str::<Value>(trimmed).ok();
    let words = || trimmed.split(',').map(str::trim).filter(|word| !word.is_empty()).collect::<Value>();
    let list = (!trimmed.starts_with(['[', '{'])).then(words);
    let attempt = |value: &Value| {
        let tree = key.rsplit('.').fold(value.clone(), |inner, step| json!({ step: inner }));
        explain::deserialize(&tree).map(|_| value.clone())
    };
    let readings = [Some(text.into()), parsed.clone(), boolean(trimmed).map(Value::Bool), list];
    let accepted = readings.iter().flatten().find_map(|value| attempt(value).ok());
    accepted.map_or_else(|| attempt(&parsed.unwrap_or_else(|| text.into())), Ok)
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

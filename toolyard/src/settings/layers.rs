//! Lays flags over variables over the file, remembering where each value came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolyard_protocol::parse_bool;
use toolyard_toolsets::suggestion;

use super::error::SettingsError;
use super::explain;
use super::sections::Settings;
use super::shape::{Shape, schema_of};
use super::variables::{expand_home, variable};

/// The newest format of `config.toml`.
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The variables that are not of the form `TERMINAL_<KEY>`, and their keys.
const VARIABLES: &[(&str, &str)] = &[
    ("TERMINAL_ENV", "terminal.backend"),
    ("TOOLYARD_PROJECT", "project"),
    ("TOOLYARD_TOOLSETS", "toolsets"),
    ("TOOLYARD_DISABLE_TOOLSETS", "disabled_toolsets"),
    ("TOOLYARD_RESULTS", "results"),
    ("TOOLYARD_APPROVALS", "approvals.mode"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_MODEL", "delegation.model"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_BASE_URL", "delegation.base_url"),
    #[cfg(feature = "delegate")]
    ("TOOLYARD_PROVIDER", "delegation.provider"),
];

/// Keys of Hermes that are accepted and ignored, and why.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    ("terminal.persistent_shell", "shell state always persists"),
    ("terminal.ssh_persistent", "shell state always persists"),
    ("terminal.local_persistent", "shell state always persists"),
    ("terminal.home_mode", "commands always get the HOME of the machine they run on"),
    ("terminal.disk_warning_gb", "toolyard does not watch disk use"),
];

impl Settings {
    /// Reads `config.toml` in `home`, or the file that `TOOLYARD_CONFIG` names, and lays the variables over it.
    pub fn load(home: &Path, variables: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        Layers::read(None, home, variables)?.settings()
    }

    /// Reads the text of a `config.toml`.
    pub fn from_toml(text: &str) -> Result<Self, SettingsError> {
        Layers::parse("config.toml", text)?.settings()
    }
}

/// The contents of the settings file, and the variables and flags that will be laid over them.
pub(crate) struct Layers {
    from_file: Value,
    /// The values that replace those of the file, by dotted key.
    overrides: BTreeMap<String, Override>,
    /// The file that was read, if there is one.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only doctor reads it"))]
    pub(crate) file: Option<PathBuf>,
    /// Remarks on settings that were accepted and do nothing.
    pub(crate) notes: Vec<String>,
}

struct Override {
    /// The name of the variable or flag.
    source: String,
    text: String,
}

impl Layers {
    /// Reads the chosen file, or else the usual one if it exists, and then the variables.
    pub(crate) fn read(
        chosen: Option<&Path>,
        home: &Path,
        variables: &BTreeMap<String, String>,
    ) -> Result<Self, SettingsError> {
        let chosen = chosen.or(variable(variables, "TOOLYARD_CONFIG").map(Path::new));
        let path = match chosen {
            Some(path) => expand_home(path, variables)?,
            None => home.join("config.toml"),
        };
        let mut layers = match read_text(&path) {
            Ok(text) => Self { file: Some(path.clone()), ..Self::parse(&path.display().to_string(), &text)? },
            Err(cause) if chosen.is_none() && is_absence(&cause) => Self::parse("", "")?,
            Err(cause) => return Err(SettingsError::at(path.display(), format!("cannot be read: {cause}"))),
        };
        layers.add_variables(variables);
        Ok(layers)
    }

    /// Reads and checks the text of a settings file. `source` names the file in errors.
    fn parse(source: &str, text: &str) -> Result<Self, SettingsError> {
        let wrong = |problem: String| SettingsError::at(source, problem);
        let text = text.trim_start_matches('\u{feff}');
        let mut tree: Value = toml::from_str(text).map_err(|cause| wrong(explain::syntax(text, &cause)))?;
        if let Some(version) = take(&mut tree, "version")
            && version != VERSION
        {
            return Err(wrong(format!("`version` is {version}, and this toolyard reads version {VERSION}")));
        }
        let mut notes = Vec::new();
        for (key, why) in WITHOUT_EFFECT {
            if take(&mut tree, key).is_some() {
                notes.push(format!("`{key}` has no effect: {why}"));
            }
        }
        explain::refuse_lists_as_sections(&tree).map_err(wrong)?;
        explain::deserialize(&tree).map_err(wrong)?;
        Ok(Self { from_file: tree, overrides: BTreeMap::new(), file: None, notes })
    }

    /// Sets a key from the text of a variable or flag, in place of any earlier value.
    pub(crate) fn set(&mut self, source: &str, key: &str, text: &str) {
        self.overrides.insert(key.into(), Override { source: source.into(), text: text.into() });
    }

    /// Lays the variables and flags over the file, and checks the outcome.
    pub(crate) fn settings(&self) -> Result<Settings, SettingsError> {
        let mut tree = self.from_file.clone();
        for (key, Override { source, text }) in &self.overrides {
            let path: Vec<&str> = key.split('.').collect();
            let place = path.iter().fold(&mut tree, |table, step| &mut table[step]);
            *place = typed(&path, text).map_err(|problem| SettingsError::at(source, problem))?;
        }
        let settings = explain::deserialize(&tree).map_err(SettingsError)?;
        settings.check()?;
        Ok(settings)
    }

    fn add_variables(&mut self, variables: &BTreeMap<String, String>) {
        for (name, text) in variables {
            if let Some(key) = name.strip_prefix("TERMINAL_")
                && key != "ENV"
                && !text.is_empty()
            {
                self.add_terminal_variable(name, &key.to_lowercase(), text);
            }
        }
        if variable(variables, "TOOLYARD_YOLO_MODE").and_then(parse_bool) == Some(true) {
            self.set("TOOLYARD_YOLO_MODE", "approvals.mode", "off");
        }
        for (name, key) in VARIABLES {
            if let Some(text) = variable(variables, name) {
                self.set(name, key, text);
            }
        }
    }

    /// Sets a key of `[terminal]` from its variable. An unknown name is no error, because other programs use the
    /// prefix too, as in `TERMINAL_EMULATOR`.
    fn add_terminal_variable(&mut self, name: &str, key: &str, text: &str) {
        let dotted = format!("terminal.{key}");
        if let Some((_, why)) = WITHOUT_EFFECT.iter().find(|(ignored, _)| *ignored == dotted) {
            self.notes.push(format!("{name} has no effect: {why}"));
            return;
        }
        let schema = schema_of::<toolyard_environments::Settings>();
        let keys = Shape::new(&schema).keys();
        if keys.contains(&key) {
            self.set(name, &dotted, text);
            return;
        }
        let capitalised: Vec<String> = keys.iter().map(|known| known.to_uppercase()).collect();
        let near = suggestion(key, capitalised.iter().map(String::as_str)).replace(" `", " `TERMINAL_");
        if !near.is_empty() {
            tracing::warn!("{name} is not a setting and is ignored.{near}");
        }
    }
}

fn is_absence(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Reads a file as UTF-8, or as UTF-16 if it starts with that byte order mark, as files from PowerShell do.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over the limit of 1 MiB"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(io::Error::other("it is not Unicode text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

/// Removes a value from the tree. Its key is `NAME` or `SECTION.NAME`.
fn take(tree: &mut Value, key: &str) -> Option<Value> {
    let (table, name) = match key.split_once('.') {
        Some((section, name)) => (tree.get_mut(section)?, name),
        None => (tree, key),
    };
    table.as_object_mut()?.shift_remove(name)
}

/// Gives the text of a variable or flag the type of its setting. It takes the first reading that the setting accepts:
/// the text itself, JSON, a word for yes or no, or a list separated by commas.
fn typed(path: &[&str], text: &str) -> Result<Value, String> {
    let trimmed = text.trim();
    let json = serde_json::from_str::<Value>(trimmed).ok();
    let mut readings = vec![Value::from(text)];
    readings.extend(json.clone());
    readings.extend(parse_bool(trimmed).map(Value::Bool));
    if !trimmed.starts_with(['[', '{']) {
        readings.push(trimmed.split(',').map(str::trim).filter(|word| !word.is_empty()).collect());
    }
    if let Some(accepted) = readings.into_iter().find(|reading| explain::accepts(path, reading.clone())) {
        return Ok(accepted);
    }
    // No reading fits, so the error is worded for the likeliest one.
    let likeliest = json.unwrap_or_else(|| text.into());
    explain::deserialize(&explain::tree_with(path, likeliest.clone()))?;
    Ok(likeliest)
}

//! Runtimes and programs that live in temporary folders.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolyard::{Runtime, RuntimeBuilder};

/// Variables of the developer's own that would change what a test sees, or let it reach a real service.
const FOREIGN_PREFIXES: [&str; 9] =
    ["TERMINAL_", "TOOLYARD_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "MODAL_", "DAYTONA_", "SEARXNG_", "BRAVE_"];

/// A temporary `TOOLYARD_HOME` and working directory, on the local backend.
#[derive(Debug)]
pub struct Scratch {
    root: PathBuf,
    variables: BTreeMap<String, String>,
    _folder: TempDir,
}

impl Scratch {
    /// Makes the folders, which are removed on drop.
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let mut variables = process_variables();
        variables.retain(|name, _| !FOREIGN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let scratch = Self { root, variables, _folder: folder };
        let home = scratch.home();
        let work = scratch.work();
        std::fs::create_dir(&home)?;
        std::fs::create_dir(&work)?;
        Ok(scratch.with_variable("TOOLYARD_HOME", home.display()).with_variable("TERMINAL_CWD", work.display()))
    }

    /// Sets a variable for runtimes and programs started from now on.
    #[must_use]
    pub fn with_variable(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.into(), value.to_string());
        self
    }

    /// Writes `config.toml`.
    pub fn with_config(self, text: &str) -> Result<Self> {
        std::fs::write(self.home().join("config.toml"), text)?;
        Ok(self)
    }

    /// The folder that serves as `TOOLYARD_HOME`.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The directory that commands start in.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    /// The variables of a runtime or a program that lives here.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// A builder for a runtime that lives here.
    pub fn builder(&self) -> RuntimeBuilder {
        Runtime::builder().variables(self.variables.clone())
    }

    /// A command that runs here, such as `scratch.command(binary!())`.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(&self.variables).current_dir(self.work());
        command
    }

    /// Builds a runtime that keeps these folders alive.
    pub async fn start(self) -> Result<TestRuntime> {
        Ok(TestRuntime { runtime: self.builder().build().await?, scratch: self })
    }
}

/// A runtime and the folders it lives in. End the test with `shutdown().await`.
#[derive(Debug)]
pub struct TestRuntime {
    runtime: Runtime,
    /// The folders that the runtime lives in.
    pub scratch: Scratch,
}

impl Deref for TestRuntime {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

/// Runs a command that has to succeed, and returns its trimmed output.
pub async fn shell(runtime: &Runtime, command: &str) -> Result<String> {
    let result = runtime.call("terminal", json!({ "command": command })).await.value;
    ensure!(result["exit_code"] == 0, "`{command:.80}` gave {:.300}", result.to_string());
    Ok(result.get("output").and_then(Value::as_str).unwrap_or_default().trim().to_owned())
}

/// The variables of the test process, less any that are not UTF-8.
pub fn process_variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            variables.insert(name, value);
        }
    }
    variables
}

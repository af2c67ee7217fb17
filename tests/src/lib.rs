//! What the end-to-end tests share.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolyard::{Runtime, RuntimeBuilder};

/// The path of the `toolyard` program, built from the same source as the test.
#[macro_export]
macro_rules! binary {
    () => {
        env!("CARGO_BIN_EXE_toolyard-under-test")
    };
}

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
        let (home, work) = (scratch.home(), scratch.work());
        [&home, &work].into_iter().try_for_each(std::fs::create_dir)?;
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

    /// `TOOLYARD_HOME`.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The directory that commands start in.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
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
    /// Its folders.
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

/// The variables of the test process.
pub fn process_variables() -> BTreeMap<String, String> {
    let text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(text).collect()
}

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Whether a test that lacks something must fail: `TOOLYARD_TEST_STRICT=1`.
pub fn strict() -> bool {
    std::env::var_os("TOOLYARD_TEST_STRICT").is_some_and(|value| value == "1")
}

/// Says that the calling test is skipped and why, or fails it if tests are [`strict`]. Return after calling it.
#[track_caller]
pub fn skip_or_fail(reason: &str) {
    use std::io::Write;

    assert!(!strict(), "TOOLYARD_TEST_STRICT=1, and this test cannot run: {reason}");
    // The test harness hides what `eprintln!` prints in a test that passes.
    writeln!(std::io::stderr(), "skipped {}: {reason}", std::thread::current().name().unwrap_or("a test")).ok();
}

/// The `bin` folder of the Python environment made from `tests/requirements/NAME.txt`, or else [`skip_or_fail`].
#[track_caller]
pub fn venv(name: &str) -> Option<PathBuf> {
    let folder = format!("target/venvs/{name}");
    let bin = repository().join(&folder).join("bin");
    if bin.join("python").exists() {
        return Some(bin);
    }
    skip_or_fail(&format!(
        "run `python3 -m venv {folder} && {folder}/bin/pip install -r tests/requirements/{name}.txt`"
    ));
    None
}

/// Where a program is on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// The same, or else [`skip_or_fail`].
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        skip_or_fail(&format!("`{name}` is not on PATH"));
    }
    found
}

//! A backend that claims not to see this machine's files, and a runtime on it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::environments::{
    Backend, Capabilities, Capability, ChannelKind, ChildProcess, Error, Launcher, Process, Progress, Provider,
    SandboxSpec, Transport,
};

use crate::rig::Rig;

#[derive(Clone)]
struct Elsewhere {
    home: PathBuf,
    /// The program, with its arguments, that starts each bash.
    wrapper: Vec<String>,
}

#[async_trait]
impl Transport for Elsewhere {
    async fn open(&self, words: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error> {
        let mut command = tokio::process::Command::new(&self.wrapper[0]);
        command.args(&self.wrapper[1..]).args(words);
        command.env_clear().env("HOME", &self.home).env("PATH", "/usr/bin:/bin");
        Ok(Box::new(ChildProcess::spawn(command, kind).unwrap()))
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait]
impl Provider for Elsewhere {
    fn place(&self) -> String {
        "elsewhere".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with(Capability::Stdin)
    }

    async fn open(&self, _: &SandboxSpec, _: Progress) -> Result<Arc<dyn Backend>, Error> {
        Ok(Arc::new(Launcher::new(self.clone())))
    }
}

/// An agent that works on a copy of a rig's project. Dropping it shuts its runtime down.
pub(super) struct Agent {
    pub(super) runtime: Runtime,
    pub(super) executor: tokio::runtime::Runtime,
}

impl Agent {
    pub(super) fn start(rig: &Rig) -> Self {
        Self::start_through(rig, vec!["env".into()])
    }

    pub(super) fn start_through(rig: &Rig, wrapper: Vec<String>) -> Self {
        let home = rig.beside("far home");
        fs::create_dir_all(&home).unwrap();
        let builder = Runtime::builder()
            .history()
            .variables(rig.variables.clone())
            .provider(Arc::new(Elsewhere { home, wrapper }));
        let executor = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime: executor.block_on(builder.build()).unwrap(), executor }
    }

    pub(super) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.executor.block_on(self.runtime.call(tool, arguments)).value
    }

    /// Runs a command that has to succeed, and returns its output.
    #[track_caller]
    pub(super) fn shell(&self, command: &str) -> String {
        self.succeed(command)["output"].as_str().unwrap().to_owned()
    }

    /// Runs a command that has to succeed, and returns what the model is told about its copy.
    #[track_caller]
    pub(super) fn note_after(&self, command: &str) -> String {
        self.succeed(command)["project_note"].as_str().unwrap_or_default().to_owned()
    }

    /// Returns the folder of the copy.
    pub(super) fn folder(&self) -> PathBuf {
        self.shell("pwd").into()
    }

    #[track_caller]
    fn succeed(&self, command: &str) -> Value {
        let result = self.call("terminal", json!({ "command": command }));
        assert_eq!(result["exit_code"], 0, "`{command}` gave {result}");
        result
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.executor.block_on(self.runtime.shutdown());
    }
}

/// Describes everything in a folder: each path's kind, mode and content.
pub(super) fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        let name = PathBuf::from(entry.file_name());
        let mode = metadata.permissions().mode() & 0o7777;
        let description = if metadata.is_symlink() {
            format!("link to {:?}", fs::read_link(entry.path()).unwrap().into_os_string())
        } else if metadata.is_dir() {
            found.extend(contents(&entry.path()).into_iter().map(|(path, inner)| (name.join(path), inner)));
            format!("folder {mode:o}")
        } else {
            format!("file {mode:o} {}", fs::read(entry.path()).unwrap().escape_ascii())
        };
        found.insert(name, description);
    }
    found
}

/// Runs bash in a folder, as the person does, and returns its output.
#[track_caller]
pub(super) fn person(folder: &Path, script: &str) -> String {
    let output = std::process::Command::new("bash").args(["-c", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "`{script}`: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

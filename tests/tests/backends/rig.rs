//! A home and sandboxes of one test's own, on the fixture's backend.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolyard::Runtime;
use toolyard::environments::{Pool, SandboxInfo};
use toolyard::registry::Agent;
use toolyard_tests::{binary, eventually, process_variables};

pub(crate) fn backend() -> String {
    std::env::var("TOOLYARD_TEST_BACKEND").unwrap_or_else(|_| "local".into())
}

/// The fixture's own folder.
pub(crate) fn fixture() -> Option<PathBuf> {
    std::env::var_os("TOOLYARD_TEST_FIXTURE").map(PathBuf::from)
}

pub(crate) struct Rig {
    folder: TempDir,
    pub(crate) variables: BTreeMap<String, String>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let mut variables = process_variables();
        if fixture().is_none() {
            variables.retain(|name, _| !name.starts_with("TERMINAL_") && !name.starts_with("TOOLYARD_"));
        }
        let mut rig = Self { folder: tempfile::tempdir().unwrap(), variables };
        rig.set("TOOLYARD_HOME", rig.path("home").display());
        rig.set("TERMINAL_SANDBOX_DIR", rig.path("sandboxes").display());
        rig.set("TOOLYARD_APPROVALS", "off");
        rig
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub(crate) async fn start(&self) -> Runtime {
        Runtime::builder().variables(self.variables.clone()).build().await.unwrap()
    }

    /// One call by a runtime that then ends.
    pub(crate) async fn once(&self, command: &str) -> Value {
        let runtime = self.start().await;
        let result = terminal(&runtime, command).await;
        runtime.shutdown().await;
        result
    }

    pub(crate) fn program(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary!());
        command.env_clear().envs(&self.variables).args(arguments).current_dir(self.folder.path());
        command
    }

    /// What `toolyard env ACTION` reports.
    pub(crate) fn env(&self, action: &str) -> Vec<Value> {
        serde_json::from_str(&output(&mut self.program(&["env", action, "--json"]))).unwrap()
    }

    /// Has a process open the sandbox, and kills it in the middle of a command.
    pub(crate) async fn crash(&self) {
        let mut child = self.program(&["call", "terminal", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(br#"{"command": "sleep 100"}"#).unwrap();
        let is_up = || self.env("list").iter().any(|one| one["state"] == "running");
        eventually("the sandbox runs", async || is_up()).await;
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

pub(crate) async fn terminal(runtime: &Runtime, command: &str) -> Value {
    runtime.call("terminal", json!({ "command": command })).await.value
}

/// Runs a command as the one agent of a task.
pub(crate) async fn terminal_in(runtime: &Runtime, task: &str, command: &str) -> Value {
    let context = runtime.context().with_agent(Agent::new(task).in_task(task));
    context.invoke("terminal", json!({ "command": command })).await.value
}

/// Runs a command after its sandbox was ended, and again if it went to a kept channel that had not yet noticed.
pub(crate) async fn after_a_loss(runtime: &Runtime, task: &str, command: &str) -> Value {
    for _ in 0..3 {
        let result = terminal_in(runtime, task, command).await;
        let names_no_cause = |error: &str| error.contains("may have run") && !error.contains("The container");
        if !result["error"].as_str().is_some_and(names_no_cause) {
            return result;
        }
    }
    terminal_in(runtime, task, command).await
}

pub(crate) fn pool(runtime: &Runtime) -> Pool {
    runtime.host().require().unwrap()
}

pub(crate) async fn sandboxes(runtime: &Runtime) -> Vec<SandboxInfo> {
    pool(runtime).provider().list().await.unwrap()
}

/// The stdout of a command that has to succeed.
#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{:?}: {}", command.get_args(), String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[track_caller]
pub(crate) fn assert_error(result: &Value, part: &str) {
    assert!(result["error"].as_str().is_some_and(|error| error.contains(part)), "wanted `{part}` in {result}");
}

/// Causes `fault` during a command: that call fails, ran once, and the next call has the shell's state.
pub(crate) async fn survives(runtime: &Runtime, fault: impl AsyncFnOnce()) {
    toolyard_tests::shell(runtime, "cd \"$(mktemp -d ~/fault.XXXXXX)\" && export KEPT=yes").await.unwrap();
    let strike = async {
        eventually("the command begins", async || terminal(runtime, "test -s tally").await["exit_code"] == 0).await;
        fault().await;
    };
    let (result, ()) = tokio::join!(terminal(runtime, "echo ran >>tally; sleep 171"), strike);
    assert_error(&result, "may have run and was not repeated");
    assert_eq!(terminal(runtime, "cat tally; echo $KEPT").await["output"], "ran\nyes");
}

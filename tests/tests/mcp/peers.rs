//! The programs on the other side.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use toolyard_tests::{Scratch, binary, repository};

pub(crate) fn script(name: &str) -> PathBuf {
    repository().join("tests/tests/mcp/python").join(name)
}

pub(crate) fn python(bin: &Path, scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.command(bin.join("python"));
    command.arg("-B").arg(script(name));
    command
}

/// The settings of a stdio server named `peer`, to which more keys can be appended.
pub(crate) fn stdio_peer(bin: &Path, scratch: &Scratch, name: &str) -> String {
    let (command, args) = (json!(bin.join("python")), json!(["-B", script(name), "stdio"]));
    format!("[mcp_servers.peer]\ncommand = {command}\nargs = {args}\ncwd = {}\n", json!(scratch.work()))
}

/// A child that is killed when the test ends.
pub(crate) struct Running(pub Child);

impl Running {
    /// Starts a program, and returns the first line that it prints.
    pub(crate) fn start(command: &mut Command) -> (Self, String) {
        let mut child = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let line = child.next_line();
        (child, line)
    }

    pub(crate) fn next_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the program ended without a word");
        line.trim().to_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Runs toolyard, and reads what it prints as JSON.
pub(crate) fn toolyard(scratch: &Scratch, args: &[&str]) -> Value {
    let output = scratch.command(binary!()).args(args).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

pub(crate) fn notes(scratch: &Scratch) -> String {
    std::fs::read_to_string(scratch.work().join("notes")).unwrap_or_default()
}

pub(crate) fn has_ended(pid: &Value) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

pub(crate) async fn until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[track_caller]
pub(crate) fn assert_has(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "no `{part}` in {value}");
}

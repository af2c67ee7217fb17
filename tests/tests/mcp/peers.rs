//! The programs on the other side.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use toolyard_tests::{PATIENCE, Scratch, binary, repository};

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
    let command = json!(bin.join("python"));
    let args = json!(["-B", script(name), "stdio"]);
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
        let mut stdout = self.0.stdout.take().unwrap();
        let (line, stdout) = on_a_thread("a line from the program", move || {
            let mut line = String::new();
            BufReader::with_capacity(1, &mut stdout).read_line(&mut line).unwrap();
            (line, stdout)
        });
        self.0.stdout = Some(stdout);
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

/// Does blocking work, and fails the test if that takes longer than [`PATIENCE`].
fn on_a_thread<T: Send + 'static>(what: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()).ok());
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(crate) fn request(id: usize, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

pub(crate) fn hello() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}})
}

/// Runs toolyard, and reads what it prints as JSON.
pub(crate) fn toolyard(scratch: &Scratch, args: &[&str]) -> Value {
    let output = scratch.command(binary!()).args(args).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

pub(crate) fn notes(scratch: &Scratch) -> String {
    std::fs::read_to_string(scratch.work().join("notes")).unwrap_or_default()
}

#[track_caller]
pub(crate) fn assert_has(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "no `{part}` in {value}");
}

//! A project, a home and the real program, for one test.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolyard_tests::{binary, process_variables};

pub(crate) struct Rig {
    root: PathBuf,
    pub(crate) variables: BTreeMap<String, String>,
    _folder: TempDir,
}

impl Rig {
    /// Makes an empty project on the local backend, with `TOOLYARD_PROJECT` set and approvals off.
    pub(crate) fn local() -> Self {
        let mut variables = process_variables();
        variables.retain(|name, _| !name.starts_with("TERMINAL_") && !name.starts_with("TOOLYARD_"));
        Self::with_variables(variables)
    }

    /// Makes an empty project on the fixture's backend, or on the local one if there is no fixture.
    pub(crate) fn on_backend() -> Self {
        let variables = process_variables();
        if variables.contains_key("TOOLYARD_TEST_FIXTURE") { Self::with_variables(variables) } else { Self::local() }
    }

    fn with_variables(variables: BTreeMap<String, String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut rig = Self { root: folder.path().canonicalize().unwrap(), variables, _folder: folder };
        fs::create_dir(rig.project()).unwrap();
        rig.set("TOOLYARD_PROJECT", rig.project().display());
        rig.set("TOOLYARD_HOME", rig.beside("home").display());
        rig.set("TERMINAL_SANDBOX_DIR", rig.beside("sandboxes").display());
        rig.set("TOOLYARD_APPROVALS", "off");
        rig
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.into(), value.to_string());
    }

    pub(crate) fn project(&self) -> PathBuf {
        self.beside("my app")
    }

    /// Returns a path outside the project that is the test's own.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file of the project, as the person does.
    pub(crate) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Returns the text of a file of the project, or `None` if there is no such file.
    pub(crate) fn read(&self, name: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.project().join(name)).ok()
    }

    pub(crate) fn program(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary!());
        command.env_clear().envs(&self.variables).args(arguments).current_dir(&self.root);
        command
    }

    /// Runs the program to its end.
    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        self.program(arguments).output().unwrap()
    }

    /// Runs the program, which has to succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Starts `toolyard mcp serve` and greets it.
    pub(crate) fn serve(&self) -> Server {
        let mut child = self.program(&["mcp", "serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut server = Server { requests: child.stdin.take(), answers, child, last_id: 0, greeting: Value::Null };
        let client = json!({"name": "test", "version": "1"});
        server
            .request("initialize", &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        server.greeting = server.answer();
        server.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        server
    }
}

impl Drop for Rig {
    /// Removes the containers that outlive a server. Only those of this rig's own sandbox folder are found.
    fn drop(&mut self) {
        if self.variables.contains_key("TOOLYARD_TEST_FIXTURE") {
            self.run(&["env", "prune"]);
        }
    }
}

/// A running MCP server. Dropping it ends its input and waits for it to shut down.
pub(crate) struct Server {
    child: Child,
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    /// The result of `initialize`.
    pub(crate) greeting: Value,
}

impl Server {
    /// Calls a tool and returns its JSON result.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        self.finish()
    }

    /// Sends a call without waiting for its result.
    pub(crate) fn begin(&mut self, tool: &str, arguments: Value) {
        let mut parameters = json!({"name": tool});
        parameters["arguments"] = arguments;
        self.request("tools/call", &parameters);
    }

    /// Waits for the result of whichever call ends next.
    pub(crate) fn finish(&mut self) -> Value {
        let answer = self.answer();
        let text = answer["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {answer}"));
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    }

    pub(crate) fn terminal(&mut self, command: &str) -> Value {
        self.call("terminal", json!({ "command": command }))
    }

    /// Runs a command that has to succeed, and returns its output.
    #[track_caller]
    pub(crate) fn shell(&mut self, command: &str) -> String {
        let result = self.terminal(command);
        assert_eq!(result["exit_code"], 0, "`{command}` gave {result}");
        result["output"].as_str().unwrap().to_owned()
    }

    /// Ends the server with SIGKILL.
    pub(crate) fn crash(mut self) {
        self.child.kill().unwrap();
    }

    fn request(&mut self, method: &str, parameters: &Value) {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": parameters}));
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.requests.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Reads up to the next answer, past any notification.
    fn answer(&mut self) -> Value {
        loop {
            let mut line = String::new();
            assert_ne!(self.answers.read_line(&mut line).unwrap(), 0, "the server has ended");
            let mut message: Value = serde_json::from_str(&line).unwrap();
            if message.get("id").is_some() {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.requests = None;
        self.child.wait().ok();
    }
}

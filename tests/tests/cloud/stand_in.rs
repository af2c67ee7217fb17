//! A stand-in of a test's own, and pools that can reach nothing else.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolyard::environments::{Error, Pool, SandboxInfo, SandboxSpec, Script, Settings, Setup};
use toolyard_tests::{eventually, find_venv, repository};

pub(crate) struct StandIn {
    server: Child,
    pub(crate) home: TempDir,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) settings: Settings,
}

/// The Python that has the SDKs, or else why the stand-ins do not work on this machine.
pub(crate) fn find_python() -> Result<PathBuf, String> {
    let python = find_venv("cloud")?.join("python");
    let namespaces = Command::new("unshare").args(["--map-root-user", "--mount", "--pid", "--fork", "true"]).output();
    if !namespaces.is_ok_and(|output| output.status.success()) {
        return Err("the stand-ins need `unshare` and Linux user namespaces".into());
    }
    Ok(python)
}

/// Runs one test of `xtask/standins/test_sdks.py`, which starts a stand-in of its own.
pub(crate) fn assert_sdk_lifecycle(python: &Path, name: &str) {
    let mut command = Command::new(python);
    command.args(["-m", "unittest", &format!("standins.test_sdks.Lifecycle.{name}")]);
    let output = command.current_dir(repository().join("xtask")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl StandIn {
    pub(crate) fn start(python: &Path, service: &str) -> Self {
        let mut command = Command::new(python);
        command.args(["-m", "standins", service]).current_dir(repository().join("xtask"));
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut variables: BTreeMap<String, String> = serde_json::from_str(&line).unwrap();
        let mut settings = Settings::default();
        settings.backend = service.trim_end_matches("-managed").into();
        variables.insert("TERMINAL_ENV".into(), settings.backend.clone());
        variables.insert("TOOLYARD_PYTHON".into(), python.display().to_string());
        Self { server, home: tempfile::tempdir().unwrap(), variables, settings }
    }

    /// As good as another toolyard process with the same home folder.
    pub(crate) fn pool(&self) -> Pool {
        Pool::new(Setup::new(self.settings.clone(), self.home.path(), self.variables.clone())).unwrap()
    }

    /// One command in a pool that is shut down afterwards.
    pub(crate) async fn once(&self, command: &str) -> Result<String, Error> {
        let pool = self.pool();
        let outcome = run(&pool, command).await;
        pool.shutdown().await;
        outcome
    }

    /// Runs the program until `command` has finished in its sandbox, and kills it outright.
    pub(crate) async fn crash_after(&self, command: &str) {
        let mut program = Command::new(toolyard_tests::binary!());
        program.env_clear().envs(&self.variables).env("TOOLYARD_HOME", self.home.path());
        program.env("TERMINAL_CONTAINER_PERSISTENT", self.settings.container_persistent.to_string());
        let command = format!("{command}; touch /root/crash-now; sleep 1000");
        let mut program = program.args(["call", "terminal", &json!({"command": command}).to_string()]).spawn().unwrap();
        let disk = |sandbox: &Value| PathBuf::from(sandbox["disk"].as_str().unwrap());
        let reached = async || self.sandboxes().iter().any(|sandbox| disk(sandbox).join("root/crash-now").exists());
        eventually("the command runs", reached).await;
        program.kill().unwrap();
        program.wait().unwrap();
    }

    pub(crate) fn control(&self, action: &str, body: Value) -> Value {
        let address = self.variables["TOOLYARD_STANDIN_CONTROL"].split('/').nth(2).unwrap();
        let mut stream = TcpStream::connect(address).unwrap();
        let body = body.to_string();
        write!(stream, "POST /_control/{action} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub(crate) fn fail(&self, call: &str, status: u16) {
        self.control("fault", json!({"call": call, "status": status}));
    }

    pub(crate) fn lose_reply(&self, call: &str) {
        self.control("fault", json!({"call": call, "lost": true}));
    }

    pub(crate) fn advance(&self, seconds: u64) {
        self.control("advance", json!({"seconds": seconds}));
    }

    pub(crate) fn calls(&self, call: &str) -> usize {
        self.control("state", json!({}))["calls"].as_array().unwrap().iter().filter(|name| *name == call).count()
    }

    pub(crate) fn sandboxes(&self) -> Vec<Value> {
        serde_json::from_value(self.control("state", json!({}))["sandboxes"].take()).unwrap()
    }

    /// Makes the sandbox of a workspace, and returns these fields of the request that the service got for it.
    pub(crate) async fn request_for(&self, spec: SandboxSpec, fields: &[&str]) -> Value {
        let made_before = self.sandboxes().len();
        let pool = self.pool();
        pool.open_workspace(spec.clone()).await.unwrap();
        pool.shell(&spec.task, "main").await.unwrap();
        pool.shutdown().await;
        let request = &self.sandboxes()[made_before]["request"];
        fields.iter().map(|field| request[field].clone()).collect()
    }

    pub(crate) fn running(&self) -> usize {
        self.sandboxes().iter().filter(|sandbox| sandbox["status"] == "running").count()
    }

    /// Fails if a fault that the test set was never met, since the test would then prove nothing.
    pub(crate) fn assert_faults_spent(&self) {
        assert_eq!(self.control("state", json!({}))["faults"], json!([]));
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        self.server.wait().unwrap();
    }
}

/// Leaves Daytona's images out of a list.
pub(crate) fn without_images(mut listed: Vec<SandboxInfo>) -> Vec<SandboxInfo> {
    listed.retain(|info| info.state != "image");
    listed
}

/// The spec of a workspace with limits.
pub(crate) fn limited(task: &str, millicpus: Option<u32>, memory_mb: Option<u64>) -> SandboxSpec {
    let mut spec = SandboxSpec::new(task);
    spec.millicpus = millicpus;
    spec.memory_mb = memory_mb;
    spec
}

pub(crate) async fn run(pool: &Pool, command: &str) -> Result<String, Error> {
    Ok(pool.shell("default", "main").await?.execute(Script::new(command)).await?.output)
}

/// Skips the errors of kept channels that have not yet heard of a loss.
pub(crate) async fn run_after_a_loss(pool: &Pool, command: &str) -> Result<String, Error> {
    for _ in 0..3 {
        match run(pool, command).await {
            Err(Error::Lost(_)) => {}
            outcome => return outcome,
        }
    }
    run(pool, command).await
}

#[track_caller]
pub(crate) fn assert_refused(outcome: Result<String, Error>, expected: &str) {
    assert!(matches!(&outcome, Err(Error::Unavailable(message)) if message.contains(expected)), "{outcome:?}");
}

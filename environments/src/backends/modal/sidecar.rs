//! The process that runs Modal's SDK, and the requests it serves. `sidecar.py` describes the wire.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, ChildStderr};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::packages::Packages;
use crate::sandbox::cloud::{CommandState, Input, Output, RemoteCommand, SandboxError};
use crate::sandbox::opening::progress_to_log;
use crate::{ChannelKind, Error, Event, Progress, Setup};

const SOURCE: &str = include_str!("sidecar.py");
const START_DEADLINE: Duration = Duration::from_secs(60);
const CALL_DEADLINE: Duration = Duration::from_secs(100);
/// A create may have to build the image first.
const CREATE_DEADLINE: Duration = Duration::from_secs(1_800);
/// A snapshot has to be done within the five minutes that a close may take, and that are left of an aged sandbox.
pub(super) const SNAPSHOT_DEADLINE: Duration = Duration::from_secs(240);
/// How long the sidecar may take to report that Modal has missed a deadline.
const REPORT_DEADLINE: Duration = Duration::from_secs(20);
const MAX_MESSAGE_BYTES: u64 = 4 << 20;
const STDOUT_FRAME: u8 = 1;
const STDERR_FRAME: u8 = 2;
const EXIT_FRAME: u8 = 3;
/// Leaves room for the socket's name within the 104 bytes of a socket path.
const MAX_TEMP_PATH: usize = 64;
/// Modal gives a terminal the size of the SDK's own, and the sidecar has none.
const SIZE_TERMINAL: [&str; 4] = ["bash", "-c", r#"stty cols 120 rows 40 2>/dev/null; exec "$@""#, "bash"];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Done(T),
    Missing,
    Failed(String),
}

struct Running {
    child: Option<Child>,
    socket: PathBuf,
    _folder: TempDir,
    _log: AbortOnDropHandle<String>,
}

impl Running {
    fn is_alive(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Dropping the child kills it too, but leaves it unreaped until the runtime next has work.
        if let (Some(mut child), Ok(runtime)) = (self.child.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { child.kill().await });
        }
    }
}

/// The process that runs the SDK. It is started on first use and again if it dies, and it ends when this is dropped.
/// Sandboxes outlive it.
pub(super) struct Sidecar {
    setup: Arc<Setup>,
    packages: Arc<Packages>,
    running: Mutex<Option<Running>>,
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("The process that runs Modal's SDK failed: {cause}"))
}

/// Adds what to try to a failure, whose text starts with the name of the SDK's exception.
fn with_advice(cause: &str) -> String {
    let advice = match cause.split(':').next() {
        Some("AuthError" | "PermissionDeniedError") => "Check MODAL_TOKEN_ID and MODAL_TOKEN_SECRET.",
        Some("ConnectionError") => "Check the network, and MODAL_SERVER_URL if it is set.",
        Some("ImageBuildError") => "Check TERMINAL_MODAL_IMAGE.",
        Some("ResourceExhaustedError") => "Try again, lower the container sizes, or run `toolyard env prune`.",
        _ => return cause.to_owned(),
    };
    format!("{}. {advice}", cause.trim_end().trim_end_matches('.'))
}

/// Logs what the SDK prints, and returns its last line.
async fn read_log(stderr: Option<ChildStderr>) -> String {
    let mut last = String::new();
    let Some(mut stderr) = stderr.map(BufReader::new) else { return last };
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stderr).take(4_096).read_until(b'\n', &mut line).await {
        last = String::from_utf8_lossy(&std::mem::take(&mut line)).trim().to_owned();
        tracing::debug!("modal: {last}");
    }
    last
}

impl Sidecar {
    pub(super) fn new(setup: &Arc<Setup>, packages: &Arc<Packages>) -> Self {
        Self { setup: Arc::clone(setup), packages: Arc::clone(packages), running: Mutex::default() }
    }

    /// Returns the sidecar's socket, and first starts the sidecar if it is not running.
    pub(super) async fn ensure(&self, progress: &Progress) -> Result<PathBuf, Error> {
        let mut running = self.running.lock().await;
        if let Some(running) = running.as_mut()
            && running.is_alive()
        {
            return Ok(running.socket.clone());
        }
        let started = self.start(progress).await?;
        let socket = started.socket.clone();
        *running = Some(started);
        Ok(socket)
    }

    async fn start(&self, progress: &Progress) -> Result<Running, Error> {
        let mut command = self.packages.command(SOURCE, progress).await?;
        let temp = self.setup.variable("TMPDIR").filter(|path| path.len() <= MAX_TEMP_PATH).unwrap_or("/tmp");
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("toolyard-modal-").permissions(private).tempdir_in(temp);
        let folder = folder.map_err(|cause| broken(format_args!("it needs a folder in {temp}: {cause}")))?;
        let socket = folder.path().join("socket");
        let own = self.setup.variables.iter().filter(|(name, _)| name.starts_with("MODAL_"));
        command.arg(&socket).envs(own.map(|(name, value)| (name, value.trim())));
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().map_err(broken)?;
        let log = AbortOnDropHandle::new(tokio::spawn(read_log(child.stderr.take())));
        let stdout = child.stdout.as_mut().ok_or_else(|| broken("it has no output"))?;
        match timeout(START_DEADLINE, stdout.read_u8()).await {
            Ok(Ok(_)) => Ok(Running { child: Some(child), socket, _folder: folder, _log: log }),
            Ok(Err(_)) => Err(broken(log.await.unwrap_or_default())),
            Err(_) => Err(broken(format_args!("it did not start in {} s", START_DEADLINE.as_secs()))),
        }
    }

    async fn request<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: Value,
    ) -> Result<(T, Connection), SandboxError> {
        let socket = self.ensure(&progress_to_log()).await?;
        let exchange = async {
            let (reader, mut writer) = UnixStream::connect(socket).await?.into_split();
            writer.write_all(format!("{}\n", json!([name, arguments])).as_bytes()).await?;
            let mut reader = BufReader::new(reader);
            let mut line = String::new();
            (&mut reader).take(MAX_MESSAGE_BYTES).read_line(&mut line).await?;
            let connection = Connection { reader: reader.into(), writer: writer.into() };
            std::io::Result::Ok((serde_json::from_str(&line)?, connection))
        };
        let deadline = match name {
            "create" => CREATE_DEADLINE,
            "snapshot" => SNAPSHOT_DEADLINE + REPORT_DEADLINE,
            _ => CALL_DEADLINE,
        };
        let failed = |cause| Error::Unavailable(format!("Modal's `{name}` failed: {cause}")).into();
        match timeout(deadline, exchange).await.map(|exchanged| exchanged.map_err(broken)) {
            Ok(Ok((Reply::Done(value), connection))) => Ok((value, connection)),
            Ok(Ok((Reply::Missing, _))) => Err(SandboxError::Ended),
            Ok(Ok((Reply::Failed(cause), _))) => Err(failed(with_advice(&cause))),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(failed(format!("no answer in {} s. Try again.", deadline.as_secs()))),
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T, SandboxError> {
        self.request(name, arguments).await.map(|(value, _)| value)
    }

    pub(super) async fn exec(
        &self,
        sandbox: &str,
        command: &[&str],
        kind: ChannelKind,
    ) -> Result<Arc<dyn RemoteCommand>, SandboxError> {
        let pty = kind == ChannelKind::Pty;
        let command = [if pty { &SIZE_TERMINAL[..] } else { &[] }, command].concat();
        let ((), connection) =
            self.request("exec", json!({"sandbox": sandbox, "command": command, "pty": pty})).await?;
        Ok(Arc::new(connection))
    }
}

struct Connection {
    reader: Mutex<BufReader<OwnedReadHalf>>,
    writer: Mutex<OwnedWriteHalf>,
}

impl Connection {
    /// Reads one frame, and returns its kind and its contents.
    async fn frame(&self) -> std::io::Result<(u8, Vec<u8>)> {
        let mut reader = self.reader.lock().await;
        let kind = reader.read_u8().await?;
        let length = reader.read_u32().await?;
        if u64::from(length) > MAX_MESSAGE_BYTES {
            return Err(std::io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; length as usize];
        reader.read_exact(&mut bytes).await?;
        Ok((kind, bytes))
    }
}

#[async_trait]
impl RemoteCommand for Connection {
    /// If the sidecar has hung up, its last frame says why.
    async fn write(&self, bytes: &[u8]) -> Result<Input, String> {
        Ok(self.writer.lock().await.write_all(bytes).await.map_or(Input::Closed, |()| Input::Open))
    }

    async fn end_input(&self) -> Result<(), String> {
        _ = self.writer.lock().await.shutdown().await;
        Ok(())
    }

    async fn follow(&self, output: &Output) -> Result<i32, String> {
        loop {
            match self.frame().await.map_err(|cause| format!("the process that runs Modal's SDK ended: {cause}"))? {
                (STDOUT_FRAME, bytes) => output.send(Event::Stdout(bytes.into())).await,
                (STDERR_FRAME, bytes) => output.send(Event::Stderr(bytes.into())).await,
                (EXIT_FRAME, code) => {
                    let code = String::from_utf8_lossy(&code);
                    return code.parse().map_err(|_| code.into_owned());
                }
                (_, failure) => return Err(String::from_utf8_lossy(&failure).into_owned()),
            }
        }
    }

    /// Modal has no call that kills a command. A launcher ends with its input, which takes a moment to reach it.
    async fn hang_up(&self, state: CommandState) {
        if state == CommandState::MayBeRunning {
            _ = self.end_input().await;
            let mut rest = self.reader.lock().await;
            _ = timeout(Duration::from_secs(2), tokio::io::copy(&mut *rest, &mut tokio::io::sink())).await;
        }
    }
}

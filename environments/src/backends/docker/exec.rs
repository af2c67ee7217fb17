//! A program started with `docker exec`.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use async_trait::async_trait;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::errors::Error as EngineError;
use bollard::exec::{ResizeExecOptions, StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::engine::Engine;
use super::socket;
use crate::{ChannelKind, Error, Event, Process, StdinWriter};

const BUFFER_BYTES: usize = 64 << 10;
const TERMINAL_SIZE: ResizeExecOptions = ResizeExecOptions { height: 40, width: 120 };
/// Keys that nobody types. Detaching cannot be switched off, and the usual Ctrl-P Ctrl-Q holds back every Ctrl-P.
const DETACH_KEYS: &str = "ctrl-^,ctrl-_,ctrl-@,ctrl-^,ctrl-_,ctrl-@";
/// Asking why a container stopped must not hold up the news that it did.
const INSPECTION_DEADLINE: Duration = Duration::from_secs(2);
/// The pauses before each request for an exit code, which can lag behind the end of the output.
const EXIT_PAUSES_MS: [u64; 6] = [0, 5, 20, 100, 400, 1_500];

type Output = Pin<Box<dyn Stream<Item = Result<LogOutput, EngineError>> + Send>>;

pub(super) struct Exec {
    api: Docker,
    container: String,
    id: String,
    kind: ChannelKind,
    output: Output,
    stdin: Option<StdinWriter>,
}

impl Exec {
    pub(super) async fn start(
        engine: &Engine,
        container: &str,
        uid: Option<u32>,
        command: &[&str],
        variables: &[String],
        kind: ChannelKind,
    ) -> Result<Self, EngineError> {
        let api = &engine.api;
        let on_terminal = kind == ChannelKind::Pty;
        let config = ExecConfig {
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(on_terminal),
            console_size: on_terminal.then(|| vec![TERMINAL_SIZE.height.into(), TERMINAL_SIZE.width.into()]),
            detach_keys: Some(DETACH_KEYS.into()),
            user: uid.map(|uid| uid.to_string()),
            env: Some(variables.to_vec()),
            cmd: Some(command.iter().map(|&word| word.into()).collect()),
            ..ExecConfig::default()
        };
        let id = api.create_exec(container, config).await?.id;
        let (output, input) = match engine.socket() {
            Some(socket) if on_terminal => attach_terminal(&socket, &id).await?,
            _ => attach(api, &id).await?,
        };
        if on_terminal {
            // Engines before API 1.42 ignore `console_size`. This fails if the program has already ended.
            let _ = api.resize_exec(&id, TERMINAL_SIZE).await;
        }
        Ok(Self {
            api: api.clone(),
            container: container.to_owned(),
            id,
            kind,
            output: Box::pin(output.fuse()),
            stdin: Some(input),
        })
    }
}

async fn attach(api: &Docker, id: &str) -> Result<(Output, StdinWriter), EngineError> {
    // Not mentioning a terminal here makes Docker send its output in frames, which bollard cannot misread.
    let options = StartExecOptions { detach: false, tty: false, output_capacity: Some(BUFFER_BYTES) };
    match api.start_exec(id, Some(options)).await? {
        StartExecResults::Attached { output, input } => Ok((output, Box::new(input))),
        StartExecResults::Detached => Err(std::io::Error::other("the engine attached no streams").into()),
    }
}

async fn attach_terminal(socket: &Path, id: &str) -> Result<(Output, StdinWriter), EngineError> {
    let (reader, writer) = tokio::io::split(socket::start_terminal(socket, id).await?);
    let reads = ReaderStream::with_capacity(reader, BUFFER_BYTES);
    let output = reads.map(|read| read.map(|message| LogOutput::Console { message }).map_err(EngineError::from));
    Ok((Box::pin(output), Box::new(writer)))
}

#[async_trait]
impl Process for Exec {
    async fn next(&mut self) -> Result<Event, Error> {
        match self.output.next().await {
            Some(Ok(LogOutput::StdErr { message })) => Ok(Event::Stderr(message)),
            Some(Ok(output)) => Ok(Event::Stdout(output.into_bytes())),
            Some(Err(cause)) => Err(Error::Lost(format!("the connection to Docker broke: {cause}"))),
            None if self.kind == ChannelKind::Pty => exit_code(&self.api, &self.id).await.map(Event::Exit),
            None if stopped_for_lack_of_memory(&self.api, &self.container).await => {
                Err(Error::Lost("the container stopped after it ran out of memory".into()))
            }
            None => Err(stopped()),
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }
}

async fn exit_code(api: &Docker, id: &str) -> Result<i32, Error> {
    for pause in EXIT_PAUSES_MS {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let state = api.inspect_exec(id).await.map_err(|_| stopped())?;
        if let (Some(false), Some(Ok(code))) = (state.running, state.exit_code.map(i32::try_from)) {
            return Ok(code);
        }
    }
    Err(stopped())
}

async fn stopped_for_lack_of_memory(api: &Docker, container: &str) -> bool {
    let Ok(Ok(inspected)) = timeout(INSPECTION_DEADLINE, api.inspect_container(container, None)).await else {
        return false;
    };
    inspected.state.is_some_and(|state| state.oom_killed == Some(true) && state.running == Some(false))
}

fn stopped() -> Error {
    Error::Lost("the container stopped or its shell was killed".into())
}

#[cfg(test)]
mod tests {
    use super::super::stand_in::{self, reply};
    use super::*;

    /// Starts a program with a terminal on an engine that gives this answer to the start.
    async fn start_answered_by(answer: String) -> (Result<Exec, EngineError>, stand_in::StandIn) {
        let about_the_exec = reply(200, r#"{"Id": "e1", "Running": false, "ExitCode": 3}"#);
        let podman =
            stand_in::start(move |head| if head.contains("/start") { &answer } else { &about_the_exec }.clone());
        (Exec::start(&podman.engine, "c1", None, &["any"], &[], ChannelKind::Pty).await, podman)
    }

    #[tokio::test]
    async fn a_terminals_bytes_are_not_taken_for_a_frame() {
        let printed = "\u{1}\0\0\0\0\0\0\u{2}like a header";
        let (exec, _podman) =
            start_answered_by(format!("HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n{printed}")).await;
        let mut exec = exec.unwrap();
        assert!(matches!(exec.next().await, Ok(Event::Stdout(bytes)) if bytes == printed));
        assert!(matches!(exec.next().await, Ok(Event::Exit(3))));
    }

    #[tokio::test]
    async fn a_refused_terminal_gives_the_engines_reason() {
        let (exec, podman) = start_answered_by(reply(409, r#"{"message": "it is paused"}"#)).await;
        let refusal = podman.engine.failure("run it", &exec.err().unwrap());
        assert_eq!(refusal.to_string(), "Docker cannot run it: it is paused");
    }
}

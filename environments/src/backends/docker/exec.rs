//! A program started with `docker exec`.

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

use crate::{ChannelKind, Error, Event, Process, StdinWriter};

const BUFFER_BYTES: usize = 64 << 10;
const TERMINAL_SIZE: ResizeExecOptions = ResizeExecOptions { height: 40, width: 120 };
/// Keys that nobody types. Detaching cannot be switched off, and the usual Ctrl-P Ctrl-Q holds back every Ctrl-P.
const DETACH_KEYS: &str = "ctrl-^,ctrl-_,ctrl-@,ctrl-^,ctrl-_,ctrl-@";
/// Asking why a container stopped must not hold up the news that it did.
const INSPECTION_DEADLINE: Duration = Duration::from_secs(2);
/// The pauses before each request for an exit code, which can lag behind the end of the output.
const EXIT_PAUSES_MS: [u64; 6] = [0, 5, 20, 100, 400, 1_500];

pub(super) struct Exec {
    api: Docker,
    container: String,
    id: String,
    kind: ChannelKind,
    output: Pin<Box<dyn Stream<Item = Result<LogOutput, EngineError>> + Send>>,
    stdin: Option<StdinWriter>,
}

impl Exec {
    pub(super) async fn start(
        api: &Docker,
        container: &str,
        uid: Option<u32>,
        command: &[&str],
        variables: &[String],
        kind: ChannelKind,
    ) -> Result<Self, EngineError> {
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
        // Not mentioning the terminal here gets its output in frames; raw bytes can be mistaken for a frame's header.
        let options = StartExecOptions { detach: false, tty: false, output_capacity: Some(BUFFER_BYTES) };
        let StartExecResults::Attached { output, input } = api.start_exec(&id, Some(options)).await? else {
            return Err(std::io::Error::other("the engine attached no streams").into());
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
            stdin: Some(Box::new(input)),
        })
    }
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

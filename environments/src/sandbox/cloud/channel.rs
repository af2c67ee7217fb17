//! Makes a [`Process`] of a command that is reached through requests.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Error, Event, Process, StdinWriter};

/// The most input that one request carries.
const MAX_WRITE_BYTES: usize = 512 << 10;
const QUEUED_EVENTS: usize = 4;
const HANG_UP_DEADLINE: Duration = Duration::from_secs(10);

/// A running command in a sandbox. Errors are causes, to be shown inside [`Error::Lost`].
#[async_trait]
pub(crate) trait RemoteCommand: Send + Sync {
    /// Delivers input exactly once, or fails. Calls never overlap.
    async fn write(&self, bytes: &[u8]) -> Result<Input, String>;

    async fn end_input(&self) -> Result<(), String>;

    /// Passes on all output in order, and returns the exit code.
    async fn follow(&self, output: &Output) -> Result<i32, String>;

    /// Frees what the command holds at the far end, since nobody listens any more.
    async fn hang_up(&self, state: CommandState);
}

/// What is known of a command when its channel is given up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CommandState {
    Exited,
    MayBeRunning,
}

/// Whether a command still reads.
#[derive(PartialEq)]
pub(crate) enum Input {
    Open,
    Closed,
}

/// Where a command's output goes.
pub(crate) struct Output(mpsc::Sender<Result<Event, Error>>);

impl Output {
    /// Passes an event on, and waits while the reader is behind.
    pub(crate) async fn send(&self, event: Event) {
        _ = self.0.send(Ok(event)).await;
    }
}

/// Owns the task behind each channel of one sandbox.
#[derive(Default)]
pub(super) struct Channels {
    tasks: TaskTracker,
    closed: CancellationToken,
}

impl Channels {
    pub(super) fn connect(&self, command: Arc<dyn RemoteCommand>) -> Box<dyn Process> {
        let (stdin, input) = tokio::io::duplex(MAX_WRITE_BYTES);
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let output = Output(sender);
        let stop = self.closed.child_token();
        let channel = Channel { events, stdin: Some(Box::new(stdin)), stop: stop.clone() };
        self.tasks.spawn(async move {
            let state = stop.run_until_cancelled(relay(&*command, input, output)).await;
            _ = timeout(HANG_UP_DEADLINE, command.hang_up(state.unwrap_or(CommandState::MayBeRunning))).await;
        });
        Box::new(channel)
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for Channels {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

/// Passes input and output on until the command ends or contact is lost.
async fn relay(command: &dyn RemoteCommand, input: DuplexStream, output: Output) -> CommandState {
    let ending = tokio::select! {
        ending = command.follow(&output) => ending,
        Err(cause) = feed(command, input) => Err(cause),
    };
    let state = if ending.is_ok() { CommandState::Exited } else { CommandState::MayBeRunning };
    _ = output.0.send(ending.map(Event::Exit).map_err(Error::Lost)).await;
    state
}

async fn feed(command: &dyn RemoteCommand, mut input: DuplexStream) -> Result<(), String> {
    loop {
        let mut bytes = Vec::with_capacity(MAX_WRITE_BYTES);
        if input.read_buf(&mut bytes).await.unwrap_or(0) == 0 {
            return command.end_input().await;
        }
        if command.write(&bytes).await? == Input::Closed {
            return Ok(());
        }
    }
}

struct Channel {
    events: mpsc::Receiver<Result<Event, Error>>,
    stdin: Option<StdinWriter>,
    stop: CancellationToken,
}

#[async_trait]
impl Process for Channel {
    async fn next(&mut self) -> Result<Event, Error> {
        self.events.recv().await.unwrap_or_else(|| Err(Error::Lost("the channel was closed".into())))
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.stop.cancel();
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

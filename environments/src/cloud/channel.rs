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
pub(crate) trait Far: Send + Sync {
    /// Delivers input exactly once, or fails. Calls never overlap.
    async fn write(&self, bytes: &[u8]) -> Result<Input, String>;

    async fn end_input(&self) -> Result<(), String>;

    /// Passes on all output in order, and returns the exit code.
    async fn follow(&self, output: &Output) -> Result<i32, String>;

    /// Nobody listens any more: frees what the command holds at the far end.
    async fn hang_up(&self, exited: bool);
}

/// Whether a command still reads.
#[derive(PartialEq)]
pub(crate) enum Input {
    Open,
    Closed,
}

pub(crate) struct Output(mpsc::Sender<Result<Event, Error>>);

impl Output {
    /// Waits while the reader is behind.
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
    pub(super) fn connect(&self, far: Arc<dyn Far>) -> Box<dyn Process> {
        let (stdin, input) = tokio::io::duplex(MAX_WRITE_BYTES);
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let (output, stop) = (Output(sender), self.closed.child_token());
        let channel = Channel { events, stdin: Some(Box::new(stdin)), stop: stop.clone() };
        self.tasks.spawn(async move {
            let exited = stop.run_until_cancelled(relay(&*far, input, output)).await;
            _ = timeout(HANG_UP_DEADLINE, far.hang_up(exited == Some(true))).await;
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

/// Returns whether the command is known to have exited.
async fn relay(far: &dyn Far, input: DuplexStream, output: Output) -> bool {
    let ending = tokio::select! {
        ending = far.follow(&output) => ending,
        Err(cause) = feed(far, input) => Err(cause),
    };
    let exited = ending.is_ok();
    _ = output.0.send(ending.map(Event::Exit).map_err(Error::Lost)).await;
    exited
}

async fn feed(far: &dyn Far, mut input: DuplexStream) -> Result<(), String> {
    loop {
        let mut bytes = Vec::with_capacity(MAX_WRITE_BYTES);
        if input.read_buf(&mut bytes).await.unwrap_or(0) == 0 {
            return far.end_input().await;
        }
        if far.write(&bytes).await? == Input::Closed {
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

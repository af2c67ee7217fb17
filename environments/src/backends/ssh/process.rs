//! A remote program, as the rest of the crate sees it.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::oneshot;

use super::connection::{Connection, Started};
use super::relay::{BUFFER_BYTES, Outcome};
use crate::{Error, Event, Process, StdinWriter};

pub(super) struct RemoteProcess {
    stdin: Option<UnixStream>,
    stdout: Reader,
    stderr: Reader,
    awaited: oneshot::Receiver<Outcome>,
    outcome: Option<Outcome>,
    _connection: Arc<Connection>,
}

impl RemoteProcess {
    pub(super) fn new(started: Started, connection: Arc<Connection>) -> io::Result<Self> {
        Ok(Self {
            stdin: Some(UnixStream::from_std(started.streams.stdin)?),
            stdout: Reader::new(started.streams.stdout)?,
            stderr: Reader::new(started.streams.stderr)?,
            awaited: started.outcome,
            outcome: None,
            _connection: connection,
        })
    }
}

#[async_trait]
impl Process for RemoteProcess {
    async fn next(&mut self) -> Result<Event, Error> {
        tokio::select! {
            Some(bytes) = self.stdout.read() => return Ok(Event::Stdout(bytes)),
            Some(bytes) = self.stderr.read() => return Ok(Event::Stderr(bytes)),
            else => {}
        }
        let outcome = match self.outcome.take() {
            Some(outcome) => outcome,
            None => (&mut self.awaited).await.unwrap_or_else(|_| Err("the SSH connection was closed".into())),
        };
        self.outcome = Some(outcome.clone());
        outcome.map(Event::Exit).map_err(Error::Lost)
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        Some(Box::new(self.stdin.take()?))
    }

    /// SSH offers no signal here, but closing the channel hangs up a terminal.
    async fn kill(&mut self) {
        self.stdout.open = None;
        self.stderr.open = None;
        self.outcome = Some(Err("the channel was closed".into()));
    }
}

struct Reader {
    open: Option<UnixStream>,
    buffer: Vec<u8>,
}

impl Reader {
    fn new(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        Ok(Self { open: Some(UnixStream::from_std(stream)?), buffer: Vec::with_capacity(BUFFER_BYTES) })
    }

    async fn read(&mut self) -> Option<Bytes> {
        self.buffer.clear();
        if let Ok(1..) = self.open.as_mut()?.read_buf(&mut self.buffer).await {
            return Some(Bytes::copy_from_slice(&self.buffer));
        }
        self.open = None;
        None
    }
}

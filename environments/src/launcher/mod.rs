//! A fresh shell per command over a transport that stays open.
//!
//! `docker exec`, `apptainer exec` and a new SSH channel each cost far more than starting bash,
//! so channels are kept, each with a small bash launcher at the far end.

mod channel;
mod framing;
mod pty;
mod queue;
mod stock;
mod stub;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use self::channel::Channel;
pub(crate) use self::pty::spawn_on_pty;
pub(crate) use self::queue::ProcessLimit;
use self::queue::{Queue, Ticket};
use self::stock::Stock;
pub(crate) use self::stub::{BASH_ARGUMENTS, STUB, StubInput, frame};
use crate::{Backend, Error, Event, Process, SpawnRequest, Stdin, StdinWriter};

/// What a channel's command is attached to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChannelKind {
    /// Three pipes that carry exact bytes.
    Pipes,
    /// A terminal of 120 columns and 40 rows.
    Pty,
}

/// A way to start a command at the far end and stay connected to it.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Starts `command`, a few short words with no newline or backslash, and returns it with a streaming stdin.
    /// Reconnects, or restarts the sandbox, if that is needed first. Dropping the process and its stdin
    /// must close the channel. The exit code matters only on a terminal.
    async fn open(&self, command: &[&str], kind: ChannelKind) -> Result<Box<dyn Process>, Error>;

    /// See [`Backend::start_directory`].
    fn start_directory(&self) -> Option<String> {
        None
    }

    /// See [`Backend::has_ended`].
    fn has_ended(&self) -> bool {
        false
    }

    /// See [`Backend::loss`].
    fn loss(&self) -> Option<Error> {
        None
    }

    /// See [`Backend::close`].
    async fn close(&self) -> Result<(), Error>;
}

/// Makes a [`Backend`] of a [`Transport`]. The far end needs bash, `cat` and `head`.
pub struct Launcher {
    stock: Arc<Stock>,
}

impl Launcher {
    /// Opens no channel until one is needed.
    pub fn new(transport: impl Transport) -> Self {
        Self::within(transport, None)
    }

    /// Makes scripts wait their turn, so that the channels stay within the limit.
    pub(crate) fn within(transport: impl Transport, limit: Option<Arc<dyn ProcessLimit>>) -> Self {
        Self { stock: Arc::new(Stock::new(Box::new(transport), limit.map(Queue::new))) }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.stock.closed.cancel();
    }
}

#[async_trait]
impl Backend for Launcher {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        let ticket = match &self.stock.queue {
            Some(queue) => queue.admit(&request).await?,
            None => Ticket::default(),
        };
        if request.pty {
            let process = spawn_on_pty(self, &*self.stock.transport, request).await?;
            return Ok(Box::new(OnTerminal { process, _ticket: ticket }));
        }
        let mut channel = self.stock.take().await?;
        let input = match &request.stdin {
            Stdin::Bytes(bytes) if !bytes.is_empty() => StubInput::Counted { bytes: bytes.len(), word: &channel.word },
            Stdin::Empty | Stdin::Bytes(_) => StubInput::Null,
            Stdin::Stream => StubInput::Rest,
        };
        let framed = frame(&request.script, input);
        if let Err(cause) = channel.write(&framed).await {
            self.stock.discard_ready();
            return Err(Error::Lost(cause.to_string()));
        }
        let (mut stdin, mut feeder) = (None, None);
        match request.stdin {
            Stdin::Bytes(bytes) if !bytes.is_empty() => {
                let writer = channel.stdin.take();
                feeder = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    let mut writer = writer?;
                    writer.write_all(&bytes).await.ok()?;
                    writer.flush().await.ok().map(|()| writer)
                })));
            }
            Stdin::Empty | Stdin::Bytes(_) => {}
            // Only closing the channel can end this input, so the script uses the channel up.
            Stdin::Stream => {
                stdin = channel.stdin.take();
                self.stock.replenish();
            }
        }
        Ok(Box::new(Launched {
            stock: Arc::clone(&self.stock),
            channel: Some(channel),
            stdin,
            feeder,
            _ticket: ticket,
        }))
    }

    fn start_directory(&self) -> Option<String> {
        self.stock.transport.start_directory()
    }

    fn has_ended(&self) -> bool {
        self.stock.transport.has_ended()
    }

    fn loss(&self) -> Option<Error> {
        self.stock.transport.loss()
    }

    async fn close(&self) -> Result<(), Error> {
        self.stock.closed.cancel();
        if let Some(queue) = &self.stock.queue {
            queue.settle().await;
        }
        self.stock.transport.close().await
    }
}

struct OnTerminal {
    process: Box<dyn Process>,
    _ticket: Ticket,
}

#[async_trait]
impl Process for OnTerminal {
    async fn next(&mut self) -> Result<Event, Error> {
        self.process.next().await
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}

struct Launched {
    stock: Arc<Stock>,
    channel: Option<Channel>,
    stdin: Option<StdinWriter>,
    feeder: Option<AbortOnDropHandle<Option<StdinWriter>>>,
    _ticket: Ticket,
}

#[async_trait]
impl Process for Launched {
    async fn next(&mut self) -> Result<Event, Error> {
        let channel = self.channel.as_mut().ok_or_else(|| Error::Lost("the channel was closed".into()))?;
        channel.next().await.inspect_err(|_| self.stock.discard_ready())
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.channel = None;
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let Some(mut channel) = self.channel.take().filter(Channel::has_exited) else { return };
        let feeder = self.feeder.take();
        self.stock.take_back(async move {
            channel.drain().await.ok()?;
            // Input that the script left unread must never reach the next one.
            if let Some(feeder) = feeder.filter(|_| channel.was_fed()) {
                channel.stdin = feeder.await.ok()?;
            }
            Some(channel)
        });
    }
}

//! The [`Launcher`]: a [`Backend`] that runs each script on a kept channel.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::as_user::AsUser;
use super::channel::Channel;
use super::channel_pool::{ChannelPool, OPEN_DEADLINE};
use super::queue::{ProcessLimit, Queue, TURN_DEADLINE, Ticket};
use crate::backend::pty::spawn_on_pty;
use crate::backend::stub::{BASH, STUB, ScriptInput, frame};
use crate::{Backend, Error, Event, Process, Role, SpawnRequest, Stdin, StdinWriter, Transport};

/// Makes a [`Backend`] of a [`Transport`]. The far end needs bash, `cat` and `head`.
pub struct Launcher {
    channels: Arc<ChannelPool>,
}

impl Launcher {
    /// Makes a launcher that opens no channel until one is needed.
    pub fn new(transport: impl Transport) -> Self {
        Self::within(transport, None)
    }

    /// Makes a launcher whose scripts wait their turn, so that the channels stay within the sandbox's limit.
    pub(crate) fn within(transport: impl Transport, limit: Option<Arc<dyn ProcessLimit>>) -> Self {
        Self { channels: Arc::new(ChannelPool::new(Arc::new(transport), limit.map(Queue::new))) }
    }

    fn transport(&self) -> &dyn Transport {
        &*self.channels.transport
    }

    /// Starts the watchdog on a channel of its own with no launcher, which would be four more processes that do
    /// nothing for as long as the environment is open.
    async fn spawn_watchdog(&self, script: &str) -> Result<Box<dyn Process>, Error> {
        let command = [&BASH[..], &["-c", STUB.as_str(), "bash"]].concat();
        let mut process = self.transport().open_if_running(&command).await?;
        let mut stdin = process.take_stdin().ok_or(Error::Unsupported("writing to a running process"))?;
        let written = stdin.write_all(&frame(script, ScriptInput::Everything)).await;
        written.map_err(|cause| Error::Lost(cause.to_string()))?;
        Ok(Box::new(OnOwnChannel { process, stdin: Some(stdin), _ticket: Ticket::default() }))
    }

    /// Takes a channel for a script. If that brings a loss of files to light, only toolyard's upkeep may go ahead.
    async fn take_channel(&self, role: Role) -> Result<Channel, Error> {
        let known_losses = self.partial_losses().unwrap_or_default().len();
        let channel = self.channels.take().await?;
        match (self.partial_losses().unwrap_or_default().get(known_losses), role) {
            (Some(account), Role::User | Role::Tool) => Err(Error::files_lost(account)),
            _ => Ok(channel),
        }
    }

    async fn spawn_on_kept_channel(&self, request: SpawnRequest, ticket: Ticket) -> Result<Box<dyn Process>, Error> {
        let mut channel = self.take_channel(request.role).await?;
        let input = match &request.stdin {
            Stdin::Bytes(bytes) if !bytes.is_empty() => {
                ScriptInput::Counted { bytes: bytes.len(), channel_word: channel.word() }
            }
            Stdin::Empty | Stdin::Bytes(_) => ScriptInput::Nothing,
            Stdin::Stream => ScriptInput::Everything,
        };
        let framed = frame(&request.script, input);
        let written = timeout(OPEN_DEADLINE, channel.write(&framed)).await;
        if let Err(cause) = written.unwrap_or_else(|late| Err(late.into())) {
            self.channels.discard_ready();
            return Err(Error::Lost(cause.to_string()));
        }
        let mut stdin = None;
        let mut feeder = None;
        match request.stdin {
            Stdin::Bytes(bytes) if !bytes.is_empty() => {
                // A task writes the input, since the script may not read on until its output has been read.
                feeder = Some(AbortOnDropHandle::new(tokio::spawn(feed(channel.take_stdin(), bytes))));
            }
            Stdin::Empty | Stdin::Bytes(_) => {}
            // Only closing the channel can end this input, so the script uses the channel up.
            Stdin::Stream => {
                stdin = channel.take_stdin();
                self.channels.open_ahead();
            }
        }
        let channels = Arc::clone(&self.channels);
        Ok(Box::new(OnKeptChannel { channels, channel: Some(channel), stdin, feeder, _ticket: ticket }))
    }
}

/// Writes a script's input, and gives the channel's stdin back if all of it was written.
async fn feed(stdin: Option<StdinWriter>, bytes: Bytes) -> Option<StdinWriter> {
    let mut stdin = stdin?;
    stdin.write_all(&bytes).await.ok()?;
    stdin.flush().await.ok()?;
    Some(stdin)
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.channels.close();
    }
}

#[async_trait]
impl Backend for Launcher {
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        if request.role == Role::Watchdog && matches!(request.stdin, Stdin::Stream) {
            return self.spawn_watchdog(&request.script).await;
        }
        let ticket = match &self.channels.queue {
            Some(queue) => queue.admit(&request).await?,
            None => Ticket::default(),
        };
        if !request.pty {
            return self.spawn_on_kept_channel(request, ticket).await;
        }
        let mut process = spawn_on_pty(self, self.transport(), request).await?;
        Ok(Box::new(OnOwnChannel { stdin: process.take_stdin(), process, _ticket: ticket }))
    }

    fn spawn_deadline(&self) -> Option<Duration> {
        let in_queue = if self.channels.queue.is_some() { TURN_DEADLINE } else { Duration::ZERO };
        // One deadline is for opening a channel, and one for sending the script.
        Some(in_queue + 2 * OPEN_DEADLINE)
    }

    fn as_user(&self, uid: u32) -> Option<Arc<dyn Backend>> {
        let transport = AsUser { transport: Arc::clone(&self.channels.transport), uid };
        let channels = ChannelPool::new(Arc::new(transport), self.channels.queue.clone());
        Some(Arc::new(Self { channels: Arc::new(channels) }))
    }

    fn start_directory(&self) -> Option<String> {
        self.transport().start_directory()
    }

    fn has_ended(&self) -> bool {
        self.transport().has_ended()
    }

    fn loss(&self) -> Option<Error> {
        self.transport().loss()
    }

    fn partial_losses(&self) -> Option<Vec<String>> {
        self.transport().partial_losses()
    }

    async fn close(&self) -> Result<(), Error> {
        self.channels.close();
        if let Some(queue) = &self.channels.queue {
            queue.wait_for_usual_limit().await;
        }
        self.transport().close().await
    }
}

/// A script on a channel that was opened for it alone: one on a terminal, or the watchdog.
struct OnOwnChannel {
    process: Box<dyn Process>,
    stdin: Option<StdinWriter>,
    _ticket: Ticket,
}

#[async_trait]
impl Process for OnOwnChannel {
    async fn next(&mut self) -> Result<Event, Error> {
        self.process.next().await
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}

/// A script on a kept channel. Dropping it gives the channel back if the script has exited, and closes it otherwise.
struct OnKeptChannel {
    channels: Arc<ChannelPool>,
    /// `None` once the channel has been closed to kill the script.
    channel: Option<Channel>,
    /// A streaming stdin, until the caller takes it.
    stdin: Option<StdinWriter>,
    /// The task that writes input which was known in advance. It holds the channel's stdin meanwhile.
    feeder: Option<AbortOnDropHandle<Option<StdinWriter>>>,
    _ticket: Ticket,
}

#[async_trait]
impl Process for OnKeptChannel {
    async fn next(&mut self) -> Result<Event, Error> {
        let channel = self.channel.as_mut().ok_or_else(|| Error::Lost("the channel was closed".into()))?;
        channel.next().await.inspect_err(|_| self.channels.discard_ready())
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    async fn kill(&mut self) {
        self.channel = None;
    }
}

impl Drop for OnKeptChannel {
    fn drop(&mut self) {
        let Some(mut channel) = self.channel.take().filter(Channel::has_exited) else { return };
        let feeder = self.feeder.take();
        self.channels.take_back(async move {
            channel.drain().await.ok()?;
            if let Some(feeder) = feeder {
                // Input that the script left unread must never reach the next one.
                if !channel.was_fed() {
                    return None;
                }
                let stdin = feeder.await.ok().flatten()?;
                channel.restore_stdin(stdin);
            }
            // This fails, and so closes the channel, if a streaming stdin was given away.
            channel.begin_turn().await.ok()?;
            Some(channel)
        });
    }
}

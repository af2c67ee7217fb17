//! A program started through `pods/exec`, and the WebSocket that carries its streams (`v5.channel.k8s.io`).
//!
//! The first byte of each message names its stream. The `kube` crate's own reader is not used, because it sends pings
//! at fixed times, and a ping that meets a backlog of output makes the API server drop the rest of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use kube::api::AttachParams;
use kube::core::Status;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::task::AbortOnDropHandle;

use super::api::{Answer, Api, PODS};
use super::status::CONTAINER;
use crate::{ChannelKind, Event, StdinWriter};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;
/// The size of each buffer of a connection. The default is 128 KiB, which counts with thousands of pods.
const BUFFER_BYTES: usize = 32 << 10;
/// A load balancer may drop a connection that has been silent for a minute.
const PING_AFTER: Duration = Duration::from_secs(30);

type Socket = WebSocketStream<TokioIo<hyper::upgrade::Upgraded>>;

/// How a stream ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum End {
    /// Kubernetes says that the program exited with 0. It says the same if the kubelet or the runtime was killed.
    Success,
    /// The program exited with another code.
    Exit(i32),
    /// The connection broke, or the program could not be started, for this reason.
    Fault(String),
}

pub(super) struct Exec {
    output: SplitStream<Socket>,
    stdin: Option<StdinWriter>,
    ping: Arc<Notify>,
    /// When to send a ping, if nothing has arrived by then.
    next_ping: Instant,
    _writer: AbortOnDropHandle<()>,
}

impl Exec {
    pub(super) async fn start(api: &Api, pod: &str, command: &[&str], kind: ChannelKind) -> Answer<Self> {
        let on_terminal = kind == ChannelKind::Pty;
        let streams = AttachParams::default().container(CONTAINER).stdin(true).stderr(!on_terminal).tty(on_terminal);
        let request = api.requests(PODS).exec(pod, command.iter().copied(), &streams);
        let connection = api.client.connect(request.map_err(kube::Error::BuildRequest)?).await?;
        if !connection.supports_stream_close() {
            let refusal = Status::failure("it cannot end a command's input, which takes version 1.30 or later", "");
            return Err(kube::Error::Api(refusal.boxed()));
        }
        // Nothing has been read from the connection yet, so it can be wrapped anew with smaller buffers.
        let buffers = WebSocketConfig::default().read_buffer_size(BUFFER_BYTES).write_buffer_size(0);
        let socket = Socket::from_raw_socket(connection.into_stream().into_inner(), Role::Client, Some(buffers)).await;

        let (sink, output) = socket.split();
        let (stdin, input) = tokio::io::duplex(BUFFER_BYTES);
        let ping = Arc::new(Notify::new());
        let writer = AbortOnDropHandle::new(tokio::spawn(write(sink, input, Arc::clone(&ping))));
        Ok(Self { output, stdin: Some(Box::new(stdin)), ping, next_ping: Instant::now() + PING_AFTER, _writer: writer })
    }

    pub(super) fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    /// Returns the next output, which is never an exit, or else the end. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Event, End> {
        loop {
            let message = timeout_at(self.next_ping, self.output.next()).await;
            self.next_ping = Instant::now() + PING_AFTER;
            // Finding nothing to read proves that no output is backed up, so a ping is safe.
            let Ok(message) = message else {
                self.ping.notify_one();
                continue;
            };
            let bytes = match message {
                Some(Ok(Message::Binary(bytes))) if bytes.len() > 1 => bytes,
                Some(Ok(Message::Close(_))) | None => {
                    return Err(End::Fault("the API server closed the stream".into()));
                }
                Some(Ok(_)) => continue,
                Some(Err(cause)) => return Err(End::Fault(format!("the connection to the API server broke: {cause}"))),
            };
            match bytes[0] {
                STDOUT => return Ok(Event::Stdout(bytes.slice(1..))),
                STDERR => return Ok(Event::Stderr(bytes.slice(1..))),
                STATUS => return Err(read_status(&bytes[1..])),
                _ => {}
            }
        }
    }
}

/// Sends the program's input and the pings, until the connection breaks.
async fn write(mut sink: SplitSink<Socket, Message>, mut input: DuplexStream, ping: Arc<Notify>) {
    let mut has_input = true;
    loop {
        let mut message = BytesMut::with_capacity(1 + BUFFER_BYTES);
        message.put_u8(STDIN);
        let message = tokio::select! {
            read = input.read_buf(&mut message), if has_input => {
                has_input = read.is_ok_and(|length| length > 0);
                Message::Binary(if has_input { message.freeze() } else { Bytes::from_static(&[CLOSE, STDIN]) })
            }
            () = ping.notified() => Message::Ping(Bytes::new()),
        };
        if sink.send(message).await.is_err() {
            return;
        }
    }
}

fn read_status(json: &[u8]) -> End {
    let Ok(status) = serde_json::from_slice::<Status>(json) else {
        return End::Fault("the API server sent a garbled status".into());
    };
    if status.is_success() {
        return End::Success;
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let code = causes.find(|cause| cause.reason == "ExitCode").and_then(|cause| cause.message.parse().ok());
    code.map_or(End::Fault(status.message), End::Exit)
}

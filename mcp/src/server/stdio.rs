//! Serving one client over standard input and output.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, GetExtensions, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixStream, unix::pipe};
use tokio::sync::mpsc;
use toolyard_registry::{CallContext, CancellationToken};

use super::error::ServeError;
use super::flow::Flow;
use super::handler::Handler;
use super::harness_tools::HarnessTools;
use super::shared::Shared;
use crate::lines::{self, Unreadable};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves the context's tools until standard input ends or the context is cancelled.
/// Calls that still run are then cancelled, and each is answered with its result so far.
pub async fn serve_stdio(context: CallContext) -> Result<(), ServeError> {
    let mut shared = Shared::new(context);
    if let Some(harness) = shared.context.host().service::<HarnessTools>() {
        shared.offer_workspaces(&[harness.stdio_owner], harness.max_stdio_workspaces, harness.for_stdio);
    }
    let shared = Arc::new(shared);
    let transport = StandardStreams::open(&shared)?;
    // The SDK waits only 2 s for answers once it is told to close, so it is told only when the calls have ended.
    let close = CancellationToken::new();
    let close_after_calls = async {
        shared.stop().cancelled().await;
        shared.wind_down().await;
        close.cancel();
    };
    let serving = async {
        let outcome = converse(Handler::new(Arc::clone(&shared)), transport, close.clone()).await;
        shared.stop().cancel();
        outcome
    };
    let (outcome, ()) = tokio::join!(serving, close_after_calls);
    if shared.workspaces.is_some() {
        shared.close().await;
    }
    outcome
}

/// Greets the client and answers its requests, until its input ends or `close` is cancelled.
async fn converse(handler: Handler, transport: StandardStreams, close: CancellationToken) -> Result<(), ServeError> {
    match handler.serve_with_ct(transport, close).await {
        Ok(running) => running.waiting().await.map(drop).map_err(|cause| io::Error::other(cause).into()),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(cause) => Err(ServeError::Handshake(cause.to_string())),
    }
}

/// The transport. It answers requests that cannot be read, holds back a client that does not read, and stops the
/// server at the end of the input.
struct StandardStreams {
    lines: AsyncRwTransport<RoleServer, Reader, Writer>,
    /// The answers to requests that could not be read.
    refusals: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
    flow: Flow,
    has_input_ended: bool,
    shared: Arc<Shared>,
}

impl StandardStreams {
    fn open(shared: &Arc<Shared>) -> io::Result<Self> {
        let (reader, writer) = standard_streams()?;
        let (refuse, refusals) = mpsc::unbounded_channel();
        let reader: Reader = Box::new(lines::screened(reader, MAX_MESSAGE_BYTES, move |line| {
            let unreadable = Unreadable::find(line)?;
            if !unreadable.is_request {
                return Some(unreadable.nearest());
            }
            // A request is never mended, since it might write a file or run a command other than the one that was sent.
            refuse.send(ServerJsonRpcMessage::error(unreadable.error, Some(unreadable.id))).ok();
            Some("\n".into())
        }));
        Ok(Self {
            lines: AsyncRwTransport::new(reader, writer).with_max_line_length(MAX_MESSAGE_BYTES),
            refusals,
            flow: Flow::new(),
            has_input_ended: false,
            shared: Arc::clone(shared),
        })
    }

    /// Reads the next message when there is room for it. Dropping the future loses nothing.
    async fn read(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let unanswered = self.flow.room_to_read().await;
            tokio::select! {
                biased;
                Some(refusal) = self.refusals.recv() => {
                    let sending = self.send(refusal);
                    self.shared.tasks.spawn(sending);
                }
                mut message = self.lines.receive() => {
                    if let Some(ClientJsonRpcMessage::Request(request)) = &mut message {
                        // The SDK keeps a request's extensions until its handler has returned.
                        request.request.extensions_mut().insert(unanswered);
                    }
                    return message;
                }
            }
        }
    }
}

impl Transport<RoleServer> for StandardStreams {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let unsent = self.flow.sending(&message);
        let writing = self.lines.send(message);
        async move {
            let written = writing.await;
            drop(unsent);
            written
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        if !self.has_input_ended {
            if let Some(message) = self.read().await {
                return Some(message);
            }
            self.has_input_ended = true;
        }
        // The SDK waits only 5 s for answers once it hears of the end, so it hears only when the calls have ended.
        self.shared.wind_down().await;
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}

/// Opens stdin and stdout. Pipes and sockets go on the reactor, which saves two thread hand-overs a message.
fn standard_streams() -> io::Result<(Reader, Writer)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let input_kind = input.metadata()?.file_type();
    let output_kind = output.metadata()?.file_type();
    if cfg!(target_os = "linux") && input_kind.is_fifo() && output_kind.is_fifo() {
        let (reader, writer) = rmcp::transport::stdio_pipes();
        return Ok((Box::new(reader), Box::new(writer)));
    }
    if input_kind.is_socket() && output_kind.is_socket() {
        return Ok((Box::new(socket(input)?), Box::new(socket(output)?)));
    }
    Ok((Box::new(read_on_a_thread(input)?), Box::new(tokio::io::stdout())))
}

fn socket(file: File) -> io::Result<UnixStream> {
    let stream = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

/// Copies a file or terminal into a pipe. A read that waited in Tokio's own pool would keep the runtime from ending.
fn read_on_a_thread(mut input: File) -> io::Result<pipe::Receiver> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().name("stdin".into()).spawn(move || io::copy(&mut input, &mut writer))?;
    pipe::Receiver::from_owned_fd(reader.into())
}

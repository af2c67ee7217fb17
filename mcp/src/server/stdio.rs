//! Serving one client over standard input and output.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

use rmcp::service::{RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixStream, unix::pipe};
use tokio::sync::mpsc;
use toolyard_registry::CallContext;

use super::handler::Handler;
use super::{ServeError, Shared};
use crate::lines::{self, Unreadable};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves the context's tools until standard input ends or the context is cancelled.
/// Calls that still run are then cancelled and awaited.
pub async fn serve_stdio(context: CallContext) -> Result<(), ServeError> {
    let shared = Arc::new(Shared::new(context));
    let (reader, writer) = standard_streams()?;
    let (refuse, refusals) = mpsc::unbounded_channel();
    // A request is never mended, since it might write a file or run a command that is not the one that was sent.
    let reader: Reader = Box::new(lines::screened(reader, MAX_MESSAGE_BYTES, move |line| {
        let unreadable = Unreadable::find(line)?;
        if !unreadable.is_request {
            return Some(unreadable.nearest());
        }
        refuse.send(TxJsonRpcMessage::<RoleServer>::error(unreadable.error, Some(unreadable.id))).ok();
        Some("\n".into())
    }));
    let lines = AsyncRwTransport::new(reader, writer).with_max_line_length(MAX_MESSAGE_BYTES);
    let transport = Client { lines, refusals, shared: Arc::clone(&shared) };
    let served = Handler::new(Arc::clone(&shared)).serve_with_ct(transport, shared.stop().child_token()).await;
    let outcome = match served {
        Ok(running) => running.waiting().await.map(drop).map_err(|cause| io::Error::other(cause).into()),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(cause) => Err(ServeError::Handshake(cause.to_string())),
    };
    shared.wind_down().await;
    outcome
}

/// Answers requests that cannot be read, and stops the server when the client has gone.
struct Client {
    lines: AsyncRwTransport<RoleServer, Reader, Writer>,
    refusals: mpsc::UnboundedReceiver<TxJsonRpcMessage<RoleServer>>,
    shared: Arc<Shared>,
}

impl Transport<RoleServer> for Client {
    type Error = io::Error;

    fn send(&mut self, item: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        loop {
            tokio::select! {
                biased;
                Some(refusal) = self.refusals.recv() => drop(self.shared.tasks.spawn(self.lines.send(refusal))),
                message = self.lines.receive() => {
                    if message.is_none() {
                        self.shared.stop().cancel();
                    }
                    return message;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}

/// Pipes and sockets go on the reactor, which saves two thread hand-overs a message.
fn standard_streams() -> io::Result<(Reader, Writer)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (input_kind, output_kind) = (input.metadata()?.file_type(), output.metadata()?.file_type());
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

/// A read that waits in Tokio's own pool would keep the runtime from ending.
fn read_on_a_thread(mut input: File) -> io::Result<pipe::Receiver> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().name("stdin".into()).spawn(move || io::copy(&mut input, &mut writer))?;
    pipe::Receiver::from_owned_fd(reader.into())
}

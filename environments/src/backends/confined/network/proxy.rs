//! The HTTP proxy. It tunnels `CONNECT` without opening TLS, and forwards plain HTTP one request to a connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{AllowedHosts, Destination};

use super::inside::Inside;
use super::request::{Answer, Parsed, Response, parse_request, parse_response};
use crate::backends::confined::calls::Calls;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a client may take to send its request's head.
const HEAD_DEADLINE: Duration = Duration::from_secs(60);
/// How long each of a host's addresses may take to accept.
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
/// How long one side of a connection may go on after the other has finished sending.
const HALF_CLOSED_LIFETIME: Duration = Duration::from_secs(300);
/// How long a client may go on sending after the server has finished. Closing at once could discard the response.
const LINGER: Duration = Duration::from_secs(10);
/// The state of a listening socket in `/proc/net/tcp`.
const LISTENING: &str = "0A";

pub(super) struct Proxy {
    pub(super) allowed: Arc<AllowedHosts>,
    pub(super) calls: Arc<Calls>,
    pub(super) inside: Arc<Inside>,
}

impl Proxy {
    pub(super) async fn serve(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut received = Vec::new();
        let Some(request) = timeout(HEAD_DEADLINE, read_head(&mut client, &mut received, parse_request)).await?? else {
            return refuse(client, "400 Bad Request", "This proxy takes CONNECT, and requests for http:// URLs.").await;
        };
        let mut server = match self.connect(&request.destination).await {
            Ok(Some(server)) => server,
            // A program that waits for its own server to start expects a failure, and would take any response for one.
            Ok(None) => return Ok(()),
            Err(refusal) if refusal.kind() == ErrorKind::Blocked => {
                self.calls.note_refusal(&refusal);
                return refuse(client, "403 Forbidden", &refusal.to_string()).await;
            }
            Err(fault) => return refuse(client, "502 Bad Gateway", &fault.to_string()).await,
        };
        match &request.head {
            Some(head) => server.write_all(head).await?,
            None => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
        }
        server.write_all(&received).await?;
        relay(client, server, request.answer).await
    }

    /// Connects to the destination, or returns `None` for a port of loopback at which nobody listens.
    ///
    /// Loopback means the sandbox's own if a server listens there, and the host's otherwise.
    async fn connect(&self, destination: &Destination) -> Result<Option<TcpStream>, ToolError> {
        let loopback = destination.loopback_addresses();
        if let Some(own_server) = self.inside.connect(&loopback).await {
            return Ok(Some(own_server));
        }
        if !loopback.is_empty() && !host_listens_at(destination.port()).await {
            return Ok(None);
        }
        let addresses = self.allowed.admit(destination, self.calls.asker().as_ref()).await?;
        connect_to_any(&addresses).await.map(Some).map_err(|cause| tool_error(format!("{destination}: {cause}.")))
    }
}

/// Whether anything on the host listens at this TCP port. If nothing does, there is nothing to ask a person about.
async fn host_listens_at(port: u16) -> bool {
    let ending = format!(":{port:04X}");
    let is_listener = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().take(4).collect();
        matches!(columns[..], [_, address, _, LISTENING] if address.ends_with(&ending))
    };
    for table in ["/proc/self/net/tcp", "/proc/self/net/tcp6"] {
        if tokio::fs::read_to_string(table).await.is_ok_and(|table| table.lines().any(is_listener)) {
            return true;
        }
    }
    false
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in addresses {
        match timeout(CONNECT_DEADLINE, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(cause)) => failure = cause,
            Err(late) => failure = late.into(),
        }
    }
    Err(failure)
}

/// Reads until `received` starts with a whole head, and takes that off. Returns `None` if it never will.
async fn read_head<T>(
    source: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
    parse: fn(&[u8]) -> Parsed<T>,
) -> io::Result<Option<T>> {
    loop {
        match parse(received) {
            Parsed::Whole(head, length) => {
                received.drain(..length);
                return Ok(Some(head));
            }
            Parsed::Partial if received.len() < MAX_HEAD_BYTES => {}
            Parsed::Partial | Parsed::Malformed => return Ok(None),
        }
        received.reserve(4_096);
        if source.read_buf(received).await? == 0 {
            return Ok(None);
        }
    }
}

async fn refuse(mut client: TcpStream, status: &str, reason: &str) -> io::Result<()> {
    let length = reason.len() + 1;
    let headers = format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{reason}\n").as_bytes()).await?;
    client.shutdown().await?;
    timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await??;
    Ok(())
}

/// Passes bytes both ways until both sides have finished.
pub(super) async fn relay(mut client: TcpStream, mut server: TcpStream, answer: Answer) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, mut to_client) = client.split();
    let (mut from_server, to_server) = server.split();
    let mut upload = std::pin::pin!(pass_on(from_client, to_server));
    let mut download = std::pin::pin!(async {
        if answer == Answer::OneResponse {
            pass_on_response_head(&mut from_server, &mut to_client).await?;
        }
        pass_on(from_server, to_client).await
    });
    tokio::select! {
        // A server may answer and close without reading all of a request, so a failed upload ends nothing.
        _ = &mut upload => timeout(HALF_CLOSED_LIFETIME, download).await?,
        downloaded = &mut download => {
            downloaded?;
            timeout(LINGER, upload).await?
        }
    }
}

async fn pass_on(mut source: impl AsyncRead + Unpin, mut sink: impl AsyncWrite + Unpin) -> io::Result<()> {
    let copied = tokio::io::copy(&mut source, &mut sink).await;
    sink.shutdown().await?;
    copied.map(drop)
}

/// Passes on the head of a response, changed to say that the connection closes. What is not HTTP passes as it is.
async fn pass_on_response_head(
    server: &mut (impl AsyncRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut received = Vec::new();
    loop {
        match read_head(server, &mut received, parse_response).await? {
            Some(Response::Interim(head)) => client.write_all(&head).await?,
            Some(Response::Final(head)) => return client.write_all(&[head, received].concat()).await,
            None => return client.write_all(&received).await,
        }
    }
}

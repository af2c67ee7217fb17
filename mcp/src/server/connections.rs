//! Accepts no more connections than the limit on open files leaves room for.
//!
//! Each connection takes a file descriptor, and so do the commands that its request runs. If connections took them
//! all, no command could start and no request would ever end. So connections get half of the limit, and further
//! clients wait in the kernel's queue, which costs this process nothing.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::serve::Listener;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many clients may wait to be accepted. The system may lower it.
const BACKLOG: u32 = 4_096;
const MAX_CONNECTIONS: usize = 16_384;

/// Listens on the first address of `HOST:PORT` that can be bound.
pub(super) async fn listen(address: &str) -> io::Result<TcpListener> {
    let mut failure = io::Error::new(io::ErrorKind::InvalidInput, "the name has no address");
    for candidate in lookup_host(address).await? {
        match listen_on(candidate) {
            Ok(listener) => return Ok(listener),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

/// Does what `TcpListener::bind` does, but with a backlog that a thousand clients fit into.
fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The room for connections. Clones share it.
#[derive(Clone)]
pub(super) struct Slots {
    free: Arc<Semaphore>,
    total: usize,
}

impl Slots {
    pub(super) fn for_open_file_limit() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let total = usize::try_from(limit / 2).unwrap_or(usize::MAX).clamp(1, MAX_CONNECTIONS);
        Self { free: Arc::new(Semaphore::new(total)), total }
    }

    /// Whether over half of the slots are taken. A connection is then closed after its answer, so that idle ones
    /// cannot keep waiting clients out.
    pub(super) fn are_scarce(&self) -> bool {
        self.free.available_permits() < self.total / 2
    }
}

/// A listener that accepts a connection only when a slot is free.
pub(super) struct LimitedListener {
    pub listener: TcpListener,
    pub slots: Slots,
}

impl Listener for LimitedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let _slot = Arc::clone(&self.slots.free).acquire_owned().await.ok();
        let (stream, peer) = Listener::accept(&mut self.listener).await;
        stream.set_nodelay(true).ok();
        (Connection { stream, _slot }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

/// A client's connection, which holds a slot until it is closed.
pub(super) struct Connection {
    stream: TcpStream,
    _slot: Option<OwnedSemaphorePermit>,
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(task, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}

//! Listens and connects on the sandbox's own loopback.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::AddressFamily;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Mutex;

use crate::backends::confined::namespaces::Namespaces;

const BACKLOG: u32 = 1_024;
/// How long a server inside may take to accept.
const CONNECT_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Inside {
    namespaces: Arc<Namespaces>,
    /// Sockets that have been made in the sandbox and not yet used, since making any costs a fork.
    unused_ipv4: Mutex<Vec<OwnedFd>>,
    unused_ipv6: Mutex<Vec<OwnedFd>>,
}

impl Inside {
    pub(super) fn new(namespaces: Arc<Namespaces>) -> Self {
        Self { namespaces, unused_ipv4: Mutex::default(), unused_ipv6: Mutex::default() }
    }

    pub(super) async fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket_for(address).await?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }

    /// Connects to the first of the addresses at which a server of the sandbox listens.
    pub(super) async fn connect(&self, addresses: &[SocketAddr]) -> Option<TcpStream> {
        for &address in addresses {
            if let Ok(socket) = self.socket_for(address).await
                && let Ok(Ok(stream)) = tokio::time::timeout(CONNECT_DEADLINE, socket.connect(address)).await
                // With nobody listening, a connection can meet itself if it is given the very port that it asks for.
                && stream.local_addr().is_ok_and(|own| own.port() != address.port())
            {
                return Some(stream);
            }
        }
        None
    }

    async fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let (family, unused) = match address {
            SocketAddr::V4(_) => (AddressFamily::INET, &self.unused_ipv4),
            SocketAddr::V6(_) => (AddressFamily::INET6, &self.unused_ipv6),
        };
        let mut unused = unused.lock().await;
        if unused.is_empty() {
            let namespaces = Arc::clone(&self.namespaces);
            *unused = tokio::task::spawn_blocking(move || namespaces.tcp_sockets(family)).await??;
        }
        let socket = unused.pop().ok_or(io::ErrorKind::NotFound)?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }
}

//! The sandbox's two doors: a proxy that leads out to the allowed hosts, and published ports that lead in.
//!
//! The sandbox has nothing but its own loopback. This process holds sockets that belong to that network, so it serves
//! both doors itself.

mod inside;
mod proxy;
mod request;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use toolyard_registry::AllowedHosts;

use self::inside::Inside;
use self::proxy::{Proxy, relay};
use super::calls::Calls;
use super::namespaces::Namespaces;
use super::variables::PROXY_PORT;

/// How many connections each door serves at once. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
/// How long a door rests after it could not accept, as when this process is out of descriptors.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// Opens the doors. Dropping the returned tasks closes them, with all their connections.
pub(super) async fn open(
    namespaces: Arc<Namespaces>,
    allowed: Arc<AllowedHosts>,
    calls: Arc<Calls>,
    published_ports: &[u16],
) -> io::Result<JoinSet<()>> {
    let inside = Arc::new(Inside::new(namespaces));
    let mut doors = JoinSet::new();
    let listener = inside.listen((Ipv4Addr::LOCALHOST, PROXY_PORT).into()).await?;
    let proxy = Arc::new(Proxy { allowed, calls, inside: Arc::clone(&inside) });
    doors.spawn(serve(listener, move |client| Arc::clone(&proxy).serve(client)));

    for &port in published_ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| {
            io::Error::other(format!("port {port} of terminal.confined_ports cannot be published: {cause}"))
        })?;
        let inside = Arc::clone(&inside);
        doors.spawn(serve(listener, move |visitor| lead_in(visitor, port, Arc::clone(&inside))));
    }
    Ok(doors)
}

async fn serve<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut connections = JoinSet::new();
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        while connections.try_join_next().is_some() {}
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            continue;
        };
        let connection = handle(stream);
        connections.spawn(async move {
            if let Err(cause) = connection.await {
                tracing::debug!("a connection of the sandbox ended early: {cause}");
            }
            drop(place);
        });
    }
}

/// Joins a visitor of a published port to the server that has that port inside.
async fn lead_in(visitor: TcpStream, port: u16, inside: Arc<Inside>) -> io::Result<()> {
    let addresses: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let server = inside.connect(&addresses).await.ok_or(io::ErrorKind::ConnectionRefused)?;
    relay(visitor, server, request::Answer::Opaque).await
}

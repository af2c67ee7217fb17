//! An engine for tests, which gives a fixed answer to each request.

use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

use super::engine::Engine;
use super::socket::read_head;

pub(super) struct StandIn {
    pub(super) engine: Engine,
    _folder: TempDir,
    _server: AbortOnDropHandle<()>,
}

/// Starts an engine that sends what `answer` makes of a request's head, and then ends its side of the connection.
pub(super) fn start(answer: impl Fn(&str) -> String + Send + 'static) -> StandIn {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("engine");
    let listener = UnixListener::bind(&socket).unwrap();
    let server = tokio::spawn(async move {
        let mut open_connections = Vec::new();
        loop {
            let mut connection = BufReader::new(listener.accept().await.unwrap().0);
            let head = String::from_utf8(read_head(&mut connection).await.unwrap()).unwrap();
            connection.write_all(answer(&head).as_bytes()).await.unwrap();
            connection.shutdown().await.unwrap();
            open_connections.push(connection);
        }
    });
    let variables = [("DOCKER_HOST".to_owned(), format!("unix://{}", socket.display()))].into();
    StandIn { engine: Engine::new(&variables).unwrap(), _folder: folder, _server: AbortOnDropHandle::new(server) }
}

pub(super) fn reply(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

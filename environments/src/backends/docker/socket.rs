//! The two requests that go to the engine's socket directly, because bollard misreads Podman's answers to them.

use std::io;
use std::path::Path;
use std::time::Duration;

use bollard::errors::Error as EngineError;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

pub(super) const REQUEST_DEADLINE: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 100;
const MAX_REFUSAL_BYTES: u64 = 64 << 10;

/// Lists all containers that pass the filters, as the engine words them.
pub(super) async fn list_containers(socket: &Path, filters: &Value) -> Result<Vec<Value>, EngineError> {
    let escaped: String = filters.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
    // An answer in HTTP/1.0 has no chunks, and ends with the connection.
    let request = format!("GET /containers/json?all=true&filters={escaped} HTTP/1.0\r\nHost: docker\r\n\r\n");
    in_time(async {
        let mut body = Vec::new();
        send(socket, &request).await?.read_to_end(&mut body).await?;
        Ok(serde_json::from_slice(&body)?)
    })
    .await
}

/// Starts an exec that has a terminal, and returns the connection, which carries the terminal's bytes as they are.
///
/// Podman never puts these bytes in frames, and bollard takes a read that starts with 0, 1 or 2 for a frame's header.
pub(super) async fn start_terminal(socket: &Path, exec: &str) -> Result<BufReader<UnixStream>, EngineError> {
    let body = r#"{"Detach":false,"Tty":true}"#;
    let request = format!(
        "POST /exec/{exec}/start HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    in_time(send(socket, &request)).await
}

async fn in_time<T>(request: impl Future<Output = Result<T, EngineError>>) -> Result<T, EngineError> {
    timeout(REQUEST_DEADLINE, request).await.unwrap_or(Err(EngineError::RequestTimeoutError))
}

/// Sends a request and reads the head of the answer. The rest is left in the connection, unless it is a refusal.
async fn send(socket: &Path, request: &str) -> Result<BufReader<UnixStream>, EngineError> {
    let mut connection = BufReader::new(UnixStream::connect(socket).await?);
    connection.write_all(request.as_bytes()).await?;
    let head = read_head(&mut connection).await?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    let status_code = response.code.unwrap_or_default();
    if matches!(status_code, 101 | 200) {
        return Ok(connection);
    }
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: Option<u64> = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
    let mut body = Vec::new();
    connection.take(length.unwrap_or(0).min(MAX_REFUSAL_BYTES)).read_to_end(&mut body).await?;
    let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = refusal["message"].as_str().map_or_else(|| format!("it answered {status_code}"), str::to_owned);
    Err(EngineError::DockerResponseServerError { status_code, message })
}

pub(super) async fn read_head(connection: &mut BufReader<UnixStream>) -> io::Result<Vec<u8>> {
    let mut limited = connection.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the engine's answer broke off"));
        }
    }
    Ok(head)
}

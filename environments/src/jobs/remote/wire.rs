//! What is said over the socket: one request, and then replies until the connection closes. Each is a line of JSON.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// No message comes near this, since a job keeps only its latest output and a listing has one message for each job.
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    List,
    /// Sends the output of the job with this id, until it ends.
    Follow(String),
    Kill(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    Job(JobSummary),
    Output { text: String, lost_bytes: u64 },
    Failed(String),
}

/// A job of a running toolyard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// The job's session id.
    pub id: String,
    /// One of `running`, `exited`, `killed`, `timed_out`, `kill_failed` and `lost`.
    pub status: String,
    /// The exit code of a job that has ended by itself.
    pub exit_code: Option<i32>,
    /// The start of the command, with secrets masked.
    pub command: String,
    /// The directory that it started in.
    pub directory: String,
    /// The machine or service that it runs on.
    pub place: String,
    /// The agent that started it.
    pub agent: String,
    /// When it started, in seconds since 1970.
    pub started_at: i64,
    /// How long it has run.
    pub seconds: i64,
    /// The process id of the toolyard that owns it.
    pub toolyard_pid: u32,
}

pub(super) async fn send(writer: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line).await
}

/// Reads the next message, or `None` if the other side has closed the connection.
pub(super) async fn receive<T: DeserializeOwned>(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    if reader.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&line)?))
}

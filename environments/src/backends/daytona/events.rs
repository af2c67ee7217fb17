//! Reads the server-sent events of a process's log.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use crate::Event;

const MAX_EVENT_BYTES: usize = 16 << 20;
/// The signals in the order of their numbers on Linux, from 1.
const SIGNALS: [&str; 15] =
    ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"];

/// How far a log has been read. It outlasts a connection.
#[derive(Default)]
pub(super) struct Log {
    /// Where to resume.
    pub(super) cursor: Option<String>,
    pub(super) exit_code: Option<i32>,
    pub(super) finished: bool,
}

/// Returns the exit code that a shell would give for a process record, once the process has ended.
pub(super) fn exit_code(record: &Value) -> Option<i32> {
    let name = record["signal"].as_str().map(|name| name.trim_start_matches("SIG"));
    let signal = SIGNALS.into_iter().zip(129..).find_map(|(known, code)| (Some(known) == name).then_some(code));
    signal.or_else(|| record["exitCode"].as_i64()?.try_into().ok())
}

impl Log {
    /// Passes the output in one connection's chunks to `deliver`, until they or the log end.
    ///
    /// An event that a cut connection left unfinished is dropped. It comes again after the cursor.
    pub(super) async fn read<F: Future<Output = ()>>(
        &mut self,
        chunks: impl Stream<Item = Bytes>,
        mut deliver: impl FnMut(Event) -> F,
    ) -> Result<(), String> {
        // The parser would hold an event of any length, so the bytes since the last one are counted here.
        let unparsed_bytes = AtomicUsize::new(0);
        let capped = chunks.map(|chunk| {
            if unparsed_bytes.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_EVENT_BYTES {
                return Err(io::Error::other(format!("an event has more than {} MiB", MAX_EVENT_BYTES >> 20)));
            }
            Ok(chunk)
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(capped));
        while !self.finished
            && let Some(event) = events.next().await
        {
            unparsed_bytes.store(0, Ordering::Relaxed);
            let event = event.map_err(|cause| format!("Daytona's log cannot be read: {cause}"))?;
            if let Some(output) = self.take_in(event)? {
                deliver(output).await;
            }
        }
        Ok(())
    }

    /// Moves the cursor past an event, and returns the output that it holds.
    fn take_in(&mut self, event: Sse) -> Result<Option<Event>, String> {
        let kind = event.event.unwrap_or_default();
        if !matches!(kind.as_str(), "log" | "state" | "eof" | "warning" | "error") {
            return Ok(None);
        }
        let garbled = || format!("Daytona sent a garbled {kind} event");
        let fields: Value = serde_json::from_str(&event.data.unwrap_or_default()).map_err(|_| garbled())?;
        let cursor = fields["cursor"].as_str().map(str::to_owned).or(event.id);
        self.cursor = Some(cursor.ok_or_else(garbled)?);
        match kind.as_str() {
            "state" => self.exit_code = exit_code(&fields),
            "eof" => self.finished = true,
            "warning" => {
                return Err("Daytona dropped output before it could be read; send large output to a file".into());
            }
            "error" => return Err(format!("Daytona's log failed: {}", fields["message"])),
            _ => {
                let bytes = fields["data"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
                let bytes = bytes.ok_or_else(garbled)?.into();
                return Ok(match fields["channel"].as_str() {
                    Some("stdout" | "pty") => Some(Event::Stdout(bytes)),
                    Some("stderr") => Some(Event::Stderr(bytes)),
                    _ => None,
                });
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAM: &str = concat!(
        ": keep-alive\n\n",
        "event: log\r\nid: 1\r\ndata: {\"channel\":\"stdout\",\r\ndata: \"data\":\"AP8=\"}\r\n\r\n",
        "event: news\ndata: anything\n\n",
        "event:log\ndata:{\"cursor\":\"2\",\"channel\":\"stderr\",\"data\":\"aGk=\"}\n\n",
        "event: state\ndata: {\"cursor\":\"3\",\"signal\":\"SIGKILL\",\"exitCode\":-1}\n\n",
        "event: eof\ndata: {\"cursor\":\"3\"}\n\n",
    );

    async fn read(log: &mut Log, text: &str, chunk_size: usize) -> Result<Vec<Event>, String> {
        let chunks = futures_util::stream::iter(text.as_bytes().chunks(chunk_size).map(Bytes::copy_from_slice));
        let mut output = Vec::new();
        let collect = |event| {
            output.push(event);
            std::future::ready(())
        };
        log.read(chunks, collect).await?;
        Ok(output)
    }

    #[tokio::test]
    async fn a_log_reads_the_same_however_it_is_chunked() {
        for size in 1..=STREAM.len() {
            let mut log = Log::default();
            let output = read(&mut log, STREAM, size).await.unwrap();
            assert_eq!(output, [Event::Stdout(vec![0, 255].into()), Event::Stderr("hi".into())]);
            assert_eq!((log.cursor.as_deref(), log.exit_code, log.finished), (Some("3"), Some(137), true));
        }
    }

    #[tokio::test]
    async fn half_an_event_does_not_move_the_cursor() {
        let mut log = Log::default();
        let second = STREAM.find("event:log").unwrap();
        read(&mut log, &STREAM[..second + 40], 64).await.unwrap();
        assert_eq!(log.cursor.as_deref(), Some("1"));
        assert_eq!(read(&mut log, &STREAM[second..], 64).await.unwrap(), [Event::Stderr("hi".into())]);
    }

    #[tokio::test]
    async fn output_that_the_service_dropped_is_an_error() {
        let warning = "event: warning\ndata: {\"cursor\":\"1\",\"firstAvailableCursor\":\"9\"}\n\n";
        assert!(read(&mut Log::default(), warning, 64).await.unwrap_err().contains("dropped output"));
    }

    #[tokio::test]
    async fn an_endless_event_is_an_error() {
        let endless = "x".repeat(MAX_EVENT_BYTES + (2 << 20));
        assert!(read(&mut Log::default(), &endless, 1 << 20).await.unwrap_err().contains("more than 16 MiB"));
    }
}

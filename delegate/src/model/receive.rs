//! Reads a server's response, whether it is a stream of events or one JSON document.

use std::io;
use std::pin::pin;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use sse_stream::SseStream;

use super::body;
use super::messages::{Piece, PieceListener};
use super::refusal::Refusal;
use super::stream::{Assembler, Ending};

const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// Each token of a stream comes in an event of its own, so a stream is far longer than the same reply as a document.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// The ways in which a stream can start.
const EVENT_FIELDS: [&str; 5] = ["data:", "event:", "id:", "retry:", ":"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The body of a response that reports no failure.
pub(super) struct Body {
    pub(super) json: Value,
    /// The text of a document, to quote if it is no reply.
    pub(super) text: String,
    pub(super) was_streamed: bool,
}

/// Why one attempt gave no reply.
pub(super) enum Failure {
    Transport(reqwest::Error),
    Refused(Refusal),
    BrokeOff,
    TooLong { limit: usize },
    NotAReply(String),
}

/// Reads a response to its end. The listener hears the text of a stream as it arrives.
///
/// Gateways ignore `stream` and mislabel what they send, so the first bytes decide how a body is read.
pub(super) async fn receive(
    mut response: Response,
    assembler: &mut dyn Assembler,
    listener: &mut PieceListener<'_>,
) -> Result<Body, Failure> {
    let status = response.status();
    let mut received = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::Transport)? {
        if received.len() + chunk.len() > MAX_DOCUMENT_BYTES {
            return Err(Failure::TooLong { limit: MAX_DOCUMENT_BYTES });
        }
        received.extend_from_slice(&chunk);
        let start = content_of(&received);
        if status.is_success() && EVENT_FIELDS.iter().any(|field| start.starts_with(field.as_bytes())) {
            let rest = response.bytes_stream().map_ok(Vec::from);
            let chunks = stream::iter([Ok(start.to_vec())]).chain(rest);
            let json = read_events(chunks, assembler, listener).await?;
            return Ok(Body { json, text: String::new(), was_streamed: true });
        }
    }
    read_document(status, String::from_utf8_lossy(content_of(&received)).into_owned())
}

/// Skips what comes before the content. Gateways send blank lines to keep a connection open.
fn content_of(body: &[u8]) -> &[u8] {
    body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body).trim_ascii_start()
}

fn read_document(status: StatusCode, text: String) -> Result<Body, Failure> {
    let json = match body::parse(&text) {
        // A gateway sends its 200 early, and can only break off when the upstream then fails.
        Err(cause) if cause.is_eof() && status.is_success() => return Err(Failure::BrokeOff),
        parsed => parsed.unwrap_or_default(),
    };
    let failure = if status.is_success() { body::failure_within(&json) } else { Some((status, &json)) };
    match failure {
        Some((status, report)) => Err(Failure::Refused(Refusal::read(status, report, &text))),
        None => Ok(Body { json, text, was_streamed: false }),
    }
}

/// Reads server-sent events, and returns the body that the server would have sent without streaming.
async fn read_events(
    chunks: impl Stream<Item = reqwest::Result<Vec<u8>>> + Send,
    assembler: &mut dyn Assembler,
    listener: &mut PieceListener<'_>,
) -> Result<Value, Failure> {
    let mut received = 0;
    let capped = chunks.map_err(io::Error::other).map(move |chunk| {
        let chunk = chunk?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(chunk) }
    });
    // Some servers leave out the blank line that ends their last event.
    let terminated = capped.chain(stream::iter([io::Result::Ok(b"\n\n".to_vec())]));
    let mut events = pin!(SseStream::from_bytes_stream(terminated.map_ok(io::Cursor::new)));

    let mut ending = Ending::Unannounced;
    // A failure that comes after the reply is whole does no harm, so the assembler has the last word.
    let mut failure = Failure::BrokeOff;
    while !assembler.has_ended() {
        let data = match events.next().await {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(cause)) => {
                failure = unwrap_failure(cause);
                break;
            }
            None => break,
        };
        if data.trim() == "[DONE]" {
            ending = Ending::Announced;
            break;
        }
        if data.trim().is_empty() {
            continue;
        }
        let Ok(event) = body::parse(&data) else { break };
        if let Some((status, report)) = body::failure_in_event(&event) {
            return Err(Failure::Refused(Refusal::read(status, report, &data)));
        }
        let text = assembler.push(&event);
        if !text.is_empty() {
            listener(Piece::Text(text));
        }
    }
    assembler.finish(ending).ok_or(failure)
}

/// Finds the cause that the parser of events has wrapped.
fn unwrap_failure(error: sse_stream::Error) -> Failure {
    let sse_stream::Error::Body(cause) = error else { return Failure::BrokeOff };
    let Ok(cause) = cause.downcast::<io::Error>() else { return Failure::BrokeOff };
    if cause.kind() == io::ErrorKind::FileTooLarge {
        return Failure::TooLong { limit: MAX_STREAM_BYTES };
    }
    (*cause).downcast().map_or(Failure::BrokeOff, Failure::Transport)
}

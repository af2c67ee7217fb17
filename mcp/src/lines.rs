//! Handles messages that other languages write and `serde_json` refuses: half a surrogate pair, `NaN`, bytes that are
//! not UTF-8, deep nesting. The SDK drops such a line in silence, which would leave its call waiting.

use std::io::{self, Cursor};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rmcp::ErrorData;
use rmcp::model::RequestId;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use crate::envelope;

/// A request or an answer that cannot be parsed as it stands.
pub(crate) struct Unreadable {
    pub id: RequestId,
    pub is_request: bool,
    pub error: ErrorData,
    mended: String,
}

#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
    method: Option<IgnoredAny>,
}

impl Unreadable {
    /// Examines a message. Returns `None` if it is sound JSON, or has no id, so that nobody can be waiting for it.
    pub(crate) fn find(message: &[u8]) -> Option<Self> {
        Self::new(message, &serde_json::from_slice::<Value>(message).err()?)
    }

    fn new(message: &[u8], cause: &serde_json::Error) -> Option<Self> {
        if !message.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let mended = mend(&String::from_utf8_lossy(message))?;
        let Envelope { id, method } = serde_json::from_str(&mended).ok()?;
        let error = ErrorData::parse_error(format!("the message is not JSON that can be read: {cause}"), None);
        Some(Self { id, is_request: method.is_some(), error, mended })
    }

    /// Returns the nearest line that can be read, or else an error in place of the answer.
    pub(crate) fn nearest(self) -> String {
        match serde_json::from_str(&self.mended) {
            Ok(message) => envelope::repaired(message).unwrap_or(self.mended),
            Err(_) if self.is_request => self.mended,
            Err(_) => format!("{}\n", json!({"jsonrpc": "2.0", "id": self.id, "error": self.error})),
        }
    }
}

/// What to read in place of an outside server's message, if the SDK would drop it.
pub(crate) fn replacement(message: &[u8]) -> Option<String> {
    match serde_json::from_slice(message) {
        Ok(message) => envelope::repaired(message),
        Err(cause) => Unreadable::new(message, &cause).map(Unreadable::nearest),
    }
}

/// Replaces half a surrogate pair with U+FFFD, and `NaN` or `Infinity` with `null`.
fn mend(text: &str) -> Option<String> {
    // Each pattern captures what is to be replaced. Its other branches match look-alikes, so that those are skipped:
    // whole pairs and other escapes in the first, and strings in the second.
    static HALF_PAIR: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.").ok());
    static NOT_A_NUMBER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(-?Infinity|NaN)"#).ok());

    let text = replace_captured(HALF_PAIR.as_ref()?, text, "\u{fffd}");
    Some(replace_captured(NOT_A_NUMBER.as_ref()?, &text, "null"))
}

/// Replaces those matches of `pattern` in which its group took part.
fn replace_captured(pattern: &Regex, text: &str, substitute: &str) -> String {
    let choose = |found: &Captures| match found.get(1) {
        Some(_) => substitute.to_owned(),
        None => found[0].to_owned(),
    };
    pattern.replace_all(text, choose).into_owned()
}

/// Passes on the lines of `input`, but for those that `substitute` replaces. A line over the limit passes in pieces.
pub(crate) fn screened<F: Fn(&[u8]) -> Option<String> + Send + 'static>(
    input: impl AsyncRead + Send + Unpin + 'static,
    max_bytes: usize,
    substitute: F,
) -> impl AsyncRead + Send + Unpin {
    let next = move |(mut input, substitute): (BufReader<_>, F)| async move {
        let mut line = Vec::new();
        (&mut input).take(max_bytes as u64).read_until(b'\n', &mut line).await?;
        if line.is_empty() {
            return io::Result::Ok(None);
        }
        if line.ends_with(b"\n")
            && let Some(replacement) = substitute(&line)
        {
            line = replacement.into_bytes();
        }
        Ok(Some((Cursor::new(line), (input, substitute))))
    };
    StreamReader::new(Box::pin(futures_util::stream::try_unfold((BufReader::new(input), substitute), next)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nearest(result: &[u8]) -> Value {
        let line = [br#"{"result": "#, result, br#", "id": 1}"#].concat();
        serde_json::from_str(&replacement(&line).unwrap()).unwrap()
    }

    #[test]
    fn only_what_cannot_be_read_is_changed() {
        let mended = nearest(br#"["\ud83d\ude00\ud83d", "\\ud83d \" NaN", NaN, -Infinity]"#);
        assert_eq!(mended["result"], json!(["😀\u{fffd}", "\\ud83d \" NaN", null, null]));
        assert_eq!(nearest(b"\"caf\xe9\"")["result"], "caf\u{fffd}");
        let sound = r#"{"jsonrpc": "2.0", "id": 1, "result": {}}"#;
        for line in [sound, "Starting...", "{'id': 1}", r#"{"method": "m", "params": NaN}"#] {
            assert!(replacement(line.as_bytes()).is_none(), "{line}");
        }
    }

    #[test]
    fn an_answer_that_is_too_deep_becomes_an_error() {
        let answer = nearest(("[".repeat(10_000) + &"]".repeat(10_000)).as_bytes());
        assert_eq!(json!([answer["id"], answer["error"]["code"]]), json!([1, -32700]));
    }
}

//! Messages that `serde_json` refuses and other languages write: half a surrogate pair, `NaN`, bytes that are not
//! UTF-8, deep nesting. The SDK drops such a line in silence, and whoever waits for its answer would wait on.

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
    /// There is none for sound JSON, nor for a message that nobody can be waiting for.
    pub(crate) fn find(message: &[u8]) -> Option<Self> {
        Self::new(message, &serde_json::from_slice::<Value>(message).err()?)
    }

    fn new(message: &[u8], cause: &serde_json::Error) -> Option<Self> {
        let message = Some(message).filter(|message| message.trim_ascii_start().starts_with(b"{"))?;
        let mended = mend(&String::from_utf8_lossy(message))?;
        let Envelope { id, method } = serde_json::from_str(&mended).ok()?;
        let error = ErrorData::parse_error(format!("the message is not JSON that can be read: {cause}"), None);
        Some(Self { id, is_request: method.is_some(), error, mended })
    }

    /// The nearest line that can be read, or else an error in place of the answer.
    pub(crate) fn nearest(self) -> String {
        match serde_json::from_str(&self.mended) {
            Ok(message) => envelope::straightened(message).unwrap_or(self.mended),
            Err(_) if self.is_request => self.mended,
            Err(_) => format!("{}\n", json!({"jsonrpc": "2.0", "id": self.id, "error": self.error})),
        }
    }
}

/// What to read in place of an outside server's message, if the SDK would drop it.
pub(crate) fn replacement(message: &[u8]) -> Option<String> {
    match serde_json::from_slice(message) {
        Ok(message) => envelope::straightened(message),
        Err(cause) => Unreadable::new(message, &cause).map(Unreadable::nearest),
    }
}

fn mend(text: &str) -> Option<String> {
    static PATTERNS: LazyLock<Option<(Regex, Regex)>> = LazyLock::new(|| {
        let half_pair = r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.";
        Regex::new(half_pair).ok().zip(Regex::new(r#""(?:[^"\\]|\\.)*"|(-?Infinity|NaN)"#).ok())
    });
    let replace = |pattern: &Regex, text: &str, substitute: &str| {
        let choose = |found: &Captures| if found.get(1).is_some() { substitute } else { &found[0] }.to_owned();
        pattern.replace_all(text, choose).into_owned()
    };
    let (half_pair, no_number) = PATTERNS.as_ref()?;
    Some(replace(no_number, &replace(half_pair, text, "\u{fffd}"), "null"))
}

/// The same lines, but for those that `substitute` replaces. A line over the limit passes in pieces.
pub(crate) fn screened(
    input: impl AsyncRead + Send + Unpin + 'static,
    max_bytes: usize,
    substitute: impl Fn(&[u8]) -> Option<String> + Send + 'static,
) -> impl AsyncRead + Send + Unpin {
    let next = move |(mut input, substitute): (BufReader<_>, _)| async move {
        let mut line = Vec::new();
        if (&mut input).take(max_bytes as u64).read_until(b'\n', &mut line).await? == 0 {
            return io::Result::Ok(None);
        }
        let replaced = Some(line.as_slice()).filter(|line| line.ends_with(b"\n")).and_then(&substitute);
        let line = replaced.map_or(line, String::into_bytes);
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

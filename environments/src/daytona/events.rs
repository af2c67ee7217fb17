//! Reads the server-sent events of a process's log.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::Event;

const MAX_EVENT_BYTES: usize = 16 << 20;
/// Linux's numbers, from 1.
const SIGNALS: [&str; 15] =
    ["HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"];

/// How far a log has been read. It outlasts a connection.
#[derive(Default)]
pub(super) struct Log {
    /// Where to resume.
    pub(super) cursor: Option<String>,
    pub(super) exit_code: Option<i32>,
    pub(super) finished: bool,
    partial: Partial,
}

#[derive(Default)]
struct Partial {
    line: Vec<u8>,
    kind: String,
    id: Option<String>,
    data: Vec<u8>,
}

/// The shell's code for a process record, once it has ended.
pub(super) fn exit_code(record: &Value) -> Option<i32> {
    let name = record["signal"].as_str().map(|name| name.trim_start_matches("SIG"));
    let signal = SIGNALS.into_iter().zip(129..).find_map(|(known, code)| (Some(known) == name).then_some(code));
    signal.or_else(|| record["exitCode"].as_i64()?.try_into().ok())
}

impl Log {
    /// Forgets an event that a cut connection left unfinished; it comes again after the cursor.
    pub(super) fn reconnect(&mut self) {
        self.partial = Partial::default();
    }

    /// The output in the events that this chunk completes.
    pub(super) fn feed(&mut self, chunk: &[u8]) -> Result<Vec<Event>, String> {
        let mut output = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.partial.line.extend_from_slice(piece);
            if self.partial.line.len() + self.partial.data.len() > MAX_EVENT_BYTES {
                return Err(format!("Daytona sent a log event of more than {} MiB", MAX_EVENT_BYTES >> 20));
            }
            if !piece.ends_with(b"\n") {
                continue;
            }
            let line = std::mem::take(&mut self.partial.line);
            let field = |name: &[u8]| line.strip_prefix(name).map(<[u8]>::trim_ascii);
            if let Some(data) = field(b"data:") {
                self.partial.data.extend_from_slice(data);
            } else if let Some(kind) = field(b"event:") {
                self.partial.kind = String::from_utf8_lossy(kind).into();
            } else if let Some(id) = field(b"id:") {
                self.partial.id = Some(String::from_utf8_lossy(id).into());
            } else if line.trim_ascii().is_empty() {
                output.extend(self.finish_event()?);
            }
        }
        Ok(output)
    }

    fn finish_event(&mut self) -> Result<Option<Event>, String> {
        let Partial { kind, id, data, .. } = std::mem::take(&mut self.partial);
        if !matches!(kind.as_str(), "log" | "state" | "eof" | "warning" | "error") {
            return Ok(None);
        }
        let garbled = || format!("Daytona sent a garbled {kind} event");
        let fields: Value = serde_json::from_slice(&data).map_err(|_| garbled())?;
        self.cursor = Some(fields["cursor"].as_str().map(str::to_owned).or(id).ok_or_else(garbled)?);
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

    #[test]
    fn a_log_reads_the_same_however_it_is_chunked() {
        for size in 1..=STREAM.len() {
            let mut log = Log::default();
            let output: Vec<_> = STREAM.as_bytes().chunks(size).flat_map(|chunk| log.feed(chunk).unwrap()).collect();
            assert_eq!(output, [Event::Stdout(vec![0, 255].into()), Event::Stderr("hi".into())]);
            assert_eq!((log.cursor.as_deref(), log.exit_code, log.finished), (Some("3"), Some(137), true));
        }
    }

    #[test]
    fn half_an_event_does_not_move_the_cursor() {
        let (mut log, second) = (Log::default(), STREAM.find("event:log").unwrap());
        log.feed(&STREAM.as_bytes()[..second + 40]).unwrap();
        assert_eq!(log.cursor.as_deref(), Some("1"));
        log.reconnect();
        assert_eq!(log.feed(&STREAM.as_bytes()[second..]).unwrap(), [Event::Stderr("hi".into())]);
    }

    #[test]
    fn output_that_the_service_dropped_is_an_error() {
        let warning = b"event: warning\ndata: {\"cursor\":\"1\",\"firstAvailableCursor\":\"9\"}\n\n";
        assert!(Log::default().feed(warning).unwrap_err().contains("dropped output"));
    }
}

//! Proves that a command has begun in a container, and tells which run of the container it is in.
//!
//! An engine's complaint arrives like any other output, so each command is wrapped in a bash that first prints a
//! greeting. The greeting holds the start time of process 1, which changes whenever the container is restarted.

use async_trait::async_trait;
use bytes::Bytes;

use crate::{ChannelKind, Error, Event, Process, StdinWriter};

/// Prints [`OPENING_BYTE`], field 22 of `/proc/1/stat` and [`CLOSING_BYTE`], and then becomes the command.
const GREETER: &str =
    r#"read -r stat 2>/dev/null </proc/1/stat; fields=(${stat##*) }); printf '\5%s\6' "${fields[19]}" && exec "$@""#;
const OPENING_BYTE: char = '\u{5}';
const CLOSING_BYTE: u8 = 6;
const MAX_COMPLAINT_BYTES: usize = 1_000;

/// What became of an attempt to start a command.
pub(crate) enum Attempt {
    /// The command has begun, in the run of the container that has this start time.
    Begun { process: Box<dyn Process>, container_start: String },
    /// The command certainly did not begin. This is what the engine said.
    Refused(String),
}

/// Returns the words that run `command` behind a greeting.
pub(crate) fn with_greeting<'a>(command: &[&'a str]) -> Vec<&'a str> {
    [&["bash", "-pc", GREETER, "bash"], command].concat()
}

/// Reads up to the end of the greeting. An error means that the command may have begun.
pub(crate) async fn await_greeting(mut process: Box<dyn Process>, kind: ChannelKind) -> Result<Attempt, Error> {
    let mut stdout = String::new();
    let mut stderr = String::new();
    loop {
        match process.next().await {
            Ok(Event::Stdout(bytes)) => {
                let Some(end) = memchr::memchr(CLOSING_BYTE, &bytes) else {
                    append_capped(&mut stdout, &bytes);
                    continue;
                };
                stdout += &String::from_utf8_lossy(&bytes[..end]);
                let container_start = stdout.rsplit(OPENING_BYTE).next().unwrap_or_default().to_owned();
                let process = Box::new(Greeted { early_output: bytes.slice(end + 1..), process });
                return Ok(Attempt::Begun { process, container_start });
            }
            Ok(Event::Stderr(bytes)) => append_capped(&mut stderr, &bytes),
            // A command on a terminal begins by itself, so the greeting may be all that was lost.
            Err(cause) if kind == ChannelKind::Pty && stdout.is_empty() && stderr.is_empty() => return Err(cause),
            Err(Error::Lost(cause)) if stdout.is_empty() && stderr.is_empty() => return Ok(Attempt::Refused(cause)),
            Ok(Event::Exit(_)) | Err(_) => return Ok(Attempt::Refused(format!("{stdout}{stderr}").trim().to_owned())),
        }
    }
}

fn append_capped(text: &mut String, bytes: &[u8]) {
    if text.len() < MAX_COMPLAINT_BYTES {
        *text += &String::from_utf8_lossy(bytes);
    }
}

/// A process whose greeting has been read.
struct Greeted {
    /// Output that arrived together with the greeting.
    early_output: Bytes,
    process: Box<dyn Process>,
}

#[async_trait]
impl Process for Greeted {
    async fn next(&mut self) -> Result<Event, Error> {
        if self.early_output.is_empty() {
            return self.process.next().await;
        }
        Ok(Event::Stdout(std::mem::take(&mut self.early_output)))
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}

//! The line with which every script names its shell's process id, before anything else runs.

use std::time::Duration;

use bytes::Bytes;

use crate::{Event, Process};

/// Bash that prints the greeting on stderr.
pub(crate) const PRINT_GREETING: &str = r"printf '\036toolyard %d\n' $$ >&2; ";
/// How long a kill waits for a script that has only just been sent to greet.
pub(crate) const GREETING_PATIENCE: Duration = Duration::from_secs(2);

const OPENING: &[u8] = b"\x1etoolyard ";
const MAX_NOISE_BYTES: usize = 64 << 10;

/// A greeting that has arrived.
pub(crate) struct Greeting {
    /// The id of the script's shell, unless the line was garbled.
    pub(crate) root: Option<u32>,
    /// The script's own output that came with the greeting.
    pub(crate) rest: Bytes,
}

/// Looks for the greeting in a script's first output, which may begin with bash's start-up warnings.
#[derive(Default)]
pub(crate) struct GreetingFinder {
    seen: Vec<u8>,
}

impl GreetingFinder {
    /// Takes the next bytes, and returns the greeting if they complete it.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Option<Greeting> {
        self.seen.drain(..self.seen.len().saturating_sub(MAX_NOISE_BYTES));
        self.seen.extend_from_slice(bytes);
        let id_start = memchr::memmem::find(&self.seen, OPENING)? + OPENING.len();
        let line_end = id_start + memchr::memchr(b'\n', &self.seen[id_start..])?;
        let root = String::from_utf8_lossy(&self.seen[id_start..line_end]).trim().parse().ok();
        Some(Greeting { root, rest: self.seen.split_off(line_end + 1).into() })
    }

    /// What has been printed instead of a greeting.
    pub(crate) fn noise(&self) -> String {
        String::from_utf8_lossy(self.seen.trim_ascii()).into_owned()
    }
}

/// Waits a moment for the greeting of a script that nobody follows any more, and returns its shell's id.
pub(super) async fn await_root(process: &mut dyn Process) -> Option<u32> {
    let greeted = async {
        let mut finder = GreetingFinder::default();
        while let Ok(Event::Stdout(bytes) | Event::Stderr(bytes)) = process.next().await {
            if let Some(greeting) = finder.push(&bytes) {
                return greeting.root;
            }
        }
        None
    };
    tokio::time::timeout(GREETING_PATIENCE, greeted).await.ok()?
}

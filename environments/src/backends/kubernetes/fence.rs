//! Keeps a script from beginning after its call has failed.
//!
//! What is sent to a node that has been cut off is not lost: it waits in the network, and arrives when the link is
//! back, perhaps minutes later. So each script carries the last moment at which it may begin, by the node's own clock,
//! and first says whether it was in time (`fence.sh`). From that follow three rules:
//!
//! - A script that says `late` has certainly not run, so it is sent again if its caller is still waiting.
//! - If contact is lost before a script has said either, the failure is held back until its moment has passed.
//! - A kill waits for every script that might still begin, since it would not find that script's processes.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::shell::compact::compact_to_one_line;
use crate::{Backend, Error, Event, Process, SpawnRequest, StdinWriter};

static FENCE: LazyLock<String> = LazyLock::new(|| compact_to_one_line(include_str!("fence.sh")));
/// How many seconds a script has to begin in, at each attempt. A slow link gets longer ones, and the first attempt on
/// a pod only learns its clock.
const WINDOWS: [u64; 5] = [5, 5, 10, 20, 40];
/// How long the answer may take. A pod that is out of reach fails its channels sooner, so this is for one dead
/// connection, or a pod that gets no CPU time.
const ANSWER_DEADLINE: Duration = Duration::from_secs(170);
const OPENING_BYTE: u8 = 0o36;
const CLOSING_BYTE: u8 = 0o37;
/// The most output that may come before the answer. Stderr can overtake it, but not by much.
const MAX_EARLY_BYTES: usize = 16 << 20;

/// What the node's clock showed, at the latest when this machine's showed `heard`.
#[derive(Clone, Copy)]
struct Reading {
    hundredths: u128,
    heard: Instant,
}

impl Reading {
    /// Returns a time that the node's clock will certainly have reached at this moment.
    fn at(self, moment: Instant) -> u128 {
        self.hundredths + moment.duration_since(self.heard).as_millis() / 10
    }
}

/// A script that has been sent, and that may begin until `expiry`.
#[derive(Clone)]
struct Sent {
    expiry: Instant,
    /// Cancelled once the script has answered, or can no longer begin.
    settled: CancellationToken,
}

#[derive(Default)]
pub(super) struct Fence {
    clock: Mutex<Option<Reading>>,
    unsettled: Mutex<Vec<Sent>>,
}

impl Fence {
    /// Starts a script on `backend`. If this fails, the script has either begun already or never will.
    pub(super) async fn spawn(&self, backend: &dyn Backend, request: SpawnRequest) -> Result<Box<dyn Process>, Error> {
        for seconds in WINDOWS {
            let expiry = Instant::now() + Duration::from_secs(seconds);
            let latest = self.clock.lock().map_or(0, |reading| reading.at(expiry));
            let script = format!("__toolyard_latest={latest}; {}{}", *FENCE, request.script);
            let spawned = backend.spawn(SpawnRequest { script, ..request.clone() }).await;

            // A task listens, so that a kill still learns when the script has begun if this caller gives up.
            let settled = self.note_sent(expiry).drop_guard();
            let listening = tokio::spawn(async move {
                let _settled = settled;
                hear_or_outwait(spawned, expiry).await
            });
            let (reading, process) = listening.await.map_err(|panic| Error::Lost(panic.to_string()))??;
            *self.clock.lock() = Some(reading);
            if let Some(process) = process {
                return Ok(process);
            }
        }
        Err(Error::Unavailable("Nothing was run, because the way to the pod is too slow. Try again.".into()))
    }

    /// Waits until each script that has been sent so far has begun, or no longer can.
    pub(super) async fn settle(&self) {
        let unsettled = self.unsettled.lock().clone();
        for Sent { expiry, settled } in unsettled {
            _ = timeout_at(expiry, settled.cancelled()).await;
        }
    }

    fn note_sent(&self, expiry: Instant) -> CancellationToken {
        let settled = CancellationToken::new();
        let mut unsettled = self.unsettled.lock();
        unsettled.retain(|sent| !sent.settled.is_cancelled());
        unsettled.push(Sent { expiry, settled: settled.clone() });
        settled
    }
}

/// The node's clock, and the script's process unless it was late.
type Answer = (Reading, Option<Box<dyn Process>>);

async fn hear_or_outwait(spawned: Result<Box<dyn Process>, Error>, expiry: Instant) -> Result<Answer, Error> {
    let answer = async { hear(spawned?).await };
    let answer = timeout(ANSWER_DEADLINE, answer).await;
    let answer = answer.unwrap_or_else(|_| Err(Error::Lost("the pod gave no answer".into())));
    if answer.as_ref().is_err_and(Error::may_have_run) {
        sleep_until(expiry).await;
    }
    answer
}

/// Reads a script's answer, which is the first thing on its stdout.
async fn hear(mut process: Box<dyn Process>) -> Result<Answer, Error> {
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let end = loop {
        match process.next().await? {
            Event::Stdout(bytes) => stdout.extend(bytes),
            Event::Stderr(bytes) => stderr.extend(bytes),
            Event::Exit(code) => {
                let complaint = String::from_utf8_lossy(stderr.trim_ascii());
                return Err(Error::Unavailable(format!(
                    "bash ended with status {code} before the command began. {complaint}"
                )));
            }
        }
        if let Some(end) = memchr::memchr(CLOSING_BYTE, &stdout) {
            break end;
        }
        if stdout.len() + stderr.len() > MAX_EARLY_BYTES {
            return Err(garbled());
        }
    };
    // On a terminal, bash's warnings come before the answer.
    let answer = stdout[..end].rsplit(|byte| *byte == OPENING_BYTE).next().unwrap_or_default();
    let answer = String::from_utf8_lossy(answer);
    let (verdict, uptime) = answer.split_once(' ').ok_or_else(garbled)?;
    let hundredths = uptime.parse::<u64>().map_err(|_| garbled())?.into();
    let reading = Reading { hundredths, heard: Instant::now() };
    if verdict == "late" {
        // A channel is used again only if its script has been read to the end.
        while let Ok(Event::Stdout(_) | Event::Stderr(_)) = process.next().await {}
        return Ok((reading, None));
    }
    let mut early = VecDeque::new();
    if !stderr.is_empty() {
        early.push_back(Event::Stderr(stderr.into()));
    }
    if end + 1 < stdout.len() {
        early.push_back(Event::Stdout(Bytes::from(stdout).slice(end + 1..)));
    }
    Ok((reading, Some(Box::new(Begun { early, process }))))
}

fn garbled() -> Error {
    Error::Lost("the channel is garbled".into())
}

/// A process whose answer has been read.
struct Begun {
    /// Output that arrived before or together with the answer.
    early: VecDeque<Event>,
    process: Box<dyn Process>,
}

#[async_trait]
impl Process for Begun {
    async fn next(&mut self) -> Result<Event, Error> {
        match self.early.pop_front() {
            Some(event) => Ok(event),
            None => self.process.next().await,
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }

    async fn kill(&mut self) {
        self.process.kill().await;
    }
}

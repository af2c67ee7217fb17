//! One kept channel: the host's side of the protocol that `launcher.sh` describes.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use super::framing::{Piece, Splitter};
use crate::backend::stub::{BASH, STUB};
use crate::backend::throttle::Throttle;
use crate::{ChannelKind, Error, Event, Process, StdinWriter, Transport, compact_script, quote};

const LAUNCHER: &str = include_str!("launcher.sh");
/// How much of what the far end printed is quoted when the launcher does not start.
const MAX_COMPLAINT_BYTES: usize = 1_000;
/// The least that a piece of a survivor's output counts for, since handling a piece costs more than its few bytes.
const PIECE_COST_BYTES: usize = 512;

#[derive(Clone, Copy)]
enum Side {
    Stdout,
    Stderr,
}

/// One of the channel's two outputs, and the marks that it has carried in the current turn.
struct Stream {
    splitter: Splitter,
    has_exit_mark: bool,
    has_idle_mark: bool,
}

impl Stream {
    fn new(word: &str) -> Self {
        Self { splitter: Splitter::new(word), has_exit_mark: false, has_idle_mark: false }
    }
}

pub(super) struct Channel {
    process: Box<dyn Process>,
    stdin: Option<StdinWriter>,
    word: String,
    stdout: Stream,
    stderr: Stream,
    /// Pieces that have arrived and have not been looked at.
    pending: VecDeque<(Side, Piece)>,
    exit_code: i32,
    was_fed: bool,
}

impl Channel {
    /// Starts a launcher, and has it start the bash for the first script.
    pub(super) async fn open(transport: &dyn Transport) -> Result<Self, Error> {
        let mut process = transport.open(&[&BASH[..], &["-s"]].concat(), ChannelKind::Pipes).await?;
        let word = uuid::Uuid::new_v4().simple().to_string();
        let source = format!("word={word} stub={}\n{}", quote(STUB.as_str()), compact_script(LAUNCHER));
        let mut channel = Self {
            stdin: process.take_stdin(),
            process,
            stdout: Stream::new(&word),
            stderr: Stream::new(&word),
            word,
            pending: VecDeque::new(),
            exit_code: 0,
            was_fed: false,
        };
        // If the far end is gone, what it printed explains more than the failed write.
        _ = channel.write(source.as_bytes()).await;
        channel.await_launcher().await?;
        if let Err(cause) = channel.begin_turn().await {
            return Err(Error::Unavailable(format!("The connection closed at once: {cause}")));
        }
        Ok(channel)
    }

    /// Waits for the launcher's first `idle`, skipping whatever a login shell prints before it.
    async fn await_launcher(&mut self) -> Result<(), Error> {
        let mut complaint = Vec::new();
        while !self.is_idle() {
            match self.take_piece().await {
                Ok(Some((_, bytes))) if complaint.len() < MAX_COMPLAINT_BYTES => complaint.extend(bytes),
                Ok(_) => {}
                Err(cause) => {
                    let cause = if let Error::Lost(cause) = cause { cause } else { cause.to_string() };
                    return Err(Error::Unavailable(format!(
                        "Could not start bash in the environment ({cause}). It needs bash and the core utilities. {}",
                        String::from_utf8_lossy(complaint.trim_ascii())
                    )));
                }
            }
        }
        Ok(())
    }

    /// Has the idle launcher start the bash for the next script.
    pub(super) async fn begin_turn(&mut self) -> io::Result<()> {
        for stream in [&mut self.stdout, &mut self.stderr] {
            stream.has_exit_mark = false;
            stream.has_idle_mark = false;
        }
        self.was_fed = false;
        self.write(format!("{}\n", self.word).as_bytes()).await
    }

    /// The random word that this channel's marks carry.
    pub(super) fn word(&self) -> &str {
        &self.word
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let stdin = self.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        stdin.write_all(bytes).await?;
        stdin.flush().await
    }

    /// Gives away the channel's stdin. No further turn can begin until [`Channel::restore_stdin`].
    pub(super) fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.stdin.take()
    }

    pub(super) fn restore_stdin(&mut self, stdin: StdinWriter) {
        self.stdin = Some(stdin);
    }

    /// Returns the script's next event. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if self.has_exited() {
                return Ok(Event::Exit(self.exit_code));
            }
            if self.is_idle() {
                return Err(Error::Lost("the command's parent shell was killed".into()));
            }
            match self.take_piece().await? {
                // What follows a stream's exit mark was written by a survivor.
                Some((side, _)) if self.stream(side).has_exit_mark => {}
                Some((Side::Stdout, bytes)) => return Ok(Event::Stdout(bytes)),
                Some((Side::Stderr, bytes)) => return Ok(Event::Stderr(bytes)),
                None => {}
            }
        }
    }

    /// Discards what survivors write, at a gentle pace, until the last of them has let go of the script's pipes.
    pub(super) async fn drain(&mut self) -> Result<(), Error> {
        let mut throttle = Throttle::new();
        while !self.is_idle() {
            if let Some((_, bytes)) = self.take_piece().await? {
                throttle.spend(bytes.len().max(PIECE_COST_BYTES)).await;
            }
        }
        Ok(())
    }

    /// Whether the script's shell has ended, and all that it wrote has been read.
    pub(super) fn has_exited(&self) -> bool {
        self.stdout.has_exit_mark && self.stderr.has_exit_mark
    }

    /// Whether the script's counted input has been taken off the channel in whole.
    pub(super) fn was_fed(&self) -> bool {
        self.was_fed
    }

    fn is_idle(&self) -> bool {
        self.stdout.has_idle_mark && self.stderr.has_idle_mark
    }

    fn stream(&mut self, side: Side) -> &mut Stream {
        match side {
            Side::Stdout => &mut self.stdout,
            Side::Stderr => &mut self.stderr,
        }
    }

    /// Takes the next piece of output. Data is returned, and a mark is only noted.
    async fn take_piece(&mut self) -> Result<Option<(Side, Bytes)>, Error> {
        loop {
            match self.pending.pop_front() {
                Some((side, Piece::Data(bytes))) => return Ok(Some((side, bytes))),
                Some((side, Piece::Mark(text))) => return self.note_mark(side, &text).map(|()| None),
                None => self.receive().await?,
            }
        }
    }

    async fn receive(&mut self) -> Result<(), Error> {
        let (side, bytes) = match self.process.next().await? {
            Event::Stdout(bytes) => (Side::Stdout, bytes),
            Event::Stderr(bytes) => (Side::Stderr, bytes),
            Event::Exit(code) => return Err(Error::Lost(format!("the channel closed with status {code}"))),
        };
        let pieces = self.stream(side).splitter.split(bytes);
        self.pending.extend(pieces.into_iter().map(|piece| (side, piece)));
        Ok(())
    }

    fn note_mark(&mut self, side: Side, text: &str) -> Result<(), Error> {
        match text {
            "idle" => self.stream(side).has_idle_mark = true,
            "fed" => self.was_fed = true,
            _ => {
                let code = text.strip_prefix("exit ").and_then(|code| code.parse().ok());
                self.exit_code = code.ok_or_else(|| Error::Lost("the channel is garbled".into()))?;
                self.stream(side).has_exit_mark = true;
            }
        }
        Ok(())
    }
}

//! One kept channel: a launcher at the far end that runs one script at a time.

use std::collections::VecDeque;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use super::framing::{Piece, Splitter};
use super::{BASH_ARGUMENTS, STUB};
use crate::{ChannelKind, Error, Event, Process, StdinWriter, Transport, quote};

const LAUNCHER: &str = include_str!("../scripts/launcher.sh");
const MAX_COMPLAINT: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Stdout,
    Stderr,
}

/// How far each of the two streams has come in the current turn.
#[derive(Default)]
struct Turn {
    exited: [bool; 2],
    idle: [bool; 2],
    exit_code: i32,
    fed: bool,
}

pub(super) struct Channel {
    process: Box<dyn Process>,
    pub(super) stdin: Option<StdinWriter>,
    pub(super) word: String,
    splitters: [Splitter; 2],
    pending: VecDeque<(Side, Piece)>,
    turn: Turn,
}

impl Channel {
    /// Starts a launcher, skipping whatever a login shell prints first.
    pub(super) async fn open(transport: &dyn Transport) -> Result<Self, Error> {
        let mut process = transport.open(&[&BASH_ARGUMENTS[..], &["-s"]].concat(), ChannelKind::Pipes).await?;
        let word = uuid::Uuid::new_v4().simple().to_string();
        let code: Vec<&str> = LAUNCHER.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
        let source = format!("word={word} stub={}\n{}\n", quote(STUB), code.join("\n"));
        let (stdin, splitters) = (process.take_stdin(), [Splitter::new(&word), Splitter::new(&word)]);
        let mut channel = Self { process, stdin, word, splitters, pending: VecDeque::new(), turn: Turn::default() };
        // If the far end is gone, what it printed explains more than the failed write.
        _ = channel.write(source.as_bytes()).await;
        let mut complaint = String::new();
        while !channel.is_idle() {
            match channel.step().await {
                Ok(Some((_, bytes))) if complaint.len() < MAX_COMPLAINT => {
                    complaint += &String::from_utf8_lossy(&bytes)
                }
                Ok(_) => {}
                Err(cause) => {
                    let cause = if let Error::Lost(cause) = cause { cause } else { cause.to_string() };
                    return Err(Error::Unavailable(format!(
                        "Could not start bash in the environment ({cause}). It needs bash and the core utilities. {}",
                        complaint.trim()
                    )));
                }
            }
        }
        channel
            .begin_turn()
            .await
            .map_err(|cause| Error::Unavailable(format!("The connection closed at once: {cause}")))?;
        Ok(channel)
    }

    /// Has the launcher start the bash for the next script.
    pub(super) async fn begin_turn(&mut self) -> std::io::Result<()> {
        self.turn = Turn::default();
        self.write(format!("{}\n", self.word).as_bytes()).await
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        let stdin = self.stdin.as_mut().ok_or(std::io::ErrorKind::BrokenPipe)?;
        stdin.write_all(bytes).await?;
        stdin.flush().await
    }

    /// The script's next event. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if self.has_exited() {
                return Ok(Event::Exit(self.turn.exit_code));
            }
            if self.is_idle() {
                return Err(Error::Lost("the command's parent shell was killed".into()));
            }
            match self.step().await? {
                Some((side, _)) if self.turn.exited[side as usize] => {}
                Some((Side::Stdout, bytes)) => return Ok(Event::Stdout(bytes)),
                Some((Side::Stderr, bytes)) => return Ok(Event::Stderr(bytes)),
                None => {}
            }
        }
    }

    /// Discards what survivors write, until the last of them has let go of the pipes.
    pub(super) async fn drain(&mut self) -> Result<(), Error> {
        while !self.is_idle() {
            self.step().await?;
        }
        Ok(())
    }

    pub(super) fn has_exited(&self) -> bool {
        self.turn.exited == [true; 2]
    }

    pub(super) fn was_fed(&self) -> bool {
        self.turn.fed
    }

    fn is_idle(&self) -> bool {
        self.turn.idle == [true; 2]
    }

    /// Takes one piece: returns data, and notes a mark.
    async fn step(&mut self) -> Result<Option<(Side, Bytes)>, Error> {
        let Some((side, piece)) = self.pending.pop_front() else {
            let (side, bytes) = match self.process.next().await? {
                Event::Stdout(bytes) => (Side::Stdout, bytes),
                Event::Stderr(bytes) => (Side::Stderr, bytes),
                Event::Exit(code) => return Err(Error::Lost(format!("the channel closed with status {code}"))),
            };
            self.pending.extend(self.splitters[side as usize].split(bytes).into_iter().map(|piece| (side, piece)));
            return Ok(None);
        };
        match piece {
            Piece::Data(bytes) => return Ok(Some((side, bytes))),
            Piece::Mark(text) if text == "idle" => self.turn.idle[side as usize] = true,
            Piece::Mark(text) if text == "fed" => self.turn.fed = true,
            Piece::Mark(text) => {
                let code = text.strip_prefix("exit ").and_then(|code| code.parse().ok());
                self.turn.exit_code = code.ok_or_else(|| Error::Lost("the channel is garbled".into()))?;
                self.turn.exited[side as usize] = true;
            }
        }
        Ok(None)
    }
}

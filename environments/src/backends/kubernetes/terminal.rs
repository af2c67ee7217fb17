//! A command on a pod's terminal. Only the mark that `terminal.sh` prints is taken for its end.

use std::collections::VecDeque;

use async_trait::async_trait;

use crate::backend::launcher::framing::{Piece, Splitter};
use crate::backend::stub::BASH;
use crate::shell::compact::compact_to_one_line;
use crate::{Error, Event, Process, StdinWriter, random_id};

const TERMINAL: &str = include_str!("terminal.sh");

/// The wrapper of one command.
pub(super) struct EndMark {
    script: String,
    word: String,
}

impl EndMark {
    pub(super) fn new() -> Self {
        Self { script: compact_to_one_line(TERMINAL), word: random_id() }
    }

    /// Returns the words that run `command` and then print the mark.
    pub(super) fn after<'a>(&'a self, command: &[&'a str]) -> Vec<&'a str> {
        [&BASH[..], &["-c", &self.script, "bash", &self.word], command].concat()
    }

    /// Makes a process that was started with those words exit when its mark arrives.
    pub(super) fn ends(&self, process: Box<dyn Process>) -> Box<dyn Process> {
        Box::new(OnTerminal { process, splitter: Splitter::new(&self.word), pending: VecDeque::new() })
    }
}

struct OnTerminal {
    process: Box<dyn Process>,
    splitter: Splitter,
    pending: VecDeque<Piece>,
}

#[async_trait]
impl Process for OnTerminal {
    async fn next(&mut self) -> Result<Event, Error> {
        loop {
            match self.pending.pop_front() {
                Some(Piece::Data(bytes)) => return Ok(Event::Stdout(bytes)),
                Some(Piece::Mark(code)) => {
                    let code = code.trim().parse().map_err(|_| Error::Lost("the terminal is garbled".into()))?;
                    return Ok(Event::Exit(code));
                }
                None => match self.process.next().await? {
                    Event::Stdout(bytes) | Event::Stderr(bytes) => self.pending.extend(self.splitter.split(bytes)),
                    // The wrapper was killed together with the command. A false success never gets this far.
                    exit @ Event::Exit(_) => return Ok(exit),
                },
            }
        }
    }

    fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.process.take_stdin()
    }
}

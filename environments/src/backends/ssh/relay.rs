//! Moving bytes between one SSH channel and the local sockets that stand for its streams.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use tokio::sync::oneshot;

use super::wire::Wire;

pub(super) const BUFFER_BYTES: usize = 64 * 1024;

/// The signals whose numbers are the same everywhere.
const SIGNALS: [(&str, i32); 10] = [
    ("HUP", 1),
    ("INT", 2),
    ("QUIT", 3),
    ("ILL", 4),
    ("ABRT", 6),
    ("FPE", 8),
    ("KILL", 9),
    ("SEGV", 11),
    ("PIPE", 13),
    ("TERM", 15),
];

/// A program's exit code, or why contact with it was lost.
pub(super) type Outcome = Result<i32, String>;

/// The standard streams of a remote program. Closing `stdout` closes the channel.
pub(super) struct Streams {
    pub(super) stdin: UnixStream,
    pub(super) stdout: UnixStream,
    pub(super) stderr: UnixStream,
}

impl Streams {
    /// Makes the two ends of a program's streams.
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        let (stdin, far_stdin) = socket_pair()?;
        let (stdout, far_stdout) = socket_pair()?;
        let (stderr, far_stderr) = socket_pair()?;
        Ok((Self { stdin, stdout, stderr }, Self { stdin: far_stdin, stdout: far_stdout, stderr: far_stderr }))
    }
}

pub(super) fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (one, other) = UnixStream::pair()?;
    one.set_nonblocking(true)?;
    other.set_nonblocking(true)?;
    Ok((one, other))
}

/// Bytes read from one side and not yet taken by the other. Nothing more is read meanwhile, so a slow
/// reader slows the writer.
struct Buffer {
    bytes: Vec<u8>,
    unsent: Range<usize>,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: vec![0; BUFFER_BYTES], unsent: 0..0 }
    }

    fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    fn clear(&mut self) {
        self.unsent = 0..0;
    }

    fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        self.unsent = 0..source.read(&mut self.bytes)?;
        Ok(self.unsent.end)
    }

    fn drain(&mut self, mut sink: impl Write) -> io::Result<usize> {
        let count = sink.write(&self.bytes[self.unsent.clone()])?;
        self.unsent.start += count;
        Ok(count)
    }
}

/// One channel and the sockets of its program.
pub(super) struct Relay {
    /// This is `None` once the server has confirmed that it is closed.
    channel: Option<ssh2::Channel>,
    /// Whether the server has sent all it will, or nobody wants more.
    closing: bool,
    /// Whether the reader has gone, so that the channel is closed without waiting for the program.
    abandoned: bool,
    outcome: Option<oneshot::Sender<Outcome>>,
    /// This is `None` once the last output is delivered, or nobody wants it.
    streams: Option<Streams>,
    input: Buffer,
    input_ended: bool,
    output: Buffer,
    output_is_stderr: bool,
}

impl Relay {
    pub(super) fn new(channel: ssh2::Channel, streams: Streams, outcome: oneshot::Sender<Outcome>) -> Self {
        Self {
            channel: Some(channel),
            closing: false,
            abandoned: false,
            outcome: Some(outcome),
            streams: Some(streams),
            input: Buffer::new(),
            input_ended: false,
            output: Buffer::new(),
            output_is_stderr: false,
        }
    }

    /// Whether it waits for the server to close the channel.
    pub(super) fn is_closing(&self) -> bool {
        self.closing && self.has_channel()
    }

    pub(super) fn has_channel(&self) -> bool {
        self.channel.is_some()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.channel.is_none() && self.streams.is_none()
    }

    /// Moves what can move without waiting. An error is the whole connection's.
    pub(super) fn step(&mut self, wire: &Wire) -> io::Result<()> {
        if !self.closing {
            self.send(wire)?;
            self.receive(wire)?;
        }
        self.deliver();
        self.closing |= self.channel.as_ref().is_none_or(ssh2::Channel::eof);
        if self.closing && self.output.is_empty() {
            self.streams = None;
        }
        if self.closing { self.close(wire) } else { Ok(()) }
    }

    /// Takes the next step in closing the channel, and reports the exit code at the end.
    ///
    /// A program that is still wanted gets to end by itself, since closing first would hang up its terminal.
    fn close(&mut self, wire: &Wire) -> io::Result<()> {
        let Some(channel) = &mut self.channel else { return Ok(()) };
        let ended = self.abandoned || wire.attempt(|| channel.wait_close())?.is_some();
        if ended && wire.attempt(|| channel.close())?.is_some() {
            let code = match channel.exit_signal()?.exit_signal {
                Some(name) => exit_code_for_signal(&name),
                None => channel.exit_status()?,
            };
            self.channel = None;
            self.report(Ok(code));
        }
        Ok(())
    }

    fn send(&mut self, wire: &Wire) -> io::Result<()> {
        if self.input_ended {
            return Ok(());
        }
        let (Some(channel), Some(streams)) = (&mut self.channel, &self.streams) else { return Ok(()) };
        if self.input.is_empty() {
            match self.input.fill(&streams.stdin) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Ok(0) | Err(_) => {
                    self.input_ended = true;
                    return wire.complete(|| channel.send_eof());
                }
            }
        }
        while !self.input.is_empty() && channel.write_window().remaining > 0 {
            match wire.attempt(|| self.input.drain(&mut *channel)) {
                Ok(Some(1..)) => {}
                Ok(_) => break,
                // The program may just have ended. If the fault is the connection's, reading finds it too.
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {
                    self.input_ended = true;
                    self.input.clear();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn receive(&mut self, wire: &Wire) -> io::Result<()> {
        let Some(channel) = &mut self.channel else { return Ok(()) };
        if !self.output.is_empty() {
            return drain_socket(wire, channel);
        }
        self.output_is_stderr = false;
        wire.attempt(|| self.output.fill(&mut *channel))?;
        if self.output.is_empty() && channel.read_window().available > 0 {
            self.output_is_stderr = true;
            wire.attempt(|| self.output.fill(channel.stderr()))?;
        }
        Ok(())
    }

    fn deliver(&mut self) {
        let Some(streams) = &self.streams else { return };
        if self.output.is_empty() {
            return;
        }
        let sink = if self.output_is_stderr { &streams.stderr } else { &streams.stdout };
        if self.output.drain(sink).is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
            self.output.clear();
        }
    }

    /// Whether a step would get somewhere although no descriptor says so: a call on any channel reads the
    /// packets of all.
    pub(super) fn has_work(&self) -> bool {
        self.channel.as_ref().filter(|_| !self.closing).is_some_and(|channel| {
            channel.eof()
                || (self.output.is_empty() && channel.read_window().available > 0)
                || (!self.input.is_empty() && channel.write_window().remaining > 0)
        })
    }

    /// Returns the event that means that the reader has gone.
    ///
    /// Nothing is ever written to our end of `stdout`, so it becomes readable only when the other end is closed.
    pub(super) fn departure(&self) -> Option<PollFd<'_>> {
        self.streams.as_ref().map(|streams| PollFd::new(&streams.stdout, PollFlags::IN))
    }

    /// Adds the events that would let bytes move.
    pub(super) fn add_interests<'a>(&'a self, interests: &mut Vec<PollFd<'a>>) {
        let Some(streams) = &self.streams else { return };
        if self.input.is_empty() && !self.input_ended && !self.closing {
            interests.push(PollFd::new(&streams.stdin, PollFlags::IN));
        }
        if !self.output.is_empty() {
            let sink = if self.output_is_stderr { &streams.stderr } else { &streams.stdout };
            interests.push(PollFd::new(sink, PollFlags::OUT));
        }
    }

    /// Gives the program up, since its reader has gone.
    pub(super) fn abandon(&mut self) {
        self.streams = None;
        self.closing = true;
        self.abandoned = true;
        self.output.clear();
    }

    pub(super) fn report(&mut self, outcome: Outcome) {
        if let Some(reader) = self.outcome.take() {
            let _ = reader.send(outcome);
        }
    }
}

fn exit_code_for_signal(name: &str) -> i32 {
    match SIGNALS.iter().find(|(known, _)| *known == name) {
        Some((_, number)) => 128 + number,
        None => 255,
    }
}

/// An empty read makes libssh2 take in whatever has arrived, for any channel.
pub(super) fn drain_socket(wire: &Wire, channel: &mut ssh2::Channel) -> io::Result<()> {
    wire.attempt(|| channel.read(&mut [])).map(drop)
}

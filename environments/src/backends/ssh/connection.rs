//! One connection, served by one thread that carries several channels over it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use ssh2::ErrorCode;
use tokio::sync::oneshot;

use super::login::Link;
use super::relay::{Outcome, Relay, Streams, drain_socket, socket_pair};
use super::target::{Client, Target};
use super::wire::{Wire, poll};
use crate::ChannelKind;

/// OpenSSH's default `MaxSessions`.
const CHANNEL_LIMIT: usize = 10;
/// libssh2 holds this much of a flood in memory.
const WINDOW_BYTES: u32 = 1 << 20;
const PACKET_BYTES: u32 = 32 << 10;
const MISSED_KEEPALIVES: u32 = 3;
const CLOSE_RECHECK: Duration = Duration::from_millis(100);
const TERMINAL_COLUMNS: u32 = 120;
const TERMINAL_ROWS: u32 = 40;
const CHANNEL_REFUSED: ErrorCode = ErrorCode::Session(-21);

/// A program to start.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) command_line: String,
    pub(super) kind: ChannelKind,
}

/// Why a connection started no program.
pub(super) enum Refusal {
    /// The connection has all the channels that it may have.
    Full,
    /// The connection is gone, and the program was not asked for.
    Lost,
    Failed(String),
}

/// A program that is running.
pub(super) struct Started {
    pub(super) streams: Streams,
    pub(super) outcome: oneshot::Receiver<Outcome>,
}

type Request = (Program, oneshot::Sender<Result<Started, Refusal>>);

/// The handle of a connection's thread. Dropping it ends the thread, and with it every channel.
pub(super) struct Connection {
    requests: mpsc::Sender<Request>,
    /// A byte written here wakes the thread from its poll.
    bell: UnixStream,
}

impl Connection {
    pub(super) async fn open(client: Client, target: Target) -> Result<Self, String> {
        let (bell, threads_bell) = socket_pair().map_err(|error| error.to_string())?;
        let (requests, queue) = mpsc::channel();
        let (ready, login) = oneshot::channel();
        let serve = move || match Link::open(&client, &target) {
            Err(reason) => drop(ready.send(Err(reason))),
            Ok(link) => {
                let _ = ready.send(Ok(()));
                Multiplexer::new(link, target.keepalive, queue, threads_bell).run();
            }
        };
        std::thread::Builder::new().name("ssh".to_owned()).spawn(serve).map_err(|error| error.to_string())?;
        login.await.map_err(|_| "the connection's thread ended")??;
        Ok(Self { requests, bell })
    }

    pub(super) fn is_alive(&self) -> bool {
        match (&self.bell).write_all(&[0]) {
            Ok(()) => true,
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    pub(super) async fn start(&self, program: Program) -> Result<Started, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((program, reply)).map_err(|_| Refusal::Lost)?;
        let _ = (&self.bell).write(&[0]);
        answer.await.unwrap_or(Err(Refusal::Lost))
    }
}

/// The thread's side of a connection: it starts programs and moves the bytes of every channel.
struct Multiplexer {
    relays: Vec<Relay>,
    /// libssh2 reads the socket only on behalf of a channel, so an idle connection keeps an unused one.
    spare: Option<ssh2::Channel>,
    channel_limit: usize,
    wire: Wire,
    queue: mpsc::Receiver<Request>,
    bell: UnixStream,
    keepalive: Duration,
    heard_at: Instant,
    /// How many keepalives have been sent since the server was last heard.
    unanswered: u32,
}

/// What a poll found.
struct Events {
    server_spoke: bool,
    bell_rang: bool,
    /// The positions of the relays whose readers have gone.
    abandoned_relays: Vec<usize>,
}

impl Multiplexer {
    fn new(link: Link, keepalive: Duration, queue: mpsc::Receiver<Request>, bell: UnixStream) -> Self {
        link.session.set_blocking(false);
        link.session.set_keepalive(true, 1);
        let wire = Wire { link, patience: keepalive * MISSED_KEEPALIVES };
        Self {
            relays: Vec::new(),
            spare: None,
            channel_limit: CHANNEL_LIMIT,
            wire,
            queue,
            bell,
            keepalive,
            heard_at: Instant::now(),
            unanswered: 0,
        }
    }

    fn run(mut self) {
        match self.serve() {
            Ok(()) => drop(self.wire.link.session.disconnect(None, "done", None)),
            Err(fault) => {
                tracing::debug!("an SSH connection was lost: {fault}");
                for relay in &mut self.relays {
                    relay.report(Err(format!("the SSH connection broke: {fault}")));
                }
            }
        }
        // libssh2 frees a channel only after closing it, which must fail at once rather than wait.
        _ = rustix::net::shutdown(&self.wire.link.socket, rustix::net::Shutdown::Both);
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            while let Ok((program, reply)) = self.queue.try_recv() {
                match self.open_channel()? {
                    None => drop(reply.send(Err(Refusal::Full))),
                    Some(channel) => self.start(channel, &program, reply)?,
                }
            }
            for relay in &mut self.relays {
                relay.step(&self.wire)?;
            }
            self.relays.retain(|relay| !relay.is_finished());
            if self.channels() == 0 {
                let mut spare = self.open_channel()?.ok_or_else(|| io::Error::other("the server grants no channel"))?;
                drain_socket(&self.wire, &mut spare)?;
                if spare.eof() {
                    return Ok(());
                }
                self.spare = Some(spare);
            }
            if !self.wait()? {
                return Ok(());
            }
        }
    }

    fn channels(&self) -> usize {
        self.relays.iter().filter(|relay| relay.has_channel()).count()
    }

    /// Returns a channel for a new program, or `None` if there is no room for another.
    fn open_channel(&mut self) -> io::Result<Option<ssh2::Channel>> {
        if self.spare.is_some() || self.channels() >= self.channel_limit {
            return Ok(self.spare.take());
        }
        let open = || self.wire.link.session.channel_open("session", WINDOW_BYTES, PACKET_BYTES, None);
        let channel = self.wire.complete(|| match open() {
            Err(error) if error.code() == CHANNEL_REFUSED => Ok(None),
            opened => opened.map(Some),
        })?;
        if channel.is_none() {
            self.channel_limit = self.channels();
        }
        Ok(channel)
    }

    /// Starts a program on a channel, and sends the reply.
    ///
    /// A fault here is reported as a failure and not as a lost connection, since the program may have started.
    fn start(
        &mut self,
        mut channel: ssh2::Channel,
        program: &Program,
        reply: oneshot::Sender<Result<Started, Refusal>>,
    ) -> io::Result<()> {
        let (ours, theirs) = match Streams::pair() {
            Ok(pair) => pair,
            Err(error) => {
                self.spare = Some(channel);
                let _ = reply.send(Err(Refusal::Failed(error.to_string())));
                return Ok(());
            }
        };
        let requested = self.request_program(&mut channel, program);
        let (report_outcome, outcome) = oneshot::channel();
        self.relays.push(Relay::new(channel, ours, report_outcome));
        let Err(error) = requested else {
            _ = reply.send(Ok(Started { streams: theirs, outcome }));
            return Ok(());
        };
        _ = reply.send(Err(Refusal::Failed(error.to_string())));
        // Only silence shows that the whole connection is at fault.
        if error.kind() == io::ErrorKind::TimedOut { Err(error) } else { Ok(()) }
    }

    fn request_program(&self, channel: &mut ssh2::Channel, program: &Program) -> io::Result<()> {
        if program.kind == ChannelKind::Pty {
            let size = Some((TERMINAL_COLUMNS, TERMINAL_ROWS, 0, 0));
            self.wire.complete(|| channel.request_pty("xterm-256color", None, size))?;
        }
        self.wire.complete(|| channel.exec(&program.command_line))
    }

    /// Sleeps until there is something to do. Returns false once the [`Connection`] is dropped.
    fn wait(&mut self) -> io::Result<bool> {
        let mut pause = if self.relays.iter().any(Relay::has_work) { Duration::ZERO } else { self.check_pulse()? };
        // libssh2 cannot be asked whether it took in one channel's close while it read for another.
        let may_miss_close = self.channels() > 1 && self.relays.iter().any(Relay::is_closing);
        if may_miss_close {
            pause = pause.min(CLOSE_RECHECK);
        }
        let events = self.poll(pause)?;
        if events.server_spoke || pause.is_zero() {
            self.heard_at = Instant::now();
            self.unanswered = 0;
        }
        for index in events.abandoned_relays {
            self.relays[index].abandon();
        }
        if !events.bell_rang {
            return Ok(true);
        }
        let handle_was_dropped = matches!((&self.bell).read(&mut [0; 64]), Ok(0));
        Ok(!handle_was_dropped)
    }

    fn poll(&self, longest: Duration) -> io::Result<Events> {
        let mut interests =
            vec![PollFd::new(&self.wire.link.socket, PollFlags::IN), PollFd::new(&self.bell, PollFlags::IN)];
        let mut departures = Vec::new();
        for (index, relay) in self.relays.iter().enumerate() {
            if let Some(departure) = relay.departure() {
                departures.push((index, interests.len()));
                interests.push(departure);
            }
            relay.add_interests(&mut interests);
        }
        poll(&mut interests, longest)?;
        let happened = |position: usize| !interests[position].revents().is_empty();
        let departed = departures.into_iter().filter(|(_, position)| happened(*position));
        Ok(Events {
            server_spoke: happened(0),
            bell_rang: happened(1),
            abandoned_relays: departed.map(|(index, _)| index).collect(),
        })
    }

    /// Asks a silent server for a sign of life, and returns how long to wait before asking again.
    fn check_pulse(&mut self) -> io::Result<Duration> {
        let due = self.heard_at + self.keepalive * (self.unanswered + 1);
        if let Some(left) = due.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            return Ok(left);
        }
        self.unanswered += 1;
        if self.unanswered >= MISSED_KEEPALIVES {
            return Err(self.wire.silence());
        }
        // Counting from now gives the server its time even if this process has been suspended.
        self.heard_at = Instant::now() - self.keepalive * self.unanswered;
        self.wire.send_keepalive().map(|()| self.keepalive)
    }
}

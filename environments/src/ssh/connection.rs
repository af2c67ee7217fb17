//! One connection, served by one thread that carries several channels over it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ssh2::ErrorCode;
use tokio::sync::oneshot;

use super::login::Link;
use super::relay::{Outcome, Relay, Streams, drain_socket, socket_pair};
use super::target::{Client, Target};
use super::wire::{Wire, interest, poll};

/// OpenSSH's default `MaxSessions`.
const CHANNEL_LIMIT: usize = 10;
/// libssh2 holds this much of a flood in memory.
const WINDOW_BYTES: u32 = 1 << 20;
const PACKET_BYTES: u32 = 32 << 10;
const MISSED_KEEPALIVES: u32 = 3;
const CLOSE_RECHECK: Duration = Duration::from_millis(100);
const CHANNEL_REFUSED: ErrorCode = ErrorCode::Session(-21);

/// A program to start.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) command_line: String,
    /// Columns and rows, if it is to have a terminal.
    pub(super) terminal: Option<(u16, u16)>,
}

/// Why a connection started no program.
pub(super) enum Refusal {
    /// It has all the channels that it may have.
    Full,
    /// It is gone, and the program was not asked for.
    Lost,
    Failed(String),
}

pub(super) type Started = (Streams, oneshot::Receiver<Outcome>);
type Request = (Program, oneshot::Sender<Result<Started, Refusal>>);

/// Dropping this ends the thread, and with it every channel.
pub(super) struct Connection {
    requests: mpsc::Sender<Request>,
    bell: UnixStream,
}

impl Connection {
    pub(super) async fn open(client: Client, target: Target) -> Result<Self, String> {
        let (bell, rung) = socket_pair().map_err(|error| error.to_string())?;
        let ((requests, queue), (ready, login)) = (mpsc::channel(), oneshot::channel());
        let serve = move || match Link::open(&client, &target) {
            Err(reason) => drop(ready.send(Err(reason))),
            Ok(link) => {
                let _ = ready.send(Ok(()));
                Switchboard::new(link, target.keepalive, queue, rung).run();
            }
        };
        std::thread::Builder::new().name("ssh".to_owned()).spawn(serve).map_err(|error| error.to_string())?;
        login.await.map_err(|_| "the connection's thread ended")??;
        Ok(Self { requests, bell })
    }

    pub(super) fn is_alive(&self) -> bool {
        (&self.bell).write(&[0]).map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |_| true)
    }

    pub(super) async fn start(&self, program: Program) -> Result<Started, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((program, reply)).map_err(|_| Refusal::Lost)?;
        let _ = (&self.bell).write(&[0]);
        answer.await.unwrap_or(Err(Refusal::Lost))
    }
}

struct Switchboard {
    relays: Vec<Relay>,
    /// libssh2 reads the socket only on behalf of a channel, so an idle connection keeps an unused one.
    spare: Option<ssh2::Channel>,
    channel_limit: usize,
    wire: Wire,
    queue: mpsc::Receiver<Request>,
    bell: UnixStream,
    keepalive: Duration,
    heard_at: Instant,
    unanswered: u32,
}

impl Switchboard {
    fn new(link: Link, keepalive: Duration, queue: mpsc::Receiver<Request>, bell: UnixStream) -> Self {
        link.session.set_blocking(false);
        link.session.set_keepalive(true, 1);
        let wire = Wire { link, patience: keepalive * MISSED_KEEPALIVES };
        let (relays, heard_at) = (Vec::new(), Instant::now());
        Self {
            relays,
            spare: None,
            channel_limit: CHANNEL_LIMIT,
            wire,
            queue,
            bell,
            keepalive,
            heard_at,
            unanswered: 0,
        }
    }

    fn run(mut self) {
        match self.serve() {
            Ok(()) => drop(self.wire.link.session.disconnect(None, "done", None)),
            Err(fault) => {
                tracing::debug!("an SSH connection was lost: {fault}");
                self.relays
                    .iter_mut()
                    .for_each(|relay| relay.report(Err(format!("the SSH connection broke: {fault}"))));
            }
        }
        // libssh2 frees a channel only after closing it, which must fail at once rather than wait.
        let _ = self
            .wire
            .link
            .socket
            .try_clone()
            .and_then(|socket| UnixStream::from(socket).shutdown(std::net::Shutdown::Both));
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

    /// `None` if there is no room for another.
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
        let size = program.terminal.map(|(columns, rows)| (columns.into(), rows.into(), 0, 0));
        let started = size
            .map_or(Ok(()), |size| self.wire.complete(|| channel.request_pty("xterm-256color", None, Some(size))))
            .and_then(|()| self.wire.complete(|| channel.exec(&program.command_line)));
        let (outcome, awaited) = oneshot::channel();
        self.relays.push(Relay::new(channel, ours, outcome));
        let _ = reply
            .send(started.as_ref().map(|()| (theirs, awaited)).map_err(|error| Refusal::Failed(error.to_string())));
        started.or_else(|error| if error.kind() == io::ErrorKind::TimedOut { Err(error) } else { Ok(()) })
    }

    /// Sleeps until there is something to do. Returns false once the [`Connection`] is dropped.
    fn wait(&mut self) -> io::Result<bool> {
        let pause = if self.relays.iter().any(Relay::has_work) { Duration::ZERO } else { self.check_pulse()? };
        // libssh2 cannot be asked whether it took in one channel's close while it read for another.
        let may_miss_close = self.channels() > 1 && self.relays.iter().any(Relay::is_closing);
        let pause = if may_miss_close { pause.min(CLOSE_RECHECK) } else { pause };
        let mut interests = vec![interest(&self.wire.link.socket, libc::POLLIN), interest(&self.bell, libc::POLLIN)];
        interests.extend(self.relays.iter().flat_map(Relay::interests));
        poll(&mut interests, pause)?;
        if interests[0].revents != 0 || pause.is_zero() {
            (self.heard_at, self.unanswered) = (Instant::now(), 0);
        }
        for (relay, own) in self.relays.iter_mut().zip(interests[2..].chunks(3)) {
            relay.notice(&own[0]);
        }
        Ok(interests[1].revents == 0 || !matches!((&self.bell).read(&mut [0; 64]), Ok(0)))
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

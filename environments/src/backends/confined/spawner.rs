//! Has the sandbox's process 1 start a fresh bash, on pipes or a terminal whose other ends this process holds.
//!
//! Nothing relays the output, so a command costs what it does on the local backend and one more fork.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, mknodat, openat, unlinkat};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::backend::child::Pty;
use crate::{ChildProcess, Process, StdinWriter, quote};

/// How many stubs are kept waiting. With two, a script that follows another at once still finds its bash started.
const SPARES: usize = 2;
/// How long process 1 may take to start a bash.
const START_DEADLINE: Duration = Duration::from_secs(60);

pub(super) struct Spawner {
    orders: tokio::sync::Mutex<UnixStream>,
    /// The folder in which the named pipes are made.
    exchange: OwnedFd,
    /// The sandbox's `/dev/pts`.
    terminals: OwnedFd,
    starts: AtomicU64,
    /// The stubs that are waiting or being started, oldest first.
    spares: Mutex<VecDeque<JoinHandle<io::Result<ChildProcess>>>>,
    ended: CancellationToken,
}

impl Spawner {
    /// Takes the stdin of process 1, two of the sandbox's folders, and the token that tells of the sandbox's end.
    pub(super) fn new(orders: UnixStream, exchange: OwnedFd, terminals: OwnedFd, ended: CancellationToken) -> Self {
        Self { orders: orders.into(), exchange, terminals, starts: AtomicU64::new(0), spares: Mutex::default(), ended }
    }

    /// Sets a variable for every bash that is started from now on.
    pub(super) async fn export(&self, name: &str, value: &str) -> io::Result<()> {
        self.order(&format!("export {name}={}", quote(value))).await
    }

    /// Hands a framed script to a stub. Returns that bash and the rest of its stdin. An error means that nothing ran.
    pub(super) async fn run(self: &Arc<Self>, framed: &[u8]) -> io::Result<(ChildProcess, StdinWriter)> {
        let spare = self.spares.lock().pop_front();
        let started = match spare {
            Some(spare) => hand_over(spare, framed).await.ok(),
            None => None,
        };
        // A command may have killed the spare, which has then run nothing.
        let started = match started {
            Some(started) => started,
            None => hand_over(self.start_stub(), framed).await?,
        };
        let mut spares = self.spares.lock();
        while spares.len() < SPARES {
            spares.push_back(self.start_stub());
        }
        Ok(started)
    }

    /// Starts a command on a new terminal.
    pub(super) async fn run_on_terminal(self: &Arc<Self>, command: &[&str]) -> io::Result<ChildProcess> {
        let words = command.iter().map(quote).collect::<Vec<_>>().join(" ");
        let spawner = Arc::clone(self);
        let start = async move {
            let (pty, path) = Pty::open_in(&spawner.terminals)?;
            let mut pipes = NamedPipes::new(&spawner);
            let (status, _far_status) = pipes.make("status")?;
            let order = format!("start_on_terminal {} {path} {words}", pipes.name);
            ChildProcess::reported_on_terminal(pty.master, spawner.start(&order, status).await?)
        };
        tokio::spawn(start).await?
    }

    /// Starts a stub in a task, since a start that is given up halfway could leave its waiter blocked on a pipe.
    fn start_stub(self: &Arc<Self>) -> JoinHandle<io::Result<ChildProcess>> {
        let spawner = Arc::clone(self);
        tokio::spawn(async move {
            // This process holds the far ends too until the waiter has opened them, so that none seems to have ended.
            let mut pipes = NamedPipes::new(&spawner);
            let (_far_stdin, stdin) = pipes.make("in")?;
            let (stdout, _far_stdout) = pipes.make("out")?;
            let (stderr, _far_stderr) = pipes.make("err")?;
            let (status, _far_status) = pipes.make("status")?;
            let status = spawner.start(&format!("start_stub {}", pipes.name), status).await?;
            ChildProcess::reported([stdin, stdout, stderr], status)
        })
    }

    /// Gives an order to start something, and waits until the waiter says on `status` that its streams are open.
    async fn start(&self, order: &str, status: OwnedFd) -> io::Result<Receiver> {
        let mut status = Receiver::from_owned_fd_unchecked(status)?;
        let opened = async {
            self.order(order).await?;
            status.read_u8().await
        };
        let in_time = self.ended.run_until_cancelled(tokio::time::timeout(START_DEADLINE, opened)).await;
        in_time.ok_or_else(|| io::Error::other("the sandbox has ended"))???;
        Ok(status)
    }

    async fn order(&self, line: &str) -> io::Result<()> {
        self.orders.lock().await.write_all(format!("{line}\n").as_bytes()).await
    }
}

async fn hand_over(
    starting: JoinHandle<io::Result<ChildProcess>>,
    framed: &[u8],
) -> io::Result<(ChildProcess, StdinWriter)> {
    let mut stub = starting.await??;
    let mut stdin = stub.take_stdin().ok_or(io::ErrorKind::BrokenPipe)?;
    stdin.write_all(framed).await?;
    Ok((stub, stdin))
}

/// The named pipes of one start. Dropping this removes their names.
struct NamedPipes<'a> {
    folder: &'a OwnedFd,
    name: u64,
    files: Vec<String>,
}

impl<'a> NamedPipes<'a> {
    fn new(spawner: &'a Spawner) -> Self {
        Self { folder: &spawner.exchange, name: spawner.starts.fetch_add(1, Ordering::Relaxed), files: Vec::new() }
    }

    /// Makes the pipe `NAME.ending`, and returns its reading end and its writing end.
    fn make(&mut self, ending: &str) -> io::Result<(OwnedFd, OwnedFd)> {
        let file = format!("{}.{ending}", self.name);
        mknodat(self.folder, &file, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        let file: &String = self.files.push_mut(file);
        let open = |access| openat(self.folder, file, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        Ok((open(OFlags::RDONLY)?, open(OFlags::WRONLY)?))
    }
}

impl Drop for NamedPipes<'_> {
    fn drop(&mut self) {
        for file in &self.files {
            _ = unlinkat(self.folder, file, AtFlags::empty());
        }
    }
}

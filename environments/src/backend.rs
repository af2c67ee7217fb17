//! The one question a backend answers: how to start a script, stream its bytes and kill it.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWrite;

use crate::Error;

/// A running sandbox or machine.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Starts the script in a fresh bash that reads no start-up file, with pipes and, if it can, a process
    /// group of its own. Calls overlap. A sandbox that died is started again first.
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error>;

    /// Where shells start, if the backend overrules the `cwd` setting.
    fn start_directory(&self) -> Option<String> {
        None
    }

    /// Whether the sandbox is gone with its files. The pool then closes this backend and opens another.
    fn has_ended(&self) -> bool {
        false
    }

    /// If files ended with it, the error that says so. The next command gets it, unless one has already failed on that.
    fn loss(&self) -> Option<Error> {
        None
    }

    /// Lets go of the sandbox. Every command has been ended by now.
    async fn close(&self) -> Result<(), Error>;
}

/// What a backend can do. Callers ask this, never its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It takes [`Stdin::Stream`]. Every backend takes [`Stdin::Bytes`].
    pub stdin: bool,
    /// It can run a script on a terminal.
    pub pty: bool,
    /// Commands run on this machine and see its files.
    pub host: bool,
    /// Commands run in a sandbox that has no writable host folder mounted.
    pub isolated: bool,
    /// It has no bind mounts, so host folders are copied to it.
    pub file_sync: bool,
    /// Its sandboxes start from an image, so a task can have one of its own.
    pub images: bool,
}

/// A script to start.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SpawnRequest {
    /// Bash source of any size. It holds shell state, so keep it out of process arguments and logs.
    pub script: String,
    /// What the script reads.
    pub stdin: Stdin,
    /// Run it on a terminal. All output then arrives as [`Event::Stdout`], and stdin is a stream.
    pub pty: bool,
    /// It may run for days and should outlive this process: give it no time limit.
    pub detached: bool,
    /// It ends other scripts, so it must not wait behind them.
    pub(crate) urgent: bool,
    /// The name for a temporary file, which is removed if the script is given up.
    pub(crate) scratch: Option<String>,
}

impl SpawnRequest {
    /// A request with no stdin.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), ..Self::default() }
    }
}

/// What a script reads.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Stdin {
    /// `/dev/null`. An empty pipe would not do: some programs then read it instead of their default input.
    #[default]
    Empty,
    /// These bytes, then the end of input.
    Bytes(Bytes),
    /// Whatever is written to [`Process::take_stdin`].
    Stream,
}

/// A process's input. Shut it down and drop it to send the end of input.
pub type StdinWriter = Box<dyn AsyncWrite + Send + Unpin>;

/// What a process did next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// It wrote these exact bytes to stdout.
    Stdout(Bytes),
    /// It wrote these exact bytes to stderr.
    Stderr(Bytes),
    /// It ended with this code, or 128 plus a signal's number.
    Exit(i32),
}

/// A started script. Dropping it frees the connection and need not end the script.
#[async_trait]
pub trait Process: Send {
    /// The next event. [`Event::Exit`] follows all that the shell wrote, as soon as the shell ends, even if a
    /// descendant still holds its pipes. Dropping the future must lose nothing, and a slow reader must not fill memory.
    async fn next(&mut self) -> Result<Event, Error>;

    /// The input of a process started with [`Stdin::Stream`].
    fn take_stdin(&mut self) -> Option<StdinWriter> {
        None
    }

    /// The last resort, after a second script has failed to end the process tree.
    async fn kill(&mut self) {}
}

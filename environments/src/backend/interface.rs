//! The two traits that a backend implements: [`Backend`] starts a script, and [`Process`] follows it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::AsyncWrite;

use crate::{Error, SpawnRequest};

/// An open connection to a sandbox or a machine, which starts scripts there.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Starts the script in a fresh bash that reads no start-up file, with pipes and, if it can, a process
    /// group of its own. Calls overlap. A sandbox that died is started again first.
    async fn spawn(&self, request: SpawnRequest) -> Result<Box<dyn Process>, Error>;

    /// How long [`Backend::spawn`] may take, for a backend that makes scripts queue or restarts its sandbox. Without
    /// this, it may take as long as the script's timeout, but no less than 20 s and no more than 3 minutes.
    fn spawn_deadline(&self) -> Option<Duration> {
        None
    }

    /// Returns a backend that starts scripts in the same sandbox as the user with this number. Closing that one leaves
    /// the sandbox as it is. A backend that has only one user returns `None`.
    fn as_user(&self, _uid: u32) -> Option<Arc<dyn Backend>> {
        None
    }

    /// Where shells start, if the backend overrules the `cwd` setting.
    fn start_directory(&self) -> Option<String> {
        None
    }

    /// The only paths of the user's that commands can change, if the backend is
    /// [confined](crate::Capability::Confined). The command guard does not ask about what that prevents.
    fn writable_folders(&self) -> Option<Vec<String>> {
        None
    }

    /// Whether the sandbox is gone with its files. The pool then closes this backend and opens another.
    fn has_ended(&self) -> bool {
        false
    }

    /// The error that tells of files lost with the sandbox, if any were. The next command fails with this error,
    /// unless an earlier command already has.
    fn loss(&self) -> Option<Error> {
        None
    }

    /// One sentence for each time that the sandbox has lost some of its files and gone on, oldest first. Every agent
    /// is told of each. A backend that this cannot happen to returns `None`.
    fn partial_losses(&self) -> Option<Vec<String>> {
        None
    }

    /// Lets go of the sandbox. Every command has been ended by now.
    async fn close(&self) -> Result<(), Error>;
}

/// A process's input. Shut it down and drop it to send the end of input.
pub type StdinWriter = Box<dyn AsyncWrite + Send + Unpin>;

/// What a process did next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The process wrote these exact bytes to stdout.
    Stdout(Bytes),
    /// The process wrote these exact bytes to stderr.
    Stderr(Bytes),
    /// The process ended with this code, or 128 plus a signal's number.
    Exit(i32),
}

/// A started script. Dropping it frees the connection and need not end the script.
#[async_trait]
pub trait Process: Send {
    /// The next event. [`Event::Exit`] follows all that the shell wrote, as soon as the shell ends, even if a
    /// descendant still holds its pipes. Dropping the future must lose nothing, and a slow reader must not fill memory.
    async fn next(&mut self) -> Result<Event, Error>;

    /// The input of a process started with [`Stdin::Stream`](crate::Stdin::Stream).
    fn take_stdin(&mut self) -> Option<StdinWriter> {
        None
    }

    /// Ends the script by the backend's own means. It is the last resort, used after a sweep for its processes.
    async fn kill(&mut self) {}
}

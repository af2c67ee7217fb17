//! What a backend is asked to start.

use bytes::Bytes;

/// A script to start.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SpawnRequest {
    /// Bash source of any size. It holds shell state, so keep it out of process arguments and logs.
    pub script: String,
    /// What the script reads.
    pub stdin: Stdin,
    /// Whether to run the script on a terminal. All output then arrives as
    /// [`Event::Stdout`](crate::Event::Stdout), and stdin is a stream.
    pub pty: bool,
    /// Whether the script may run for days and should outlive this process. If so, give it no time limit.
    pub detached: bool,
    /// Whose script this is.
    pub role: Role,
    /// A name for the temporary file that carries the script to a terminal. Whoever chose the name removes the file
    /// if the script is killed.
    pub(crate) scratch: Option<String>,
}

impl SpawnRequest {
    /// A request for a user's script with no stdin.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), ..Self::default() }
    }

    /// Sets what the script reads.
    #[must_use]
    pub fn with_stdin(self, stdin: Stdin) -> Self {
        Self { stdin, ..self }
    }

    /// Says whose script this is.
    #[must_use]
    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Runs the script on a terminal.
    #[must_use]
    pub fn on_pty(self) -> Self {
        Self { pty: true, ..self }
    }

    /// Lets the script outlive this process.
    #[must_use]
    pub fn detach(self) -> Self {
        Self { detached: true, ..self }
    }
}

/// Whose script a backend is asked to start. A backend that confines scripts decides by this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Code that an agent or a person wrote: a command, a job, a Python script or the login files.
    #[default]
    User,
    /// A tool's own script. It runs none of the user's code, but it may read and write paths that the user chose.
    Tool,
    /// Toolyard's script that finds and ends other scripts. It has to see their processes, and must not wait behind
    /// them.
    Reaper,
    /// Toolyard's script that ends the others if this process dies. It has to see their processes, and it lives for
    /// as long as the environment is open.
    Watchdog,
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
    /// Whatever is written to [`Process::take_stdin`](crate::Process::take_stdin).
    Stream,
}

//! What an exact command runs, and how.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::shell::script::ActivityListener;
use crate::shell::variables::check_variables;
use crate::{Error, ErrorKind};

const DEFAULT_MAX_OUTPUT_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) enum Program {
    Arguments(Vec<String>),
    Script(String),
}

#[derive(Clone)]
pub(super) enum Input {
    Bytes(Bytes),
    File(String),
    /// A file that is removed once it is open.
    TemporaryFile(String),
}

/// A command for [`Shell::exec`](crate::Shell::exec).
#[derive(Clone)]
#[must_use]
pub struct Command {
    pub(super) program: Program,
    pub(super) cwd: String,
    pub(super) env: BTreeMap<String, String>,
    pub(super) user: Option<String>,
    pub(super) input: Input,
    pub(super) timeout: Duration,
    pub(super) max_output_bytes: usize,
    pub(super) cancellation: CancellationToken,
    pub(super) activity: ActivityListener,
}

impl Command {
    /// A program and its arguments, which no shell reads.
    pub fn argv(arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Program::Arguments(arguments.into_iter().map(Into::into).collect()))
    }

    /// Bash source of any size.
    pub fn script(source: impl Into<String>) -> Self {
        Self::new(Program::Script(source.into()))
    }

    fn new(program: Program) -> Self {
        Self {
            program,
            cwd: String::new(),
            env: BTreeMap::new(),
            user: None,
            input: Input::Bytes(Bytes::new()),
            timeout: Duration::MAX,
            max_output_bytes: DEFAULT_MAX_OUTPUT_BYTES,
            cancellation: CancellationToken::new(),
            activity: Arc::new(|_| {}),
        }
    }

    /// Sets the directory. A relative one starts at the workspace's directory, which is also the default.
    pub fn cwd(self, directory: impl Into<String>) -> Self {
        Self { cwd: directory.into(), ..self }
    }

    /// Adds a variable to those of the workspace.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Runs the command as the account with this name or number.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Gives the command these bytes to read. Its input is empty otherwise.
    pub fn stdin(self, bytes: impl Into<Bytes>) -> Self {
        Self { input: Input::Bytes(bytes.into()), ..self }
    }

    /// Gives the command a file of the sandbox to read.
    pub fn stdin_file(self, path: impl Into<String>) -> Self {
        Self { input: Input::File(path.into()), ..self }
    }

    /// Gives the command a file of the sandbox to read, and removes the file as the command starts.
    pub fn stdin_temporary_file(self, path: impl Into<String>) -> Self {
        Self { input: Input::TemporaryFile(path.into()), ..self }
    }

    /// Ends the command's process tree after this long. There is no limit otherwise.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how much of each output is kept; 16 MiB unless told.
    pub fn max_output_bytes(self, max_output_bytes: usize) -> Self {
        Self { max_output_bytes, ..self }
    }

    /// Ends the command's process tree when the token is cancelled.
    pub fn cancellation(self, token: &CancellationToken) -> Self {
        Self { cancellation: token.clone(), ..self }
    }

    /// Calls back every 10 s while the command runs, with the time so far.
    pub fn on_activity(self, callback: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        Self { activity: Arc::new(callback), ..self }
    }

    /// Fails for a command that could not be passed on as it is.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let mut texts = vec![&self.cwd];
        match &self.program {
            Program::Arguments(arguments) if arguments.is_empty() => {
                return Err(Error::new(ErrorKind::InvalidInput, "A command needs at least the name of a program."));
            }
            Program::Arguments(arguments) => texts.extend(arguments),
            Program::Script(source) => texts.push(source),
        }
        if let Input::File(path) | Input::TemporaryFile(path) = &self.input {
            texts.push(path);
        }
        if texts.iter().any(|text| text.contains('\0')) {
            let message = "An argument, a script or a path cannot hold a NUL character. Pass such bytes on stdin.";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        check_variables(&self.env)
    }
}

impl fmt::Debug for Command {
    /// Leaves out the program and the variables, which may hold secrets.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Command").field("cwd", &self.cwd).field("user", &self.user).finish_non_exhaustive()
    }
}

//! Starts an exact command and follows it to its end.

use bytes::Bytes;
use tokio::time::Instant;

use super::command::{Command, Input};
use super::finished::{Captured, Finished, Outcome};
use super::source::source;
use crate::backend::launcher::framing::{Piece, Splitter};
use crate::transfer::error::FileError;
use crate::{Ending, Error, ErrorKind, Output, Running, Script, Shell};

/// How much of stderr is kept to explain why nothing was run, whatever the command's own cap.
const MAX_COMPLAINT_BYTES: usize = 16 << 10;

impl Shell {
    /// Runs an exact command in this shell's sandbox. It starts from the state at login, and changes no shell's state.
    ///
    /// An error means that nothing was run. What the command leaves running lasts until the sandbox is closed.
    pub async fn exec(&self, mut command: Command) -> Result<Finished, FileError> {
        command.check()?;
        let at_login = Self::for_upkeep(self.lease.clone());
        command.cwd = at_login.resolve(&command.cwd);
        if let Input::File(path) | Input::TemporaryFile(path) = &mut command.input {
            *path = at_login.resolve(path);
        }
        let acting = command.cancellation.run_until_cancelled(self.fresh_as(command.user.as_deref())).await;
        let acting = acting.ok_or(FileError::Cancelled)??;

        let word = uuid::Uuid::new_v4().simple().to_string();
        let source = source(&command, acting.lease.login(), &word);
        let started = Instant::now();
        let mut transcript = Transcript::new(&word, command.max_output_bytes);
        let mut kill_failure = None;
        let ending = match Running::start(acting.lease.clone(), &source, limits_of(&command)).await {
            Ok(mut running) => {
                let ending = transcript.follow(&mut running).await;
                kill_failure = running.kill_failure().cloned();
                ending
            }
            Err(cause) => Err(cause),
        };
        let outcome = match ending {
            Ok(Ending::Exited(_)) => transcript.outcome(&command)?,
            Ok(Ending::TimedOut) => Outcome::TimedOut,
            Ok(Ending::Cancelled) => Outcome::Cancelled,
            Err(cause) if cause.kind() == ErrorKind::Lost => Outcome::Lost(cause),
            Err(cause) => return Err(cause.into()),
        };
        let (stdout, stderr) = transcript.into_outputs();
        Ok(Finished { outcome, stdout, stderr, duration: started.elapsed(), kill_failure })
    }
}

/// Carries the command's input and limits to [`Running`].
///
/// The script has no owner, which gives it a stamp of its own. A kill then finds even a process that has dropped its
/// variables and left its parent.
fn limits_of(command: &Command) -> Script {
    let mut script = Script::new("").timeout(command.timeout).cancellation(&command.cancellation);
    script.activity = Some(command.activity.clone());
    match &command.input {
        Input::Bytes(bytes) if !bytes.is_empty() => script.stdin(bytes.clone()),
        _ => script,
    }
}

/// What a command has written, with the marks of `exec.sh` taken out of its stderr.
struct Transcript {
    stdout: Captured,
    stderr: Captured,
    max_bytes: usize,
    splitter: Splitter,
    /// The first mark says all: one that follows `not_found` only repeats it as a code.
    first_mark: Option<String>,
    complaint: Captured,
}

impl Transcript {
    fn new(word: &str, max_bytes: usize) -> Self {
        Self {
            stdout: Captured::default(),
            stderr: Captured::default(),
            max_bytes,
            splitter: Splitter::new(word),
            first_mark: None,
            complaint: Captured::default(),
        }
    }

    async fn follow(&mut self, running: &mut Running) -> Result<Ending, Error> {
        loop {
            match running.next().await? {
                Output::Stdout(bytes) => self.stdout.push(&bytes, self.max_bytes),
                Output::Stderr(bytes) => self.take_stderr(bytes),
                Output::End(ending) => return Ok(ending),
            }
        }
    }

    fn take_stderr(&mut self, bytes: Bytes) {
        for piece in self.splitter.split(bytes) {
            match piece {
                Piece::Data(bytes) => {
                    self.stderr.push(&bytes, self.max_bytes);
                    self.complaint.push(&bytes, MAX_COMPLAINT_BYTES);
                }
                Piece::Mark(text) => _ = self.first_mark.get_or_insert(text),
            }
        }
    }

    /// Reads the outcome of a script that ended by itself. Only our own mark is trusted, and never the script's code.
    fn outcome(&self, command: &Command) -> Result<Outcome, FileError> {
        let mark = self.first_mark.as_deref().unwrap_or_default();
        let (kind, number) = mark.split_once(' ').unwrap_or((mark, ""));
        let refusal = |path| Err(FileError::from_stderr(path, &self.complaint.bytes));
        match (kind, number.parse::<u8>(), &command.input) {
            ("exited", Ok(code), _) => Ok(Outcome::Exited(code.into())),
            ("signaled", Ok(signal), _) => Ok(Outcome::Signaled(signal.into())),
            ("not_found", ..) => Ok(Outcome::NotFound),
            ("not_executable", ..) => Ok(Outcome::NotExecutable),
            ("bad_directory", ..) => refusal(&command.cwd),
            ("bad_input", _, Input::File(path) | Input::TemporaryFile(path)) => refusal(path),
            _ => Ok(Outcome::Lost(Error::Lost("the shell that waited for the command was killed".into()))),
        }
    }

    fn into_outputs(mut self) -> (Captured, Captured) {
        self.stderr.push(&self.splitter.finish(), self.max_bytes);
        (self.stdout, self.stderr)
    }
}

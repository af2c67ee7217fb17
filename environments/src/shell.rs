//! One agent's view of an environment.

use std::convert::Infallible;
use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::environment::{Lease, MAX_STATE_BYTES};
use crate::output::Transcript;
use crate::state::wrapper::{self, Start};
use crate::state::{Snapshot, parse_reports};
use crate::{
    Capabilities, Ending, Error, Output, RawOutput, Running, Script, Stdin, StdinWriter, lock, quote, random_id,
};

/// For the small scripts that tidy up after a command.
pub(crate) const CHORE_DEADLINE: Duration = Duration::from_secs(30);
/// Ctrl-D.
pub(crate) const END_OF_INPUT: u8 = 4;
const END_OF_INPUT_INTERVAL: Duration = Duration::from_millis(500);

/// A variable's name and its value, which needs no quoting.
pub(crate) type Export = (&'static str, &'static str);
/// A server that an editor started often has none.
pub(crate) const TERMINAL_TYPE: Export = ("TERM", "xterm");
/// A pager would wait for keys until the timeout.
const NO_PAGER: Export = ("PAGER", "cat");

pub(crate) type SharedState = Arc<Mutex<Arc<Snapshot>>>;

/// What a command printed and how it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Stdout and stderr as text, without escape codes or trailing newlines. Long output keeps its start and end.
    pub output: String,
    /// How it ended. It exits with 126 if its directory is unusable.
    pub ending: Ending,
    /// How many characters were cut from the middle of `output`.
    pub omitted_chars: u64,
    /// If any were, a file in the environment that holds the first 10 MiB of the whole text.
    pub saved_to: Option<String>,
}

/// An agent's directory, exports, functions and aliases, in an environment that is not reclaimed while this is held.
#[derive(Clone)]
pub struct Shell {
    pub(crate) lease: Lease,
    pub(crate) state: SharedState,
}

impl Shell {
    /// Runs a command as a terminal would, and keeps what it changes for later commands.
    pub async fn execute(&self, mut script: Script) -> Result<Outcome, Error> {
        let before = self.snapshot();
        let workdir = self.workdir_of(&script)?;
        let start = workdir.as_ref().map_or(Start::Shell, |directory| Start::In(directory.as_bytes()));
        let unattended = script.pty && matches!(script.stdin, Stdin::Empty);
        let lent = if script.pty { self.lend(&mut script, &[TERMINAL_TYPE, NO_PAGER]) } else { Vec::new() };
        let mut source = wrapper::reporting(&script.source, &before, &self.lease.login().fresh, start, &script.prelude);
        // A terminal has one stream, so the report goes through a private file.
        let report_file = script.pty.then(|| quote(format!("{}/toolyard.{}", self.temp_dir(), random_id())));
        if let Some(file) = &report_file {
            source = format!("umask 077; set -C; exec 2>{file}; set +C; {source}");
            script.cleanup = format!("rm -f {file}");
        }
        let mut transcript = Transcript::new(self, script.pty);
        let started = Running::start(self.lease.clone(), &source, script).await;
        let mut running = started.inspect_err(|cause| self.lease.note_told(cause))?;
        let mut report = Vec::new();
        let mut keyboard = pin!(keep_ending_input(if unattended { running.take_stdin() } else { None }));
        let ending = loop {
            let output = tokio::select! {
                biased;
                never = &mut keyboard => match never {},
                output = running.next() => output?,
            };
            match output {
                Output::Stdout(bytes) => transcript.push(&bytes),
                Output::Stderr(bytes) if report.len() < MAX_STATE_BYTES => report.extend_from_slice(&bytes),
                Output::Stderr(_) => {}
                Output::End(ending) => break ending,
            }
        };
        drop(running);
        if let Some(file) = report_file {
            let fetch = Script::new(format!("head -c {MAX_STATE_BYTES} {file}; rm -f {file}")).timeout(CHORE_DEADLINE);
            let fetch = Script { cleanup: format!("rm -f {file}"), ..fetch };
            report = self.raw(fetch).await.map(|fetched| fetched.stdout).unwrap_or_default();
        }
        if let Ending::Exited(_) = ending {
            match parse_reports(&report).pop() {
                Some(mut after) => {
                    if workdir.is_some() {
                        after.restore_directory(&before);
                    }
                    after.forget_inherited_hostname(&self.lease.login().fresh);
                    for (name, value) in lent {
                        let untouched = after.variable(name).is_some_and(|now| now == value);
                        after.remove_variables(|other| untouched && other == name);
                    }
                    if after != *before {
                        Arc::make_mut(&mut lock(&self.state)).merge(&before, after);
                    }
                }
                None if report.len() >= MAX_STATE_BYTES => {
                    transcript
                        .push(b"\n[The shell's state passed 4 MiB, so this command's changes to it were not kept.]");
                }
                None => {}
            }
        }
        Ok(transcript.finish(ending).await)
    }

    /// Starts a script in the agent's directory and state, with exact bytes and stderr apart. Its changes are not kept.
    pub async fn start(&self, script: Script) -> Result<Running, Error> {
        let source = self.borrowing(&script)?;
        Running::start(self.lease.clone(), &source, script).await
    }

    /// Runs a script with none of the user's aliases, functions or `PATH`, in the C locale and no particular directory.
    /// If this process is killed, the script is left to finish.
    pub async fn raw(&self, script: Script) -> Result<RawOutput, Error> {
        let max_bytes = script.max_output;
        self.start_raw(Script { spared: true, ..script }).await?.collect(max_bytes).await
    }

    /// Starts such a script, for output that is read as it arrives.
    pub async fn start_raw(&self, script: Script) -> Result<Running, Error> {
        let source = wrapper::raw(&script.source, &self.snapshot());
        Running::start(self.lease.clone(), &source, script).await
    }

    /// The current directory.
    pub fn directory(&self) -> String {
        String::from_utf8_lossy(self.snapshot().directory()).into_owned()
    }

    /// Makes a path absolute as the shell would: `~` is the home directory. Links and `..` stay as they are.
    pub fn resolve(&self, path: &str) -> String {
        resolve(path, &self.directory(), self.home())
    }

    /// The value of an exported variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.snapshot().variable(name)
    }

    /// The names of the variables that carry over from command to command.
    pub fn variable_names(&self) -> Vec<String> {
        self.snapshot().variable_names().map(str::to_owned).collect()
    }

    /// The home directory at login.
    pub fn home(&self) -> &str {
        &self.lease.login().home
    }

    /// The temporary directory at login.
    pub fn temp_dir(&self) -> &str {
        &self.lease.login().temp_dir
    }

    /// `PATH` at login, whatever commands have done to it since.
    pub fn login_path(&self) -> &str {
        &self.lease.login().path
    }

    /// Names the filesystem: two shells with the same id see the same files.
    pub fn environment_id(&self) -> &str {
        if self.lease.capabilities.host { "" } else { &self.lease.spec.task }
    }

    /// What the backend can do.
    pub fn capabilities(&self) -> Capabilities {
        self.lease.capabilities
    }

    pub(crate) fn borrowing(&self, script: &Script) -> Result<String, Error> {
        let start = Start::In(&self.start_directory(script)?);
        Ok(wrapper::borrowing(&script.source, &self.snapshot(), &self.lease.login().fresh, start, &script.prelude))
    }

    pub(crate) fn start_directory(&self, script: &Script) -> Result<Vec<u8>, Error> {
        Ok(self.workdir_of(script)?.map_or_else(|| self.snapshot().directory().to_vec(), String::into_bytes))
    }

    /// Exports those of the defaults that the agent has not set, for this script alone, and returns them.
    pub(crate) fn lend(&self, script: &mut Script, defaults: &[Export]) -> Vec<Export> {
        let lent: Vec<_> = defaults.iter().copied().filter(|(name, _)| self.variable(name).is_none()).collect();
        script.prelude.extend(lent.iter().map(|(name, value)| format!("builtin export {name}={value}; ")));
        lent
    }

    /// Bash that sets `folder` to a folder for such files that only this user can enter, or exits.
    pub(crate) fn private_folder(&self, kind: &str) -> String {
        let preferred = match std::path::absolute(&self.lease.setup.home) {
            Ok(home) if self.capabilities().host => home.join(kind).to_string_lossy().into_owned(),
            _ => self.resolve(&format!("~/.cache/toolyard/{kind}")),
        };
        format!(
            "umask 077; for folder in {} {}/toolyard-{kind}-$EUID ''; do \
             [ -n \"$folder\" ] || {{ echo 'neither the home nor the temporary directory is writable' >&2; exit 1; }}; \
             [ -d \"$folder\" ] || mkdir -p \"$folder\" 2>/dev/null; \
             [[ -O $folder && -w $folder && ! -L $folder ]] && break; done; ",
            quote(preferred),
            quote(self.temp_dir())
        )
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&lock(&self.state))
    }

    fn workdir_of(&self, script: &Script) -> Result<Option<String>, Error> {
        // Bash would silently run only the part before it.
        if script.source.contains('\0') || script.workdir.iter().any(|directory| directory.contains('\0')) {
            return Err(Error::Unavailable(
                "A command or workdir cannot hold a NUL character; use printf '\\0'.".into(),
            ));
        }
        Ok(script.workdir.as_deref().filter(|directory| !directory.is_empty()).map(|directory| self.resolve(directory)))
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Shell").field("task", &self.lease.spec.task).finish_non_exhaustive()
    }
}

/// A terminal has no lasting end of input, so each program that waits for a key gets a Ctrl-D of its own.
async fn keep_ending_input(keyboard: Option<StdinWriter>) -> Infallible {
    let Some(mut keyboard) = keyboard else { return pending().await };
    loop {
        tokio::time::sleep(END_OF_INPUT_INTERVAL).await;
        if keyboard.write_all(&[END_OF_INPUT]).await.is_err() || keyboard.flush().await.is_err() {
            return pending().await;
        }
    }
}

pub(crate) fn resolve(path: &str, directory: &str, home: &str) -> String {
    let (base, rest) = match path.split_once('/').unwrap_or((path, "")) {
        _ if path.starts_with('/') => return path.to_owned(),
        ("~", rest) => (home, rest),
        (".", rest) => (directory, rest),
        _ => (directory, path),
    };
    if rest.is_empty() { base.to_owned() } else { format!("{}/{rest}", base.trim_end_matches('/')) }
}

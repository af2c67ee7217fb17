//! A command whose changes to the shell's state are kept.
//!
//! Both outputs of the command arrive on stdout. That leaves stderr for the report of its state, which the shell
//! prints as it exits. The host compares the report with the state that the command started from.

use std::sync::Arc;
use std::time::Duration;

use crate::reaper::tree::Marks;
use crate::shell::handle::CHORE_DEADLINE;
use crate::shell::state::wrapper::{Start, Wrapper};
use crate::shell::state::{MAX_STATE_BYTES, OnConflict, ShellState, parse_reports};
use crate::{Ending, Error, Output, Running, Script, Shell, StdinWriter, quote, random_id};

/// A variable's name, and the value that it has for one command alone. `None` unsets it.
pub(crate) type Override = (&'static str, Option<String>);

/// What became of a command's changes to the shell's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StateChanges {
    Kept,
    /// The report passed [`MAX_STATE_BYTES`].
    TooLarge,
    /// The shell was killed or replaced before it could report.
    Unreported,
}

/// A started command. Read it to its end with [`Execution::next`], then call [`Execution::finish`].
pub(crate) struct Execution {
    shell: Shell,
    running: Running,
    /// The state that the command started from.
    before: Arc<ShellState>,
    overrides: Vec<Override>,
    has_workdir: bool,
    on_conflict: OnConflict,
    report: Vec<u8>,
    /// A terminal has only one stream, so there the report goes to this file. The path is quoted.
    report_file: Option<String>,
    has_exited: bool,
}

impl Shell {
    /// Starts a command in the agent's directory and state. The overrides hold whatever the agent has set.
    pub(crate) async fn begin(&self, mut script: Script, overrides: Vec<Override>) -> Result<Execution, Error> {
        let before = self.current_state();
        let workdir = self.workdir_of(&script)?;
        let start = workdir.as_ref().map_or(Start::Shell, |directory| Start::In(directory.as_bytes()));
        script.prelude += &exports_of(&overrides);
        let fresh = &self.lease.login().fresh;
        let wrapper = Wrapper { command: &script.source, prelude: &script.prelude, state: &before, fresh, start };
        let mut source = wrapper.reporting();
        let report_file = script.pty.then(|| quote(format!("{}/toolyard.{}", self.temp_dir(), random_id())));
        if let Some(file) = &report_file {
            source = format!("umask 077; set -C; exec 2>{file}; set +C; {source}");
            script.add_cleanup(&format!("rm -f {file}"));
        }
        let started = Running::start(self.lease.clone(), &source, script).await;
        Ok(Execution {
            shell: self.clone(),
            running: started.inspect_err(|cause| self.lease.note_told(cause))?,
            before,
            overrides,
            has_workdir: workdir.is_some(),
            on_conflict: OnConflict::Overwrite,
            report: Vec::new(),
            report_file,
            has_exited: false,
        })
    }
}

impl Execution {
    /// The next output or the end, never [`Output::Stderr`]. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Output, Error> {
        loop {
            match self.running.next().await? {
                Output::Stderr(bytes) if self.report.len() < MAX_STATE_BYTES => self.report.extend_from_slice(&bytes),
                Output::Stderr(_) => {}
                output => {
                    self.has_exited = matches!(output, Output::End(Ending::Exited(_)));
                    return Ok(output);
                }
            }
        }
    }

    /// The command's input, if it runs on a terminal.
    pub(crate) fn take_stdin(&mut self) -> Option<StdinWriter> {
        self.running.take_stdin()
    }

    /// Ends the command's tree. [`Execution::next`] then delivers the rest of its output.
    pub(crate) fn stop(&mut self) {
        self.running.stop();
    }

    /// After a timeout or a cancellation, why some of the command's processes may still be running.
    pub(crate) fn kill_failure(&self) -> Option<&Error> {
        self.running.kill_failure()
    }

    /// The id of the command's shell, once the shell has printed it.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.running.tree().root
    }

    /// The marks that the command's processes carry.
    pub(crate) fn marks(&self) -> Marks {
        self.running.tree().marks.clone()
    }

    /// Lets the command run on after its call has returned, until `timeout` from its start, or with no limit.
    /// What other commands change in the meantime then takes precedence over its own changes.
    pub(crate) fn detach_from_call(&mut self, timeout: Option<Duration>) {
        self.running.detach_from_call(timeout);
        self.on_conflict = OnConflict::KeepCurrent;
    }

    /// Merges what the command changed into the agent's state. Call it after [`Output::End`].
    pub(crate) async fn finish(mut self) -> StateChanges {
        if !self.has_exited {
            return StateChanges::Unreported;
        }
        if let Some(file) = &self.report_file {
            self.report = fetch_report(&self.shell, file).await;
        }
        let Some(mut after) = parse_reports(&self.report).pop() else {
            let is_too_large = self.report.len() >= MAX_STATE_BYTES;
            return if is_too_large { StateChanges::TooLarge } else { StateChanges::Unreported };
        };
        if self.has_workdir {
            after.restore_directory(&self.before);
        }
        for (name, value) in &self.overrides {
            if after.variable(name) == *value {
                after.restore_variable(name, &self.before);
            }
        }
        after.forget_inherited_hostname(&self.shell.lease.login().fresh);
        if after != *self.before {
            let mut state = self.shell.state.lock();
            Arc::make_mut(&mut state).merge(&self.before, after, self.on_conflict);
        }
        StateChanges::Kept
    }
}

/// Reads the report of a command that ran on a terminal, and removes its file.
async fn fetch_report(shell: &Shell, file: &str) -> Vec<u8> {
    let remove = format!("rm -f {file}");
    let fetch = Script::new(format!("head -c {MAX_STATE_BYTES} {file}; {remove}"));
    let fetched = shell.raw(fetch.after_kill(remove).timeout(CHORE_DEADLINE)).await;
    fetched.map(|output| output.stdout).unwrap_or_default()
}

/// Returns bash that sets and unsets the overridden variables.
pub(crate) fn exports_of(overrides: &[Override]) -> String {
    let statement = |(name, value): &Override| match value {
        Some(value) => format!("builtin export {name}={}; ", quote(value)),
        None => format!("builtin unset -v {name}; "),
    };
    overrides.iter().map(statement).collect()
}

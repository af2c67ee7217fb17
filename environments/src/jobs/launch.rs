//! Starts a background job, and waits until it has named its process.

use super::record::Spool;
use super::spool;
use crate::reaper::tree::Marks;
use crate::shell::CHORE_DEADLINE;
use crate::shell::handle::Export;
use crate::shell::state::wrapper::{STANDARD_PATH, require_directory};
use crate::shell::unattended::TERMINAL_TYPE;
use crate::{Ending, Error, Output, Running, Script, Shell, Stdin, compact_script, quote};

const SUPERVISOR: &str = include_str!("job.sh");
/// On a pipe, Python would hold back its output, and with it a watched line, until it ends.
const UNBUFFERED_PYTHON: Export = ("PYTHONUNBUFFERED", "1");

/// A job that has started, and no longer has a timeout or belongs to a call.
pub(super) struct Launched {
    pub(super) running: Running,
    pub(super) pid: u32,
    pub(super) marks: Marks,
    pub(super) spool: Option<Spool>,
    /// Output that came before the job had named its process.
    pub(super) early_output: Vec<u8>,
    pub(super) live_copy: LiveCopy,
}

/// The state of the output that comes over a job's own connection. `job.sh` says when that is cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LiveCopy {
    Whole,
    /// The copy has been cut off, but what was sent before may still be on its way.
    Cut,
    /// The output is now taken from the spool.
    Replaced,
}

pub(super) async fn launch(shell: &Shell, id: &str, mut script: Script) -> Result<Launched, Error> {
    script.stdin = if shell.capabilities().stdin { Stdin::Stream } else { Stdin::Empty };
    if script.pty { launch_on_terminal(shell, script).await } else { launch_supervised(shell, id, script).await }
}

/// The job's shell prints a NUL once it knows that its directory is usable.
async fn launch_on_terminal(shell: &Shell, mut script: Script) -> Result<Launched, Error> {
    shell.lend(&mut script, &[TERMINAL_TYPE]);
    let source = format!("printf '\\0'; {}", shell.borrowing(&script)?);
    let mut running = start(shell, &source, script).await?;
    let mut early_output = Vec::new();
    while !early_output.contains(&0) {
        match running.next().await? {
            Output::Stdout(bytes) | Output::Stderr(bytes) => early_output.extend(bytes),
            Output::End(ending) => return Err(did_not_start(ending, &early_output)),
        }
    }
    let tree = running.lift_limits();
    let pid = tree.root.unwrap_or_default();
    Ok(Launched { running, pid, marks: tree.marks, spool: None, early_output, live_copy: LiveCopy::Whole })
}

/// The supervisor prints three fields on stderr, as the header of `job.sh` describes.
async fn launch_supervised(shell: &Shell, id: &str, mut script: Script) -> Result<Launched, Error> {
    shell.lend(&mut script, &[UNBUFFERED_PYTHON]);
    let choose_folder = shell.private_folder("jobs");
    let source = format!(
        "inherited_path=$PATH; PATH={STANDARD_PATH}:$PATH; {choose_folder}id={id} script={}\n{}{}",
        quote(shell.borrowing(&script)?),
        compact_script(spool::IDENTITY),
        compact_script(SUPERVISOR)
    );
    script.detached = true;
    script.cleanup = format!("({choose_folder}cd \"$folder\"/{id} && {})", spool::removal(id));
    let mut running = start(shell, &source, script).await?;

    let mut early_output = Vec::new();
    let mut report = Vec::new();
    loop {
        match running.next().await? {
            Output::Stdout(bytes) => early_output.extend(bytes),
            Output::Stderr(bytes) => report.extend(bytes),
            Output::End(ending) => return Err(did_not_start(ending, &report)),
        }
        let fields = String::from_utf8_lossy(&report);
        let [folder, identity, pid, notice, ..] = fields.split('\0').collect::<Vec<_>>()[..] else { continue };
        let tree = running.lift_limits();
        let supervisor = tree.root.unwrap_or_default();
        let spool = Spool {
            folder: folder.into(),
            supervisor,
            identity: identity.into(),
            marker: tree.marks.marker.clone(),
            stamp: tree.marks.stamp.clone(),
        };
        let pid = pid.parse().unwrap_or(supervisor);
        let live_copy = if notice.is_empty() { LiveCopy::Whole } else { LiveCopy::Cut };
        return Ok(Launched { running, pid, marks: tree.marks, spool: Some(spool), early_output, live_copy });
    }
}

async fn start(shell: &Shell, source: &str, script: Script) -> Result<Running, Error> {
    let source = require_directory(&shell.start_directory(&script)?) + source;
    Running::start(shell.lease.clone(), &source, script.timeout(CHORE_DEADLINE)).await
}

fn did_not_start(ending: Ending, complaint: &[u8]) -> Error {
    let complaint = String::from_utf8_lossy(complaint).replace('\0', " ");
    Error::Unavailable(format!("The job did not start (status {}). {}", ending.code(), complaint.trim()))
}

//! Starts a job and follows it to its end: over its stream, or by its spool once there is no stream.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::checkpoint::Spool;
use super::job::{End, Job};
use crate::shell::{CHORE_DEADLINE, Export, TERMINAL_TYPE};
use crate::state::wrapper::{STANDARD_PATH, require_directory};
use crate::tree::{Marks, Tree};
use crate::{Ending, Error, Output, Running, Script, Shell, Stdin, quote};

const SUPERVISOR: &str = include_str!("../scripts/job.sh");
const POLL: &str = include_str!("../scripts/job_poll.sh");
const IDENTITY: &str = include_str!("../scripts/identity.sh");
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A job whose environment cannot be reached for this long counts as lost.
const UNREACHABLE_FOR: Duration = Duration::from_secs(120);
/// On a pipe, Python would hold back its output, and with it a watched line, until it ends.
const UNBUFFERED_PYTHON: Export = ("PYTHONUNBUFFERED", "1");

pub(super) struct Started {
    pub(super) running: Running,
    pub(super) pid: u32,
    pub(super) marks: Marks,
    pub(super) spool: Option<Spool>,
    /// Output that came before the job had named its process.
    pub(super) early: Vec<u8>,
}

pub(super) async fn start(shell: &Shell, id: &str, mut script: Script) -> Result<Started, Error> {
    let pty = script.pty;
    shell.lend(&mut script, &[if pty { TERMINAL_TYPE } else { UNBUFFERED_PYTHON }]);
    let command = shell.borrowing(&script)?;
    let source = if pty {
        format!("printf '\\0'; {command}")
    } else {
        format!(
            "inherited_path=$PATH; PATH={STANDARD_PATH}:$PATH; {}id={id} script={}\n{IDENTITY}{SUPERVISOR}",
            shell.private_folder("jobs"),
            quote(command)
        )
    };
    let source = require_directory(&shell.start_directory(&script)?) + &source;
    script.stdin = if shell.capabilities().stdin { Stdin::Stream } else { Stdin::Empty };
    script.detached = !pty;
    script.cleanup = format!("({}cd \"$folder\"/{id} && {})", shell.private_folder("jobs"), removal(id));
    let mut running = Running::start(shell.lease.clone(), &source, script.timeout(CHORE_DEADLINE)).await?;
    let (mut early, mut told) = (Vec::new(), Vec::new());
    while if pty { !early.contains(&0) } else { told.iter().filter(|byte| **byte == 0).count() < 3 } {
        match running.next().await? {
            Output::Stdout(bytes) => early.extend(bytes),
            Output::Stderr(bytes) => told.extend(bytes),
            Output::End(ending) => {
                let said = String::from_utf8_lossy(if pty { &early } else { &told }).replace('\0', " ");
                return Err(Error::Unavailable(format!(
                    "The job did not start (status {}). {}",
                    ending.code(),
                    said.trim()
                )));
            }
        }
    }
    let Tree { root, marks, .. } = running.lift_limits();
    let Marks { marker, stamp } = marks.clone();
    let supervisor = root.unwrap_or_default();
    let told = String::from_utf8_lossy(&told);
    let (pid, spool) = match told.split('\0').collect::<Vec<_>>()[..] {
        [folder, identity, pid, ..] => (
            pid.parse().unwrap_or(supervisor),
            Some(Spool { folder: folder.into(), supervisor, identity: identity.into(), marker, stamp }),
        ),
        _ => (supervisor, None),
    };
    Ok(Started { running, pid, marks, spool, early })
}

/// `received` counts the bytes that the job has already been given.
pub(super) async fn stream(job: &Job, shell: &Shell, mut running: Running, mut received: u64) -> End {
    let mut stopping = false;
    loop {
        let output = tokio::select! {
            output = running.next() => output,
            () = job.stop.cancelled(), if !stopping => {
                stopping = true;
                running.stop();
                continue;
            }
        };
        match output {
            Ok(Output::Stdout(bytes)) => {
                received += bytes.len() as u64;
                job.receive(&bytes);
            }
            Ok(Output::Stderr(_)) => {}
            Ok(Output::End(Ending::Exited(code))) => {
                // Someone signalled the job's shell, and meant the programs under it too.
                if code > 128 {
                    running.kill_leftovers().await;
                }
                return End::exited(code);
            }
            Ok(Output::End(Ending::Cancelled | Ending::TimedOut)) => return job.killed(),
            Err(_) => return poll(job, shell, received).await,
        }
    }
}

enum Sighting {
    Running,
    Exited(i32),
    Gone,
}

pub(super) async fn poll(job: &Job, shell: &Shell, mut cursor: u64) -> End {
    let Some(spool) = &job.record.spool else { return End::LOST };
    let mut last_seen = Instant::now();
    loop {
        let stopping = job.stop.is_cancelled() || shell.lease.closing.is_cancelled();
        let sighting = look(job, shell, spool, &mut cursor).await;
        let tree = |root| Tree { root, marks: spool.marks(), ..Tree::default() };
        match sighting {
            Some(Sighting::Exited(code)) => return End::exited(code),
            // The supervisor's id was just checked against its start time, so it is still the job's.
            Some(Sighting::Running) if stopping => {
                shell.lease.kill(&tree(Some(spool.supervisor))).await;
                look(job, shell, spool, &mut cursor).await;
                return job.killed();
            }
            Some(Sighting::Running) => last_seen = Instant::now(),
            None if !stopping && last_seen.elapsed() < UNREACHABLE_FOR => {}
            None => return End::LOST,
            Some(Sighting::Gone) => {
                shell.lease.kill(&tree(None)).await;
                return End::LOST;
            }
        }
        job.sighted.cancel();
        job.stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
    }
}

async fn look(job: &Job, shell: &Shell, spool: &Spool, cursor: &mut u64) -> Option<Sighting> {
    let Spool { folder, supervisor, identity, .. } = spool;
    let source = format!(
        "folder={} root={supervisor} known={} cursor={cursor}\n{IDENTITY}{POLL}",
        quote(folder),
        quote(identity)
    );
    let output = shell.raw(Script::new(source).timeout(CHORE_DEADLINE)).await.ok()?;
    let mut parts = output.stdout.splitn(3, |byte| *byte == b'\n');
    let mut line = || std::str::from_utf8(parts.next()?).ok();
    let (state, offset) = (line()?, line()?.parse::<u64>().ok()?);
    let bytes = parts.next()?;
    *cursor = offset + bytes.len() as u64;
    job.receive(bytes);
    Some(if state == "running" { Sighting::Running } else { state.parse().map_or(Sighting::Gone, Sighting::Exited) })
}

pub(super) async fn remove_spool(shell: &Shell, id: &str, spool: &Spool) {
    // The path comes from a stored file, so only a job's own files go, in a folder named after it.
    if spool.folder.ends_with(&format!("/{id}")) {
        let remove = format!("(cd {} && {})", quote(&spool.folder), removal(id));
        _ = shell.raw(Script::new(&remove).after_kill(remove).timeout(CHORE_DEADLINE)).await;
    }
}

/// Bash that removes a job's folder from inside it.
fn removal(id: &str) -> String {
    format!("rm -f out.* exit && cd .. && rmdir {}", quote(id))
}

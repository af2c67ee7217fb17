//! Follows a job by its spool, after a restart or when its connection has been lost or has stalled.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::event::JobEnd;
use super::record::Spool;
use super::shared::{Conclusion, SharedJob};
use crate::reaper::tree::Tree;
use crate::shell::CHORE_DEADLINE;
use crate::{Script, Shell, compact_script, quote};

pub(super) const IDENTITY: &str = include_str!("identity.sh");
const POLL: &str = include_str!("job_poll.sh");
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A job whose sandbox cannot be reached for this long counts as lost.
const MAX_UNREACHABLE: Duration = Duration::from_secs(120);

/// What one look at a spool found.
enum Status {
    Running,
    Exited(i32),
    /// The supervisor is gone, and has left no exit code.
    Vanished,
    Unreachable,
}

/// Follows a job to its end. `offset` counts the bytes of output that it has been given already.
pub(super) async fn follow(job: &SharedJob, shell: &Shell, mut offset: u64) -> Conclusion {
    let Some(spool) = &job.record.spool else { return Conclusion::new(JobEnd::Lost) };
    let mut last_reached = Instant::now();
    loop {
        let is_stopping = job.stop.is_cancelled() || shell.lease.closing.is_cancelled();
        match look(job, shell, spool, &mut offset).await {
            Status::Exited(code) => return Conclusion::new(JobEnd::Exited(code)),
            Status::Running if is_stopping => {
                // The supervisor's id was just checked against its start time, so it is still the job's.
                let tree = Tree { root: Some(spool.supervisor), marks: spool.marks(), ..Tree::default() };
                let killed = shell.lease.reaper.kill(&tree).await;
                look(job, shell, spool, &mut offset).await;
                return Conclusion::of_kill(JobEnd::Killed, killed.err().as_ref());
            }
            Status::Running => last_reached = Instant::now(),
            Status::Vanished => {
                let killed = job.kill_survivors().await;
                return Conclusion::of_kill(JobEnd::Lost, killed.err().as_ref());
            }
            Status::Unreachable if is_stopping || last_reached.elapsed() >= MAX_UNREACHABLE => {
                return Conclusion::new(JobEnd::Lost);
            }
            Status::Unreachable => {}
        }
        job.state_known.cancel();
        job.stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
    }
}

/// Gives the job its new output, for a caller that learns of its end in another way. Returns whether that worked.
pub(super) async fn catch_up(job: &SharedJob, shell: &Shell, offset: &mut u64) -> bool {
    let Some(spool) = &job.record.spool else { return false };
    !matches!(look(job, shell, spool, offset).await, Status::Unreachable)
}

/// Gives the job the output that its spool holds after `offset`, and moves `offset` past it.
async fn look(job: &SharedJob, shell: &Shell, spool: &Spool, offset: &mut u64) -> Status {
    let source = format!(
        "folder={} supervisor={} known_identity={} offset={offset}\n{}{}",
        quote(&spool.folder),
        spool.supervisor,
        quote(&spool.identity),
        compact_script(IDENTITY),
        compact_script(POLL)
    );
    let Ok(printed) = shell.raw(Script::new(source).timeout(CHORE_DEADLINE)).await else { return Status::Unreachable };
    let Some(report) = Report::parse(&printed.stdout) else { return Status::Unreachable };

    let mut output = report.output;
    if report.offset > *offset {
        // The first line has lost its start, so a secret in it could no longer be recognised.
        let broken_line = memchr::memchr(b'\n', output).map_or(0, |newline| newline + 1);
        output = &output[broken_line..];
        let lost_bytes = report.offset - *offset + broken_line as u64;
        job.receive(format!("\n[... {lost_bytes} bytes were not kept ...]\n").as_bytes());
    }
    if !output.is_empty() {
        job.receive(output);
    }
    *offset = report.offset + report.output.len() as u64;
    report.status
}

/// What `job_poll.sh` prints.
struct Report<'a> {
    status: Status,
    /// Where `output` begins in all that the job has printed.
    offset: u64,
    output: &'a [u8],
}

impl<'a> Report<'a> {
    fn parse(printed: &'a [u8]) -> Option<Self> {
        let mut parts = printed.splitn(3, |byte| *byte == b'\n');
        let status = match std::str::from_utf8(parts.next()?).ok()? {
            "running" => Status::Running,
            code => code.parse().map_or(Status::Vanished, Status::Exited),
        };
        let offset = std::str::from_utf8(parts.next()?).ok()?.parse().ok()?;
        Some(Self { status, offset, output: parts.next()? })
    }
}

/// Removes the spool of a job that has ended.
pub(super) async fn remove(shell: &Shell, id: &str, spool: &Spool) {
    // The path comes from a stored file, so only a job's own files go, in a folder named after it.
    if spool.folder.ends_with(&format!("/{id}")) {
        let remove = format!("(cd {} && {})", quote(&spool.folder), removal(id));
        _ = shell.raw(Script::new(&remove).after_kill(remove).timeout(CHORE_DEADLINE)).await;
    }
}

/// Bash that removes a job's spool from inside its folder.
pub(super) fn removal(id: &str) -> String {
    format!("rm -f out.* exit && cd .. && rmdir {}", quote(id))
}

//! Follows a job to its end over the connection on which it was started.

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::event::JobEnd;
use super::launch::LiveCopy;
use super::shared::{Conclusion, SharedJob};
use super::spool;
use crate::shell::execution::{Execution, StateChanges};
use crate::shell::foreground::STATE_TOO_LARGE;
use crate::{Ending, Error, Output, Running, Shell};

/// Bash reports a death by signal as this number plus the signal's.
const SIGNAL_CODE_BASE: i32 = 128;

/// Follows a job that was started in the background, and turns to its spool if the connection is lost.
/// `received_bytes` counts the output that the job has been given already.
pub(super) async fn background(
    job: &SharedJob,
    shell: &Shell,
    mut running: Running,
    mut received_bytes: u64,
    live_copy: LiveCopy,
) -> Conclusion {
    let Some(ending) = read_background(job, shell, &mut running, &mut received_bytes, live_copy).await else {
        return spool::follow(job, shell, received_bytes).await;
    };
    let conclusion = conclusion_of(ending, running.kill_failure());
    // Someone has signalled the job's shell, and meant the programs under it too.
    if matches!(ending, Ending::Exited(code) if code > SIGNAL_CODE_BASE) {
        running.kill_leftovers().await;
    }
    conclusion
}

/// Follows a foreground command that has become a job, and keeps what it changes in the shell's state.
pub(super) async fn handed_over(job: &SharedJob, mut execution: Execution) -> Conclusion {
    let ending = match read_handed_over(job, &mut execution).await {
        Ok(ending) => ending,
        Err(cause) => return Conclusion { explanation: Some(cause.to_string()), ..Conclusion::new(JobEnd::Lost) },
    };
    let conclusion = conclusion_of(ending, execution.kill_failure());
    if execution.finish().await == StateChanges::TooLarge {
        job.receive(STATE_TOO_LARGE.as_bytes());
    }
    conclusion
}

/// Types the terminal's answers to the job's queries. It returns when the job ends, since that drops its display.
pub(super) async fn answer_queries(job: &SharedJob, mut answers: mpsc::Receiver<String>) {
    while let Some(answer) = answers.recv().await {
        _ = job.input.send(answer.as_bytes()).await;
    }
}

/// Gives the job its output, and returns its ending. That is `None` if only the spool can tell the rest.
async fn read_background(
    job: &SharedJob,
    shell: &Shell,
    running: &mut Running,
    received_bytes: &mut u64,
    mut live_copy: LiveCopy,
) -> Option<Ending> {
    let mut is_stopping = false;
    let ending = loop {
        let output = tokio::select! {
            biased;
            () = job.stop.cancelled(), if !is_stopping => {
                is_stopping = true;
                running.stop();
                continue;
            }
            output = running.next() => output.ok()?,
            // The spool may no longer hold what is still on its way, so the live copy is first left to run dry.
            () = sleep(spool::POLL_INTERVAL), if live_copy != LiveCopy::Whole => {
                live_copy = LiveCopy::Replaced;
                spool::catch_up(job, shell, received_bytes).await;
                continue;
            }
        };
        match output {
            Output::Stdout(bytes) if live_copy != LiveCopy::Replaced => {
                *received_bytes += bytes.len() as u64;
                receive(job, &bytes).await;
            }
            Output::Stderr(_) if live_copy == LiveCopy::Whole && job.record.spool.is_some() => {
                live_copy = LiveCopy::Cut;
            }
            Output::Stdout(_) | Output::Stderr(_) => {}
            Output::End(ending) => break ending,
        }
    };
    let has_all_output = live_copy == LiveCopy::Whole || spool::catch_up(job, shell, received_bytes).await;
    let was_killed = !matches!(ending, Ending::Exited(_));
    (has_all_output || was_killed).then_some(ending)
}

async fn read_handed_over(job: &SharedJob, execution: &mut Execution) -> Result<Ending, Error> {
    let mut is_stopping = false;
    loop {
        let output = tokio::select! {
            biased;
            () = job.stop.cancelled(), if !is_stopping => {
                is_stopping = true;
                execution.stop();
                continue;
            }
            output = execution.next() => output?,
        };
        match output {
            Output::Stdout(bytes) => receive(job, &bytes).await,
            Output::Stderr(_) => {}
            Output::End(ending) => return Ok(ending),
        }
    }
}

async fn receive(job: &SharedJob, bytes: &[u8]) {
    job.receive(bytes);
    // A talkative job would otherwise keep calls off this thread.
    tokio::task::yield_now().await;
}

fn conclusion_of(ending: Ending, kill_failure: Option<&Error>) -> Conclusion {
    match ending {
        Ending::Exited(code) => Conclusion::new(JobEnd::Exited(code)),
        Ending::TimedOut => Conclusion::of_kill(JobEnd::TimedOut, kill_failure),
        Ending::Cancelled => Conclusion::of_kill(JobEnd::Killed, kill_failure),
    }
}

//! Follows a job to its end over the connection on which it was started.

use tokio::sync::mpsc;

use super::event::JobEnd;
use super::shared::{Conclusion, SharedJob};
use super::spool;
use crate::shell::execution::{Execution, StateChanges};
use crate::shell::foreground::STATE_TOO_LARGE;
use crate::{Ending, Error, Output, Running, Shell};

/// Bash reports a death by signal as this number plus the signal's.
const SIGNAL_CODE_BASE: i32 = 128;

/// A started command whose output can be read.
trait Stream {
    async fn next(&mut self) -> Result<Output, Error>;
    fn stop(&mut self);
}

impl Stream for Running {
    async fn next(&mut self) -> Result<Output, Error> {
        Running::next(self).await
    }

    fn stop(&mut self) {
        Running::stop(self);
    }
}

impl Stream for Execution {
    async fn next(&mut self) -> Result<Output, Error> {
        Execution::next(self).await
    }

    fn stop(&mut self) {
        Execution::stop(self);
    }
}

/// Follows a job that was started in the background, and turns to its spool if the connection is lost.
/// `received_bytes` counts the output that the job has been given already.
pub(super) async fn background(
    job: &SharedJob,
    shell: &Shell,
    mut running: Running,
    mut received_bytes: u64,
) -> Conclusion {
    let Ok(ending) = read_to_end(job, &mut running, &mut received_bytes).await else {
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
    let ending = match read_to_end(job, &mut execution, &mut 0).await {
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

async fn read_to_end(job: &SharedJob, stream: &mut impl Stream, received_bytes: &mut u64) -> Result<Ending, Error> {
    let mut is_stopping = false;
    loop {
        let output = tokio::select! {
            biased;
            () = job.stop.cancelled(), if !is_stopping => {
                is_stopping = true;
                stream.stop();
                continue;
            }
            output = stream.next() => output?,
        };
        match output {
            Output::Stdout(bytes) => {
                *received_bytes += bytes.len() as u64;
                job.receive(&bytes);
                // A talkative job would otherwise keep calls off this thread.
                tokio::task::yield_now().await;
            }
            Output::Stderr(_) => {}
            Output::End(ending) => return Ok(ending),
        }
    }
}

fn conclusion_of(ending: Ending, kill_failure: Option<&Error>) -> Conclusion {
    match ending {
        Ending::Exited(code) => Conclusion::new(JobEnd::Exited(code)),
        Ending::TimedOut => Conclusion::of_kill(JobEnd::TimedOut, kill_failure),
        Ending::Cancelled => Conclusion::of_kill(JobEnd::Killed, kill_failure),
    }
}

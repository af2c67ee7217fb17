//! Adopts the jobs that a crashed toolyard has left running.

use std::time::Duration;

use tokio::time::sleep;

use super::engine::Jobs;
use super::event::JobEnd;
use super::log::RollingLog;
use super::output::JobOutput;
use super::record::Record;
use super::shared::{Conclusion, Origin, Parts, SharedJob};
use super::spool;
use crate::shell::output::{Device, Display, Form};
use crate::{Error, ErrorKind, Shell};

/// How long a shutdown waits for the sandbox of an adopted job to open. After that the job is left for the next start.
const OPENING_PATIENCE: Duration = Duration::from_secs(3);

impl Jobs {
    /// Claims the jobs in the checkpoint whose owner is dead, and starts to follow them. Later calls do nothing.
    pub(super) async fn adopt_orphans_once(&self) {
        let adopt_all = async {
            let has_shut_down = self.0.tasks.is_closed() && self.0.tasks.is_empty();
            if has_shut_down || !self.0.checkpoint.exists() {
                return;
            }
            for record in self.0.checkpoint.claim_orphans(self.0.pool.provider().place()).await {
                self.adopt(record);
            }
        };
        self.0.adoption.get_or_init(|| adopt_all).await;
    }

    fn adopt(&self, mut record: Record) {
        // Sub-agents died with the old process, so the job passes to the agent at the top.
        record.agents = record.agents.pop().into_iter().collect();
        let job = SharedJob::new(Parts {
            record,
            origin: Origin::Adopted,
            device: Device::Pipe,
            output: JobOutput::new(Display::new(Device::Pipe, Form::Seen, self.secrets()), RollingLog::default()),
            stdin: None,
            secrets: self.secrets(),
            listener: self.listener(),
        });
        self.admit(&job);
        let jobs = self.clone();
        self.0.tasks.spawn(async move { jobs.follow_adopted(&job).await });
    }

    async fn follow_adopted(&self, job: &SharedJob) {
        let shell = match self.open_sandbox_of(job).await {
            Ok(shell) => shell,
            Err(cause) => {
                // The job stays in the checkpoint, for a start that can reach it.
                tracing::warn!("could not adopt the job {}: {cause}", job.record.id);
                let explanation = Some(cause.to_string());
                return job.finish(Conclusion { explanation, ..Conclusion::new(JobEnd::Lost) }).await;
            }
        };
        if let Some(spool) = &job.record.spool {
            job.runs_in(&shell, spool.marks());
        }
        let left_behind = async {
            self.0.shutting_down.cancelled().await;
            if !self.leaves_for_next_start(job) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            conclusion = spool::follow(job, &shell, 0) => self.conclude(job, &shell, conclusion).await,
            () = left_behind => {}
        }
    }

    async fn open_sandbox_of(&self, job: &SharedJob) -> Result<Shell, Error> {
        let out_of_patience = async {
            self.0.shutting_down.cancelled().await;
            sleep(OPENING_PATIENCE).await;
        };
        tokio::select! {
            opened = self.0.pool.bare_shell(job.record.sandbox.spec()) => opened,
            () = out_of_patience => Err(Error::new(ErrorKind::Stalled, "Its sandbox was still starting at the shutdown.")),
        }
    }
}

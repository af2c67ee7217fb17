//! One child from start to end, however its runner behaves.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolyard_registry::{CallContext, CancellationToken};

use super::report::Report;
use crate::text::one_line;
use crate::{AgentRunner, Assignment, ExitReason, Outcome, Settings};

const CLEAN_UP_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Child {
    pub(super) index: usize,
    pub(super) assignment: Assignment,
    pub(super) context: CallContext,
}

impl Child {
    /// Stops progress reports, for a listener that ends with the parent's call.
    pub(super) fn silence(&mut self) {
        self.context = self.context.clone().with_progress(|_| {});
    }

    pub(super) async fn run(
        mut self,
        runner: &Arc<dyn AgentRunner>,
        settings: &Settings,
        slots: &Semaphore,
        batch: &CancellationToken,
    ) -> Report {
        self.context = self.context.with_cancellation(batch.child_token());
        let slot = batch.run_until_cancelled(slots.acquire()).await;
        let started = Instant::now();
        let outcome = match slot {
            Some(_) => self.work(Arc::clone(runner), settings.child_timeout()).await,
            None => Outcome::interrupted(),
        };
        if timeout(CLEAN_UP_DEADLINE, self.clean_up(outcome.exit_reason)).await.is_err() {
            tracing::warn!(agent = self.context.agent().id(), "gave up waiting for a sub-agent's commands to end");
        }
        let report = Report::new(self.index, outcome, started.elapsed(), settings, &self.context).await;
        self.context.report_progress(report.status);
        report
    }

    async fn clean_up(&self, exit_reason: ExitReason) {
        self.context.cancellation().cancel();
        if matches!(exit_reason, ExitReason::Interrupted | ExitReason::Timeout) {
            self.context.host().stop_agent(self.context.agent()).await;
        }
        self.context.host().end_agent(self.context.agent()).await;
    }

    /// How long a cancelled runner has to return before it is dropped. Dispatch gives a cancelled call
    /// 10 s divided by its generation, so this is longer than the child's calls get and shorter than its parent's.
    fn grace(&self) -> Duration {
        Duration::from_secs(10).div_f64(self.context.agent().ancestors().count() as f64 + 0.5)
    }

    /// The runner gets a task of its own, so that its panic is its own too.
    async fn work(&self, runner: Arc<dyn AgentRunner>, limit: Option<Duration>) -> Outcome {
        self.context.report_progress(&format!("started: {}", one_line(&self.assignment.goal, 200)));
        let (assignment, context) = (self.assignment.clone(), self.context.clone());
        let mut task = AbortOnDropHandle::new(tokio::spawn(async move { runner.run(&assignment, &context).await }));
        let crashed = |cause| Outcome::failed(format!("the sub-agent crashed: {cause}"));
        let timed_out = tokio::select! {
            biased;
            ended = &mut task => return ended.unwrap_or_else(crashed),
            () = self.context.cancellation().cancelled() => None,
            () = sleep(limit.unwrap_or_default()), if limit.is_some() => limit,
        };
        self.context.cancellation().cancel();
        let mut outcome = timeout(self.grace(), task)
            .await
            .map_or_else(|_| Outcome::interrupted(), |ended| ended.unwrap_or_else(crashed));
        if let Some(limit) = timed_out.filter(|_| outcome.exit_reason != ExitReason::Completed) {
            outcome.exit_reason = ExitReason::Timeout;
            outcome.error = Some(format!("stopped after {} s (delegation.child_timeout_seconds)", limit.as_secs()));
        }
        outcome
    }
}

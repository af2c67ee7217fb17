//! One child from start to end, however its runner behaves.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolyard_registry::{CallContext, CancellationToken};

use super::report::Report;
use crate::events::{AgentEvent, announce};
use crate::runner::{AgentRunner, Assignment, ExitReason, Outcome};
use crate::settings::Settings;

const CLEAN_UP_DEADLINE: Duration = Duration::from_secs(30);
/// What dispatch gives a top-level agent's cancelled call to return. A call at depth N gets this divided by N + 1.
const DISPATCH_GRACE: Duration = Duration::from_secs(10);

/// What all the sub-agents of one call run with.
pub(super) struct Conditions {
    pub(super) runner: Arc<dyn AgentRunner>,
    pub(super) settings: Arc<Settings>,
    /// How long the file that holds a long summary is kept, unless that is for ever.
    pub(super) summary_retention: Option<Duration>,
}

/// A sub-agent that is planned and has not started.
pub(super) struct Child {
    pub(super) index: usize,
    pub(super) assignment: Assignment,
    pub(super) context: CallContext,
}

impl Child {
    /// Stops the sub-agent's progress reports. Use it when the listener ends with the parent's call.
    pub(super) fn silence(&mut self) {
        self.context = self.context.clone().with_progress(|_| {});
    }

    /// Waits for a slot, runs the sub-agent, ends what it started, and reports on it.
    pub(super) async fn run(mut self, conditions: &Conditions, slots: &Semaphore, batch: &CancellationToken) -> Report {
        self.context = self.context.with_cancellation(batch.child_token());
        let slot = batch.run_until_cancelled(slots.acquire()).await;
        let started = Instant::now();
        let outcome = match slot {
            Some(_) => self.work(Arc::clone(&conditions.runner), conditions.settings.child_timeout()).await,
            None => Outcome::interrupted(),
        };
        if timeout(CLEAN_UP_DEADLINE, self.clean_up(outcome.exit_reason)).await.is_err() {
            tracing::warn!(agent = self.context.agent().id(), "gave up waiting for a sub-agent's commands to end");
        }
        let mut report = Report::new(self.index, outcome, started.elapsed(), &self.context);
        let max_chars = conditions.settings.max_summary_chars;
        report.cut_summary(max_chars, self.context.host().home(), conditions.summary_retention).await;
        announce(&self.context, report.ending());
        report
    }

    async fn clean_up(&self, exit_reason: ExitReason) {
        self.context.cancellation().cancel();
        if matches!(exit_reason, ExitReason::Interrupted | ExitReason::Timeout) {
            self.context.host().stop_agent(self.context.agent()).await;
        }
        self.context.host().end_agent(self.context.agent()).await;
    }

    /// How long a cancelled runner has to return before it is dropped. This is longer than the sub-agent's own calls
    /// get, and shorter than the parent's call gets, so that each level can report on the one below.
    fn grace(&self) -> Duration {
        let depth = self.context.agent().ancestors().count() as f64;
        DISPATCH_GRACE.div_f64(depth + 0.5)
    }

    /// Runs the runner until it ends, is cancelled or passes the limit. It has a task of its own, to contain a panic.
    async fn work(&self, runner: Arc<dyn AgentRunner>, limit: Option<Duration>) -> Outcome {
        announce(&self.context, AgentEvent::AgentStarted { goal: self.assignment.goal.clone() });
        let assignment = self.assignment.clone();
        let context = self.context.clone();
        let mut task = AbortOnDropHandle::new(tokio::spawn(async move { runner.run(&assignment, &context).await }));
        let crashed = |cause| Outcome::failed(format!("the sub-agent crashed: {cause}"));
        let passed_limit = tokio::select! {
            biased;
            ended = &mut task => return ended.unwrap_or_else(crashed),
            () = self.context.cancellation().cancelled() => None,
            () = sleep(limit.unwrap_or_default()), if limit.is_some() => limit,
        };

        self.context.cancellation().cancel();
        let mut outcome = match timeout(self.grace(), task).await {
            Ok(ended) => ended.unwrap_or_else(crashed),
            Err(_) => Outcome::interrupted(),
        };
        if let Some(limit) = passed_limit
            && outcome.exit_reason != ExitReason::Completed
        {
            outcome.exit_reason = ExitReason::Timeout;
            outcome.error = Some(format!("stopped after {} s (delegation.child_timeout_seconds)", limit.as_secs()));
        }
        outcome
    }
}

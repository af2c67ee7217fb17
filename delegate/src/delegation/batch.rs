//! The children of one call, and the two ways their results reach the parent.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use toolyard_protocol::{CompletionEvent, EventKind};
use toolyard_registry::{CallContext, CancellationToken, CompletionQueue};

use super::child::{Child, Conditions};
use super::report::{Report, seconds};
use super::text::render_event;
use crate::family::Family;
use crate::text::{clip, new_id};

/// How much of each goal a receipt repeats.
const RECEIPT_GOAL_CHARS: usize = 1_000;

/// The sub-agents of one call of `delegate_task`.
pub(super) struct Batch {
    id: String,
    parent: String,
    children: Vec<Child>,
    conditions: Conditions,
    family: Arc<Family>,
    events: Arc<CompletionQueue>,
    cancellation: CancellationToken,
    started: Instant,
}

impl Batch {
    pub(super) fn new(
        children: Vec<Child>,
        conditions: Conditions,
        family: &Arc<Family>,
        parent: &CallContext,
    ) -> Self {
        Self {
            id: new_id("deleg"),
            parent: parent.agent().id().into(),
            children,
            conditions,
            family: Arc::clone(family),
            events: Arc::clone(parent.host().events()),
            cancellation: family.cancellation().child_token(),
            started: Instant::now(),
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    /// The start of each goal. Secrets are masked first, so that the cut leaves no part of one.
    pub(super) fn goals(&self) -> Vec<String> {
        let goal = |child: &Child| {
            let secrets = child.context.host().secrets();
            clip(&secrets.masked(&child.assignment.goal), RECEIPT_GOAL_CHARS).into_owned()
        };
        self.children.iter().map(goal).collect()
    }

    pub(super) fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Sends all the results at once. If the caller has gone, they wait on the completion queue.
    pub(super) async fn deliver_to(mut self, caller: oneshot::Sender<Value>) {
        let children = std::mem::take(&mut self.children);
        let reports = self.start(children).collect().await;
        if let Err(results) = caller.send(self.results(reports)) {
            self.announce(results, &[]);
        }
    }

    /// Pushes one event for all, unless a straggler would keep finished results waiting.
    pub(super) async fn deliver_as_events(mut self) {
        let children = std::mem::take(&mut self.children);
        let mut pending: Vec<usize> = children.iter().map(|child| child.index).collect();
        let mut running = self.start(children);
        while let Some(first) = running.next().await {
            let deadline = Instant::now() + Duration::from_secs(self.conditions.settings.straggler_wait_seconds);
            let mut reports = vec![first];
            while let Ok(Some(report)) = timeout_at(deadline, running.next()).await {
                reports.push(report);
            }
            pending.retain(|index| reports.iter().all(|report| report.task_index != *index));
            self.announce(self.results(reports), &pending);
        }
    }

    fn start(&self, children: Vec<Child>) -> FuturesUnordered<impl Future<Output = Report>> {
        let run = |child: Child| child.run(&self.conditions, &self.family.slots, &self.cancellation);
        children.into_iter().map(run).collect()
    }

    fn results(&self, mut reports: Vec<Report>) -> Value {
        reports.sort_by_key(|report| report.task_index);
        json!({"results": reports, "total_duration_seconds": seconds(self.started.elapsed())})
    }

    /// Puts results on the parent's completion queue. `pending` has the indexes of the tasks that are still at work.
    fn announce(&self, mut data: Value, pending: &[usize]) {
        data["delegation_id"] = self.id.clone().into();
        let message = if pending.is_empty() {
            format!("The delegation {} has ended.", self.id)
        } else {
            data["pending_tasks"] = pending.into();
            format!("Part of the delegation {} has ended; the results of tasks {pending:?} will follow.", self.id)
        };
        let event = CompletionEvent::new(&self.parent, EventKind::DelegationCompleted, message, data);
        self.events.push(event.rendered_by(render_event));
    }
}

//! Puts an agent's approvals in the store, where another process can answer them.

use std::sync::Arc;

use async_trait::async_trait;
use toolyard_registry::{ApprovalRequest, Approver, BoxError, CallContext, Decision};

use super::journal::{Journal, Record, finish_later};
use crate::conversations::{Approval, POLL_INTERVAL};
use crate::text::{new_id, one_line};

/// The same context, but a watcher may answer before its own approver does.
pub(super) fn shared_with_watchers(context: CallContext, journal: &Journal) -> CallContext {
    let Some(record) = journal.record.clone() else { return context };
    context.clone().with_approver(Some(Arc::new(SharedApprover { record, context })))
}

struct SharedApprover {
    record: Record,
    context: CallContext,
}

#[async_trait]
impl Approver for SharedApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        let Record { store, session_key } = &self.record;
        let mut approval = Approval {
            id: new_id("approval"),
            session_key: session_key.clone(),
            agent: request.agent.clone(),
            action: request.action.clone(),
            reason: request.reason.clone(),
            pattern_key: request.key.clone(),
            ..Approval::default()
        };
        self.context.host().secrets().mask_text(&mut approval.action);
        let mut pending = Pending { record: self.record.clone(), id: approval.id.clone(), settled: false };
        if let Err(cause) = store.request_approval(approval).await {
            tracing::warn!("watchers cannot see this approval: {cause}");
            return self.ask_locally(request).await;
        }
        let decision = tokio::select! {
            biased;
            decision = self.local_answer(request, &pending.id) => decision,
            decision = pending.watchers_answer() => decision,
        };
        pending.settle(decision).await
    }
}

impl SharedApprover {
    async fn ask_locally(&self, request: &ApprovalRequest) -> Decision {
        match self.context.approver() {
            Some(approver) => approver.approve(request).await,
            None => Decision::Unanswered,
        }
    }

    /// Never returns if nobody here can answer, which leaves it to watchers until the caller's deadline.
    async fn local_answer(&self, request: &ApprovalRequest, id: &str) -> Decision {
        let decision = self.ask_locally(request).await;
        if decision == Decision::Unanswered {
            let reason = one_line(&request.reason, 200);
            self.context.report_progress(&format!("waiting for permissions_respond to answer {id}: {reason}"));
            std::future::pending::<()>().await;
        }
        decision
    }
}

/// An open request, which is withdrawn if the caller stops waiting.
struct Pending {
    record: Record,
    id: String,
    settled: bool,
}

impl Pending {
    async fn watchers_answer(&self) -> Decision {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match self.record.store.decision(&self.id).await {
                Ok(Some(decision)) => return decision,
                Ok(None) => {}
                Err(cause) => tracing::debug!("an approval could not be read, and will be read again: {cause}"),
            }
        }
    }

    /// Records the answer. A watcher's denial that got there first stands; its permission does not.
    async fn settle(&mut self, decision: Decision) -> Decision {
        let store = &self.record.store;
        let recorded: Result<_, BoxError> = async {
            store.resolve_approval(&self.id, decision).await?;
            store.decision(&self.id).await
        }
        .await;
        self.settled = recorded.is_ok();
        if matches!(recorded, Ok(Some(Decision::Deny))) { Decision::Deny } else { decision }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.settled {
            let (store, id) = (Arc::clone(&self.record.store), std::mem::take(&mut self.id));
            finish_later(async move { store.resolve_approval(&id, Decision::Unanswered).await });
        }
    }
}

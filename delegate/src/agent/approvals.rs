//! Puts an agent's approvals in the store, where another process can answer them.

use std::sync::Arc;

use async_trait::async_trait;
use toolyard_registry::{ApprovalRequest, Approver, CallContext, Decision};

use super::journal::{Journal, Record, finish_later};
use crate::conversations::{Approval, POLL_INTERVAL};
use crate::text::{new_id, report_progress};

/// Returns a context whose approvals a watcher may answer before the context's own approver does.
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
        let secrets = self.context.host().secrets();
        let mut approval = Approval::new(new_id("approval"), session_key, request);
        secrets.mask_text(&mut approval.action);
        secrets.mask_text(&mut approval.reason);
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

    /// Asks the context's own approver. If nobody here can answer it never returns, which leaves the question to
    /// watchers until the caller's deadline.
    async fn local_answer(&self, request: &ApprovalRequest, id: &str) -> Decision {
        let decision = self.ask_locally(request).await;
        if decision == Decision::Unanswered {
            let reason = &request.reason;
            report_progress(&self.context, &format!("waiting for permissions_respond to answer {id}: {reason}"));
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
        let recorded = match store.resolve_approval(&self.id, decision).await {
            Ok(_) => store.decision(&self.id).await,
            Err(cause) => Err(cause),
        };
        self.settled = recorded.is_ok();
        if matches!(recorded, Ok(Some(Decision::Deny))) { Decision::Deny } else { decision }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.settled {
            let store = Arc::clone(&self.record.store);
            let id = std::mem::take(&mut self.id);
            finish_later(async move { store.resolve_approval(&id, Decision::Unanswered).await });
        }
    }
}

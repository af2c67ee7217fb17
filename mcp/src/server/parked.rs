//! Calls that wait for their client to come back with an approval.
//!
//! In the stateless era a server cannot ask within a request. It answers with the question and a key, and the client
//! repeats the request with the answer and that key. The call then resumes, so nothing runs twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{InputRequest, InputRequiredResult, InputResponses};
use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::Decision;

use super::approval;
use super::call::{Call, Paused};

/// The name of the question among a result's requests for input.
const QUESTION: &str = "approval";
const PARKING_TIME: Duration = Duration::from_secs(600);
/// The most parked calls of one workspace.
const MAX_PARKED: usize = 256;

pub(super) struct Parked {
    by_key: Arc<Mutex<HashMap<String, Waiting>>>,
    tasks: TaskTracker,
}

struct Waiting {
    /// The bearer token of the client that may resume the call.
    token: usize,
    call: Call,
    answer: oneshot::Sender<Decision>,
    _stops_expiry_timer: DropGuard,
}

impl Parked {
    pub(super) fn new(tasks: TaskTracker) -> Self {
        Self { by_key: Arc::default(), tasks }
    }

    /// Keeps a call for a while, and returns the question for its client. A call that is refused is cancelled.
    pub(super) fn park(&self, token: usize, paused: Paused) -> Result<InputRequiredResult, ToolError> {
        let Paused { call, question, answer } = paused;
        let call = call.detached();
        let mut by_key = self.by_key.lock();
        let is_same_workspace = |waiting: &&Waiting| waiting.call.context().agent() == call.context().agent();
        if by_key.values().filter(is_same_workspace).count() >= MAX_PARKED {
            let refusal = tool_error(format!("{MAX_PARKED} calls already wait for approval; answer those first."));
            return Err(refusal.with_kind(ErrorKind::LimitReached));
        }
        let key = uuid::Uuid::new_v4().to_string();
        let no_longer_parked = call.context().cancellation().child_token();
        let _stops_expiry_timer = no_longer_parked.clone().drop_guard();
        by_key.insert(key.clone(), Waiting { token, call, answer, _stops_expiry_timer });

        let table = Arc::clone(&self.by_key);
        let expiring_key = key.clone();
        self.tasks.spawn(async move {
            no_longer_parked.run_until_cancelled(tokio::time::sleep(PARKING_TIME)).await;
            table.lock().remove(&expiring_key);
        });
        let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(question))].into();
        Ok(InputRequiredResult::new(Some(questions), Some(key)))
    }

    /// Gives a parked call its answer, and returns it to be driven on.
    pub(super) fn resume(&self, token: usize, key: &str, responses: Option<InputResponses>) -> Result<Call, ToolError> {
        let Some(waiting) = self.take(token, key) else {
            let refusal = tool_error("That approval has expired or was used. Make the call afresh.");
            return Err(refusal.with_kind(ErrorKind::NotFound));
        };
        let response = responses.and_then(|mut responses| responses.remove(QUESTION));
        let reply = response.and_then(|response| serde_json::from_value(response).ok());
        waiting.answer.send(reply.as_ref().map_or(Decision::Unanswered, approval::decision)).ok();
        Ok(waiting.call)
    }

    fn take(&self, token: usize, key: &str) -> Option<Waiting> {
        let mut by_key = self.by_key.lock();
        if by_key.get(key)?.token != token {
            return None;
        }
        by_key.remove(key)
    }
}

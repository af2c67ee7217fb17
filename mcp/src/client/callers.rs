//! The calls that wait for one server's answer, and which of them a report of progress is about.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetMeta, JsonObject, ProgressToken, RequestMetaObject};
use tokio::sync::Notify;
use toolyard_registry::CallContext;

use super::scan;

/// The key in `_meta` under which a call carries its number as far as the transport.
///
/// The SDK chooses each request's progress token and does not tell the caller. So the transport reads the number and
/// the token together, and removes the number before the request is sent.
const NUMBER_KEY: &str = "toolyard/caller";

#[derive(Default)]
pub(super) struct Callers {
    waiting: Mutex<BTreeMap<u64, Caller>>,
    next_number: AtomicU64,
}

#[derive(Clone)]
struct Caller {
    context: CallContext,
    /// The token of the call's latest request. Requests for resources and prompts have none that is known.
    token: Option<ProgressToken>,
    progressed: Arc<Notify>,
}

impl Callers {
    /// Counts a call as waiting until the ticket is dropped. `progressed` is notified of each report about the call.
    pub(super) fn enter(&self, context: &CallContext, progressed: Arc<Notify>) -> Ticket<'_> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        self.waiting.lock().insert(number, Caller { context: context.clone(), token: None, progressed });
        Ticket { callers: self, number }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.lock().is_empty()
    }

    /// Whether calls are waiting and all of them are sub-agents', which have no person to ask.
    pub(super) fn are_all_sub_agents(&self) -> bool {
        let waiting = self.waiting.lock();
        !waiting.is_empty() && waiting.values().all(|caller| caller.context.agent().ancestors().next().is_some())
    }

    /// Learns the progress token of a call that is about to be sent, and takes the call's number out of it.
    pub(super) fn note_outgoing(&self, message: &mut ClientJsonRpcMessage) {
        let ClientJsonRpcMessage::Request(outgoing) = message else { return };
        let token = outgoing.request.get_meta().get_progress_token();
        let ClientRequest::CallToolRequest(call) = &mut outgoing.request else { return };
        let Some(meta) = call.params.meta.take() else { return };
        let Some(number) = meta.get(NUMBER_KEY).and_then(|number| number.as_u64()) else { return };
        if let Some(caller) = self.waiting.lock().get_mut(&number) {
            caller.token = token;
        }
    }

    /// Passes a report on to the call that it is about, which renews that call's timeout.
    pub(super) fn report_progress(&self, token: &ProgressToken, message: &str) {
        let waiting: Vec<Caller> = self.waiting.lock().values().cloned().collect();
        let owner = waiting.iter().find(|caller| caller.token.as_ref() == Some(token));
        // A call whose token is not known may hear a report only if there is no other call that it could be about.
        let only_caller = match waiting.as_slice() {
            [only] if only.token.is_none() => Some(only),
            _ => None,
        };
        if let Some(caller) = owner.or(only_caller) {
            caller.progressed.notify_one();
            let secrets = caller.context.host().secrets();
            caller.context.report_progress(&scan::cleaned(&secrets.masked(message)));
        }
    }
}

/// A call's place among the [`Callers`].
pub(super) struct Ticket<'a> {
    callers: &'a Callers,
    number: u64,
}

impl Ticket<'_> {
    /// The `_meta` that lets the transport recognise this call.
    pub(super) fn meta(&self) -> RequestMetaObject {
        JsonObject::from_iter([(NUMBER_KEY.to_owned(), self.number.into())]).into()
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.callers.waiting.lock().remove(&self.number);
    }
}

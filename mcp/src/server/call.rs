//! One tool call, which in the stateless era may span several requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolResponse, ClientResult, ElicitRequest, InputRequest, InputRequiredResult, InputResponses,
    ProgressNotificationParam, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;
use toolyard_protocol::{ToolOutput, tool_error};
use toolyard_registry::{ApprovalRequest, Approver, CallContext, CancellationToken, Decision, async_trait};

use super::workspaces::Lease;
use super::{Shared, approval, convert};
use crate::lock;

const QUESTION: &str = "approval";
const PARKING_TIME: Duration = Duration::from_secs(600);
const MAX_PARKED: usize = 256;

type Question = (ApprovalRequest, oneshot::Sender<Decision>);

struct Relay(mpsc::Sender<Question>);

#[async_trait]
impl Approver for Relay {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        let (answer, answered) = oneshot::channel();
        if self.0.send((request.clone(), answer)).await.is_err() {
            return Decision::Unanswered;
        }
        answered.await.unwrap_or(Decision::Unanswered)
    }
}

/// A running call. Dropping it cancels it.
pub(super) struct Call {
    context: CallContext,
    output: BoxFuture<'static, ToolOutput>,
    questions: mpsc::Receiver<Question>,
    progress: mpsc::Receiver<String>,
    abandon: DropGuard,
    starts_jobs: bool,
}

enum Step {
    Done(ToolOutput),
    Ask(Question),
    Report(String),
}

impl Call {
    pub(super) fn start(
        shared: &Shared,
        lease: Option<Lease>,
        name: String,
        arguments: Value,
        request: &RequestContext<RoleServer>,
    ) -> Self {
        let context = lease.as_ref().map_or(&shared.context, Lease::context).clone();
        // The request's own token is cancelled once it is answered, which would end work left in the background.
        let cancellation = context.cancellation().child_token();
        let (asker, questions) = mpsc::channel(1);
        let (reporter, progress) = mpsc::channel(8);
        let approver = approval::client_can_answer(request).then(|| Arc::new(Relay(asker)) as Arc<dyn Approver>);
        let context = context.with_cancellation(cancellation.clone()).with_approver(approver);
        let context = context.with_progress(move |message| drop(reporter.try_send(message.to_owned())));
        let starts_jobs = name == "terminal";
        let (caller, clients) = (context.clone(), shared.clients.clone());
        let output = shared.tasks.track_future(async move {
            let _lease = lease;
            if let Some(clients) = clients
                && let Some(Err(absent)) =
                    caller.cancellation().run_until_cancelled(clients.ready_for(&name, &arguments)).await
            {
                return absent.into();
            }
            caller.invoke(&name, arguments).await
        });
        Self { context, output: output.boxed(), questions, progress, abandon: cancellation.drop_guard(), starts_jobs }
    }

    /// Runs the call until it ends, or until it needs an answer that only a further request can bring.
    pub(super) async fn drive(
        mut self,
        shared: &Arc<Shared>,
        owner: usize,
        request: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut reports = 0.0;
        loop {
            match self.next_step(&request.ct).await {
                Step::Done(output) => return Ok(self.finish(&output, request)),
                Step::Report(message) => {
                    let Some(token) = request.meta.get_progress_token() else { continue };
                    reports += 1.0;
                    let report = ProgressNotificationParam::new(token, reports).with_message(message);
                    self.alongside(&request.ct, request.peer.notify_progress(report)).await;
                }
                Step::Ask((_, answer)) if answer.is_closed() => {}
                Step::Ask((asked, answer)) => {
                    let question = approval::question(&asked)?;
                    if request.protocol_version().is_some_and(|version| !version.has_initialize()) {
                        return Ok(park(shared, owner, self, question, answer));
                    }
                    self.alongside(&request.ct, elicit(request, question, answer)).await;
                }
            }
        }
    }

    async fn next_step(&mut self, withdrawn: &CancellationToken) -> Step {
        tokio::select! {
            biased;
            () = withdrawn.cancelled() => {
                self.context.cancellation().cancel();
                self.questions.close();
                while self.questions.try_recv().is_ok() {}
                Step::Done((&mut self.output).await)
            }
            Some(message) = self.progress.recv() => Step::Report(message),
            output = &mut self.output => Step::Done(output),
            Some(question) = self.questions.recv() => Step::Ask(question),
        }
    }

    /// Talks to the client without holding the call up: its deadlines run on, however slow the client is.
    async fn alongside<T>(&mut self, withdrawn: &CancellationToken, talk: impl Future<Output = T>) {
        let mut talk = std::pin::pin!(withdrawn.run_until_cancelled(talk));
        tokio::select! {
            biased;
            _ = &mut talk => {}
            output = &mut self.output => {
                self.output = std::future::ready(output).boxed();
                drop(tokio::time::timeout(Duration::from_secs(1), talk).await);
            }
        }
    }

    fn finish(self, output: &ToolOutput, request: &RequestContext<RoleServer>) -> CallToolResponse {
        self.abandon.disarm();
        let mut result = convert::result(output);
        // Nobody reads the answer to a withdrawn request, so the events wait for the next.
        if !request.ct.is_cancelled() {
            let new_job = output.value.get("session_id").filter(|_| self.starts_jobs);
            result.content.extend(convert::pending_events(&self.context, new_job));
        }
        result.into()
    }
}

/// Asks within the request, and withdraws the question if the asker gives up.
async fn elicit(request: &RequestContext<RoleServer>, question: ElicitRequest, mut answer: oneshot::Sender<Decision>) {
    let question = ServerRequest::ElicitRequest(question);
    let Ok(mut asked) = request.peer.send_cancellable_request(question, PeerRequestOptions::no_options()).await else {
        return;
    };
    tokio::select! {
        reply = &mut asked.rx => {
            if let Ok(Ok(ClientResult::ElicitResult(reply))) = reply {
                answer.send(approval::decision(&reply)).ok();
            }
        }
        () = answer.closed() => drop(asked.cancel(Some("the approval is no longer needed".into())).await),
    }
}

struct Waiting {
    owner: usize,
    call: Call,
    answer: oneshot::Sender<Decision>,
    _expiry: DropGuard,
}

/// Calls that wait for their client to come back with an answer. They resume; they never run twice.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, Waiting>>);

impl Parked {
    pub(super) fn resume(&self, owner: usize, state: &str, responses: Option<InputResponses>) -> Option<Call> {
        let mut parked = lock(&self.0);
        parked.get(state).filter(|waiting| waiting.owner == owner)?;
        let waiting = parked.remove(state)?;
        let reply = responses.and_then(|mut responses| serde_json::from_value(responses.remove(QUESTION)?).ok());
        waiting.answer.send(reply.as_ref().map_or(Decision::Unanswered, approval::decision)).ok();
        Some(waiting.call)
    }
}

fn park(
    shared: &Arc<Shared>,
    owner: usize,
    mut call: Call,
    question: ElicitRequest,
    answer: oneshot::Sender<Decision>,
) -> CallToolResponse {
    let running = tokio::spawn(call.output);
    call.output = running.map(|ended| ended.unwrap_or_else(|cause| tool_error(cause).into())).boxed();
    let mut parked = lock(&shared.parked.0);
    if parked.len() >= MAX_PARKED {
        let refusal = tool_error(format!("{MAX_PARKED} calls already wait for approval; answer those first."));
        return convert::result(&refusal.into()).into();
    }
    let state = uuid::Uuid::new_v4().to_string();
    let over = call.context.cancellation().child_token();
    parked.insert(state.clone(), Waiting { owner, call, answer, _expiry: over.clone().drop_guard() });
    let (key, server) = (state.clone(), Arc::clone(shared));
    shared.tasks.spawn(async move {
        over.run_until_cancelled(tokio::time::sleep(PARKING_TIME)).await;
        lock(&server.parked.0).remove(&key);
    });
    let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(question))].into();
    InputRequiredResult::new(Some(questions), Some(state)).into()
}

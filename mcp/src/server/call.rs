//! One tool call, which in the stateless era may span several requests.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::{CallToolResult, ClientResult, ElicitRequest, ProgressNotificationParam, ServerRequest};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleServer};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tokio_util::task::TaskTracker;
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput};
use toolyard_registry::{ApprovalRequest, Approver, CallContext, CancellationToken, Decision, Fact, async_trait};

use super::{approval, convert, extensions};

/// How many reports of progress wait for a slow client. Further ones are dropped.
const MAX_UNSENT_REPORTS: usize = 8;
/// How long a call that has ended still waits for a message to the client that was under way.
const LAST_MESSAGE_TIME: Duration = Duration::from_secs(1);

/// An approval that a call waits for.
struct Question {
    request: ApprovalRequest,
    answer: oneshot::Sender<Decision>,
}

/// The approver of a call. It hands each question to the request that is driving the call.
struct ClientApprover {
    /// The questions are boxed because a channel allocates room for 32 at once, and most calls ask none.
    questions: mpsc::Sender<Box<Question>>,
}

#[async_trait]
impl Approver for ClientApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        let (answer, answered) = oneshot::channel();
        if self.questions.send(Box::new(Question { request: request.clone(), answer })).await.is_err() {
            return Decision::Unanswered;
        }
        answered.await.unwrap_or(Decision::Unanswered)
    }
}

/// A running call. Dropping it cancels it.
pub(super) struct Call {
    context: CallContext,
    output: BoxFuture<'static, ToolOutput>,
    questions: mpsc::Receiver<Box<Question>>,
    progress: mpsc::Receiver<String>,
    cancel_if_dropped: DropGuard,
    /// Whether the result's `session_id` names a job that the client has not heard of yet.
    starts_jobs: bool,
}

/// How far one request has brought a call.
pub(super) enum Outcome {
    Answered(CallToolResult),
    NeedsApproval(Box<Paused>),
}

/// A call that waits for an answer which only a further request can bring.
pub(super) struct Paused {
    pub call: Call,
    pub question: ElicitRequest,
    pub answer: oneshot::Sender<Decision>,
}

/// What a call did next.
enum Step {
    Done(ToolOutput),
    Ask(Question),
    Report(String),
}

impl Call {
    /// Prepares a call of `tool` as the agent of `caller`. `invoke` makes the call with the context that it is given,
    /// whose approvals and progress go to the client.
    pub(super) fn start<F: Future<Output = ToolOutput> + Send + 'static>(
        caller: CallContext,
        tool: &str,
        request: &RequestContext<RoleServer>,
        tasks: &TaskTracker,
        invoke: impl FnOnce(CallContext) -> F,
    ) -> Self {
        // The request's own token is cancelled once it is answered, which would end work left in the background.
        let cancellation = caller.cancellation().child_token();
        let (asker, questions) = mpsc::channel(1);
        let (reporter, progress) = mpsc::channel(MAX_UNSENT_REPORTS);
        let approver: Option<Arc<dyn Approver>> = if approval::client_can_answer(request) {
            Some(Arc::new(ClientApprover { questions: asker }))
        } else {
            None
        };
        let context = caller
            .with_cancellation(cancellation.clone())
            .with_approver(approver)
            .with_progress(move |message| drop(reporter.try_send(message.to_owned())));
        let entry = context.host().registry().resolve(tool);
        Self {
            output: tasks.track_future(invoke(context.clone())).boxed(),
            context,
            questions,
            progress,
            cancel_if_dropped: cancellation.drop_guard(),
            starts_jobs: entry.is_some_and(|entry| entry.has(Fact::StartsJobs)),
        }
    }

    pub(super) fn context(&self) -> &CallContext {
        &self.context
    }

    /// Moves the call to a task of its own, so that its deadlines run on while no request drives it.
    pub(super) fn detached(self) -> Self {
        let crashed = |cause| ToolError::from_source(ErrorKind::Crashed, cause).into();
        let output = tokio::spawn(self.output).map(move |ended| ended.unwrap_or_else(crashed)).boxed();
        Self { output, ..self }
    }

    /// Runs the call until it ends, or until it needs an answer that only a further request can bring.
    pub(super) async fn drive(mut self, request: &RequestContext<RoleServer>) -> Result<Outcome, ErrorData> {
        let mut reports_sent = 0.0;
        loop {
            match self.next_step(&request.ct).await {
                Step::Done(output) => return Ok(Outcome::Answered(self.finish(&output, request))),
                Step::Report(message) => {
                    let Some(token) = request.meta.get_progress_token() else { continue };
                    reports_sent += 1.0;
                    let report = ProgressNotificationParam::new(token, reports_sent).with_message(message);
                    self.talk_to_client(&request.ct, request.peer.notify_progress(report).map(drop).boxed()).await;
                }
                Step::Ask(Question { answer, .. }) if answer.is_closed() => {}
                Step::Ask(Question { request: asked, answer }) => {
                    let question = approval::question(&asked)?;
                    let is_stateless = request.protocol_version().is_some_and(|version| !version.has_initialize());
                    if is_stateless {
                        return Ok(Outcome::NeedsApproval(Box::new(Paused { call: self, question, answer })));
                    }
                    self.talk_to_client(&request.ct, elicit(request, question, answer).boxed()).await;
                }
            }
        }
    }

    /// Waits for the call's next step. If the client withdraws its request, the call is cancelled and awaited.
    async fn next_step(&mut self, withdrawn: &CancellationToken) -> Step {
        tokio::select! {
            biased;
            () = withdrawn.cancelled() => {
                self.context.cancellation().cancel();
                // Dropping the open questions tells their askers that no answer will come.
                self.questions.close();
                while self.questions.try_recv().is_ok() {}
                Step::Done((&mut self.output).await)
            }
            Some(message) = self.progress.recv() => Step::Report(message),
            output = &mut self.output => Step::Done(output),
            Some(question) = self.questions.recv() => Step::Ask(*question),
        }
    }

    /// Talks to the client without holding the call up: its deadlines run on, however slow the client is.
    /// The talk is boxed so that the many calls which have nothing to say hold no room for it.
    async fn talk_to_client(&mut self, withdrawn: &CancellationToken, talk: BoxFuture<'_, ()>) {
        let mut talk = pin!(withdrawn.run_until_cancelled(talk));
        tokio::select! {
            biased;
            _ = &mut talk => {}
            output = &mut self.output => {
                self.output = std::future::ready(output).boxed();
                timeout(LAST_MESSAGE_TIME, talk).await.ok();
            }
        }
    }

    /// Makes the answer to the request: the result, and then any events that wait for the agent.
    fn finish(self, output: &ToolOutput, request: &RequestContext<RoleServer>) -> CallToolResult {
        self.cancel_if_dropped.disarm();
        if let Some(result) = extensions::detailed_result(request, output, self.context.results()) {
            return result;
        }
        let mut result = convert::result(output, self.context.results());
        // Nobody reads the answer to a withdrawn request, so the events wait for the next.
        if !request.ct.is_cancelled() {
            let new_job = output.value.get("session_id").filter(|_| self.starts_jobs);
            result.content.extend(convert::pending_events(&self.context, new_job));
        }
        result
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

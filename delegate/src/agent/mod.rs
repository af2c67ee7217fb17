//! The agent loop: ask the model, run its calls, and repeat.

mod approvals;
mod calls;
mod journal;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use toolyard_protocol::CompletionEvent;
use toolyard_registry::{CallContext, Definition};

use self::journal::Journal;
use crate::conversations::POLL_INTERVAL;
use crate::delegation::{Families, Family};
use crate::jobs::AwaitedJobs;
use crate::model::{Message, Model, ModelError, Reply, Request, Stop};
use crate::text::one_line;
use crate::{AgentRunner, Assignment, ExitReason, Outcome};

const MAX_TRACED_CALLS: usize = 200;
/// How long an agent that has ended its turn waits for a background process, which may be a server.
const JOB_WAIT: Duration = Duration::from_secs(600);
const GO_ON: &str = "Your reply was cut off by the output limit. Go on from exactly where it stopped.";
const WRAP_UP: &str = "You have used all your steps and can call no more tools. \
    Reply now with what is done, what you found, and what is left.";

/// The built-in [`AgentRunner`]. It tells the context's progress listener of each step,
/// and records the conversation in the host's [store](crate::conversations).
#[derive(Clone)]
pub struct AgentLoop {
    model: Arc<dyn Model>,
}

impl AgentLoop {
    /// A loop around this model.
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self { model }
    }
}

impl fmt::Debug for AgentLoop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AgentLoop").field("model", &self.model.name()).finish()
    }
}

#[async_trait]
impl AgentRunner for AgentLoop {
    /// Sub-agents that are still at work when this returns have been stopped;
    /// their results stay on the completion queue.
    async fn run(&self, assignment: &Assignment, context: &CallContext) -> Outcome {
        let families = Families::of(context.host());
        let parent = context.agent().ancestors().next().and_then(|parent| families.session_key(parent));
        let journal = Journal::open(assignment, self.model.name(), parent, context).await;
        let family = families.lead(context.agent(), journal.session_key());
        let _stops_children_if_dropped = family.cancellation().clone().drop_guard();
        let mut session = Session {
            model: &*self.model,
            assignment,
            context: approvals::shared_with_watchers(context.clone(), &journal),
            family: &family,
            journal: &journal,
            history: Vec::new(),
            jobs: AwaitedJobs::default(),
            outcome: Outcome { model: self.model.name().into(), ..Outcome::default() },
        };
        let ending = family.cancel_along_with(context.cancellation(), session.converse()).await;
        let mut outcome = session.outcome;
        (outcome.exit_reason, outcome.error) = match ending {
            Ok(reason) => (reason, None),
            Err(Halt::Cancelled) => (ExitReason::Interrupted, None),
            Err(Halt::Failed(cause)) => (ExitReason::Error, Some(cause.to_string())),
        };
        families.dismiss(context.agent()).await;
        journal.close(&outcome).await;
        outcome
    }
}

enum Halt {
    Cancelled,
    Failed(ModelError),
}

struct Session<'a> {
    model: &'a dyn Model,
    assignment: &'a Assignment,
    context: CallContext,
    family: &'a Family,
    journal: &'a Journal,
    history: Vec<Message>,
    jobs: AwaitedJobs,
    outcome: Outcome,
}

impl Session<'_> {
    async fn converse(&mut self) -> Result<ExitReason, Halt> {
        self.push(Message::user(&self.assignment.goal)).await;
        let mut cut_off_text = String::new();
        while self.has_steps_left() {
            self.read_inbox().await;
            let tools = self.context.definitions().await;
            let reply = self.ask(&tools).await?;
            self.outcome.summary = std::mem::take(&mut cut_off_text) + &reply.text;
            if reply.stop == Stop::Refused {
                let words = one_line(&reply.text, 500);
                return Err(Halt::Failed(ModelError::new(format!("the model declined to go on. {words}").trim_end())));
            } else if !reply.calls.is_empty() {
                self.run_calls(&reply, &tools).await;
            } else if reply.stop == Stop::Length {
                cut_off_text.clone_from(&self.outcome.summary);
                self.push(Message::user(GO_ON)).await;
            } else if !self.begin_new_turn().await? {
                return Ok(ExitReason::Completed);
            }
        }
        self.wrap_up().await
    }

    async fn wrap_up(&mut self) -> Result<ExitReason, Halt> {
        // The children end with the agent anyway, and a straggler holds back its siblings' results until it does.
        self.family.stop().await;
        if self.context.cancellation().is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let news = self.context.host().events().take(self.context.agent().id());
        if !news.is_empty() {
            self.tell(news).await;
        }
        self.read_inbox().await;
        self.push(Message::user(WRAP_UP)).await;
        let tools = self.context.definitions().await;
        let summary = self.ask(&tools).await?.text;
        if !summary.trim().is_empty() {
            self.outcome.summary = summary;
        }
        Ok(ExitReason::MaxIterations)
    }

    fn has_steps_left(&self) -> bool {
        self.outcome.api_calls < self.assignment.max_iterations
    }

    async fn ask(&mut self, tools: &[Definition]) -> Result<Reply, Halt> {
        if self.context.cancellation().is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let text_only = !self.has_steps_left();
        self.outcome.api_calls += 1;
        self.context.report_progress(&format!("step {}: asking {}", self.outcome.api_calls, self.model.name()));
        let request = Request { tools, text_only, ..Request::new(&self.assignment.system, &self.history) };
        let reply = self.context.cancellation().run_until_cancelled(self.model.complete(&request)).await;
        let reply = reply.ok_or(Halt::Cancelled)?.map_err(Halt::Failed)?;
        self.outcome.tokens += reply.tokens;
        self.push(Message::Assistant(reply.clone())).await;
        Ok(reply)
    }

    async fn run_calls(&mut self, reply: &Reply, tools: &[Definition]) {
        if !reply.text.trim().is_empty() {
            self.context.report_progress(&one_line(&reply.text, 200));
        }
        let results = calls::run(reply, tools, &self.context).await;
        let trace = &mut self.outcome.tool_trace;
        for (call, result) in reply.calls.iter().zip(&results) {
            trace.push(calls::trace(call, &result.output));
            self.jobs.note(call, &result.output);
        }
        trace.drain(..trace.len().saturating_sub(MAX_TRACED_CALLS));
        self.push(Message::Results(results)).await;
    }

    /// Waits for news that the agent expects, and says whether any came.
    async fn begin_new_turn(&mut self) -> Result<bool, Halt> {
        let (events, agent) = (Arc::clone(self.context.host().events()), self.context.agent().clone());
        let job_deadline = self.jobs.any_running(&self.context).await.then(|| Instant::now() + JOB_WAIT);
        let mut announced = false;
        loop {
            // Asked before the queue is read, since a batch pushes its event and then ends.
            let expects_news = self.family.is_busy() || job_deadline.is_some_and(|deadline| Instant::now() < deadline);
            if self.read_inbox().await {
                return Ok(true);
            }
            if expects_news && !std::mem::replace(&mut announced, true) {
                self.context.report_progress("waiting for background work");
            }
            let first = tokio::select! {
                biased;
                () = self.context.cancellation().cancelled() => return Err(Halt::Cancelled),
                event = events.next_for(agent.id()) => event,
                () = std::future::ready(()), if !expects_news => return Ok(false),
                () = sleep(POLL_INTERVAL) => continue,
            };
            self.tell([first].into_iter().chain(events.take(agent.id())).collect()).await;
            return Ok(true);
        }
    }

    async fn tell(&mut self, news: Vec<CompletionEvent>) {
        let mut notices = Vec::new();
        for event in news {
            self.journal.note_event(&event).await;
            notices.push(format!("[Automatic notice] {}\n{}", event.message, event.data));
        }
        let mut text = notices.join("\n\n");
        self.context.host().secrets().mask_text(&mut text);
        self.push(Message::user(text)).await;
    }

    /// Adds what watchers have sent, and says whether there was anything.
    async fn read_inbox(&mut self) -> bool {
        let messages = self.journal.take_inbox().await;
        for text in &messages {
            self.context.report_progress(&format!("message received: {}", one_line(text, 200)));
            self.push(Message::user(text)).await;
        }
        !messages.is_empty()
    }

    async fn push(&mut self, message: Message) {
        self.journal.append(&message).await;
        self.history.push(message);
    }
}

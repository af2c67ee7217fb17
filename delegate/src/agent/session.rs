//! The agent loop: ask the model, run its calls, and repeat.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use toolyard_protocol::CompletionEvent;
use toolyard_registry::{CallContext, ResultFormat};

use super::asking::{Asking, Calls};
use super::history::{History, Preamble, Transcript};
use super::journal::Journal;
use super::opening::{self, Opening};
use super::{approvals, calls};
use crate::conversations::POLL_INTERVAL;
use crate::events::{AgentEvent, announce, announce_notice};
use crate::family::{Families, Family, relay_cancellation};
use crate::model::{Message, Model, ModelError, Reply, Stop};
use crate::runner::{AgentRunner, Assignment, ExitReason, Outcome};
use crate::text::masked_line;

const MAX_TRACED_CALLS: usize = 200;
/// How long an agent that has ended its turn waits for a job. The job may be a server, which never ends.
const JOB_WAIT: Duration = Duration::from_secs(600);
const GO_ON: &str = "Your reply was cut off by the output limit. Go on from exactly where it stopped.";
const WRAP_UP: &str = "You have used all your steps and can call no more tools. \
    Reply now with what is done, what you found, and what is left.";

/// The built-in [`AgentRunner`]. It tells the context's progress listener of each step,
/// and records the conversation in the host's [store](crate::conversations).
#[derive(Clone)]
pub struct AgentLoop {
    model: Arc<dyn Model>,
    transcript: Option<Arc<Transcript>>,
}

impl AgentLoop {
    /// A loop around this model.
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self { model, transcript: None }
    }

    /// Keeps the conversation in this transcript, and goes on with the one that it was resumed from.
    #[doc(hidden)]
    #[must_use]
    pub fn with_transcript(self, transcript: Option<Transcript>) -> Self {
        Self { transcript: transcript.map(Arc::new), ..self }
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
        let host = context.host();
        // On a host without `delegate_task` nobody has sub-agents, so an empty table of the loop's own will do.
        let families: Arc<Families> = host.service().unwrap_or_else(|| Arc::new(Families::new(0, host.ending())));
        let parent = context.agent().ancestors().next();
        let parent_session_key = parent.and_then(|parent| families.session_key(parent));
        let journal = Journal::open(assignment, self.model.name(), parent_session_key, context).await;
        let family = families.family(context.agent());
        family.set_parent_loop(journal.session_key());
        let _stops_children_if_dropped = family.cancellation().clone().drop_guard();

        let transcript = self.transcript.as_deref();
        let Opening { preamble, history, notice } =
            opening::open(assignment, self.model.name(), transcript, context).await;
        let mut session = Session {
            model: &*self.model,
            assignment,
            context: approvals::shared_with_watchers(context.clone(), &journal),
            family: &family,
            journal: &journal,
            transcript,
            preamble,
            history,
            outcome: Outcome { model: self.model.name().into(), ..Outcome::default() },
        };
        session.state_goal(notice).await;
        let ending = relay_cancellation(context.cancellation(), family.cancellation(), session.converse()).await;
        let mut outcome = session.outcome;
        match ending {
            Ok(reason) => outcome.exit_reason = reason,
            Err(Halt::Cancelled) => outcome.exit_reason = ExitReason::Interrupted,
            Err(Halt::Failed(cause)) => {
                outcome.exit_reason = ExitReason::Error;
                outcome.error = Some(cause.to_string());
            }
        }
        families.stop_children_of(context.agent()).await;
        journal.close(&outcome).await;
        outcome
    }
}

/// Why a conversation stopped before the model had given its answer.
enum Halt {
    Cancelled,
    Failed(ModelError),
}

/// One agent's conversation while it runs.
struct Session<'a> {
    model: &'a dyn Model,
    assignment: &'a Assignment,
    context: CallContext,
    family: &'a Family,
    journal: &'a Journal,
    transcript: Option<&'a Transcript>,
    preamble: Preamble,
    history: History,
    outcome: Outcome,
}

impl Session<'_> {
    /// Adds the goal. In a continued conversation it follows a notice, and is one more thing that the user has said.
    async fn state_goal(&mut self, notice: Option<String>) {
        let goal = &self.assignment.goal;
        if let Some(notice) = notice {
            self.push(Message::user(notice)).await;
            self.history.note_instruction(goal);
        }
        self.push(Message::user(goal)).await;
    }

    /// Talks with the model until it answers with nothing left to wait for, or its steps are used up.
    async fn converse(&mut self) -> Result<ExitReason, Halt> {
        // The start of an answer that the output limit cut, to which the next reply is joined.
        let mut cut_off_text = String::new();
        while self.has_steps_left() {
            self.read_inbox().await;
            let reply = self.ask().await?;
            self.outcome.summary = std::mem::take(&mut cut_off_text) + &reply.text;
            if reply.stop == Stop::Refused {
                let words = masked_line(&self.context, &reply.text, 500);
                return Err(Halt::Failed(ModelError::new(format!("the model declined to go on. {words}").trim_end())));
            } else if !reply.calls.is_empty() {
                self.run_calls(&reply).await;
            } else if reply.stop == Stop::Length {
                cut_off_text.clone_from(&self.outcome.summary);
                self.push(Message::user(GO_ON)).await;
            } else if !self.begin_new_turn().await? {
                return Ok(ExitReason::Completed);
            }
        }
        self.wrap_up().await
    }

    /// Asks for a closing summary, with tools forbidden, once the agent has used all its steps.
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
        let summary = self.ask().await?.text;
        if !summary.trim().is_empty() {
            self.outcome.summary = summary;
        }
        Ok(ExitReason::MaxIterations)
    }

    fn has_steps_left(&self) -> bool {
        self.outcome.api_calls < self.assignment.max_iterations
    }

    async fn ask(&mut self) -> Result<Reply, Halt> {
        if self.context.cancellation().is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let calls = if self.has_steps_left() { Calls::Allowed } else { Calls::Forbidden };
        self.outcome.api_calls += 1;
        let context = &self.context;
        announce(context, AgentEvent::Request { step: self.outcome.api_calls, model: self.model.name().into() });
        let asking = Asking { model: self.model, context, preamble: &self.preamble, history: &mut self.history, calls };
        let reply = context.cancellation().run_until_cancelled(asking.reply()).await;
        let reply = reply.ok_or(Halt::Cancelled)?.map_err(Halt::Failed)?;
        announce(
            context,
            AgentEvent::Reply { text: reply.text.clone(), calls: reply.calls.len(), tokens: reply.tokens },
        );
        self.outcome.tokens += reply.tokens;
        self.push(Message::Assistant(reply.clone())).await;
        self.save().await;
        Ok(reply)
    }

    async fn run_calls(&mut self, reply: &Reply) {
        let results = calls::run(reply, &self.preamble.tools, &self.context).await;
        let trace = &mut self.outcome.tool_trace;
        for (call, result) in reply.calls.iter().zip(&results) {
            trace.push(calls::trace(call, &result.output));
        }
        let excess = trace.len().saturating_sub(MAX_TRACED_CALLS);
        trace.drain(..excess);
        self.push(Message::Results(results)).await;
        self.save().await;
    }

    /// Waits for news that the agent expects: a message, or the end of a sub-agent or a job. Says whether any came.
    async fn begin_new_turn(&mut self) -> Result<bool, Halt> {
        let host = Arc::clone(self.context.host());
        let agent = self.context.agent().clone();
        let job_deadline = Instant::now() + JOB_WAIT;
        let mut has_announced_wait = false;
        loop {
            // This is asked before the queue is read, since a batch or a job pushes its event and only then ends.
            let awaits_job = Instant::now() < job_deadline && !host.awaited_jobs(&agent).is_empty();
            let expects_news = self.family.is_busy() || awaits_job;
            if self.read_inbox().await {
                return Ok(true);
            }
            if expects_news && !has_announced_wait {
                announce_notice(&self.context, "waiting for background work");
                has_announced_wait = true;
            }
            let first = tokio::select! {
                biased;
                () = self.context.cancellation().cancelled() => return Err(Halt::Cancelled),
                event = host.events().next_for(agent.id()) => event,
                () = std::future::ready(()), if !expects_news => return Ok(false),
                () = sleep(POLL_INTERVAL) => continue,
            };
            let mut news = vec![first];
            news.extend(host.events().take(agent.id()));
            self.tell(news).await;
            return Ok(true);
        }
    }

    /// Adds completion events to the history as one message.
    async fn tell(&mut self, news: Vec<CompletionEvent>) {
        let mut notices = Vec::new();
        for event in news {
            self.journal.note_event(&event).await;
            notices.push(notice(&event, self.context.results()));
        }
        let mut text = notices.join("\n\n");
        self.context.host().secrets().mask_text(&mut text);
        self.push(Message::user(text)).await;
    }

    /// Adds what watchers have sent, and says whether there was anything.
    async fn read_inbox(&mut self) -> bool {
        let messages = self.journal.take_inbox().await;
        for text in &messages {
            announce_notice(&self.context, format!("message received: {text}"));
            self.history.note_instruction(text);
            self.push(Message::user(text)).await;
        }
        !messages.is_empty()
    }

    async fn push(&mut self, message: Message) {
        self.journal.append(&message).await;
        self.history.push(message);
    }

    /// Saves the conversation after each step, so that a run which is killed can be continued too.
    async fn save(&self) {
        if let Some(transcript) = self.transcript {
            transcript.save(self.model.name(), &self.preamble, &self.history, self.context.host()).await;
        }
    }
}

/// Words an event for the model, in the format of the agent's results.
fn notice(event: &CompletionEvent, format: ResultFormat) -> String {
    match format {
        ResultFormat::Text => format!("[Automatic notice] {}", event.to_text()),
        _ => format!("[Automatic notice] {}\n{}", event.message, event.data),
    }
}

//! What agents tell a program that shows their work, and what that program tells all of them.

use std::sync::Arc;

use serde::Serialize;
use toolyard_registry::{Agent, CallContext};

use crate::model::Tokens;
use crate::text::report_progress;

/// Follows every agent of a host that offers it as `Arc<dyn Supervisor>`. Calls are heard of through an observer.
#[doc(hidden)]
pub trait Supervisor: Send + Sync {
    /// Hears of a step, in place of the agent's progress listener. Secrets are masked in it.
    fn hear(&self, agent: &Agent, event: AgentEvent);
}

/// Text for the end of every sub-agent's system prompt, if the host offers it as a service.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Briefing(pub String);

/// A step of one agent.
#[doc(hidden)]
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AgentEvent {
    /// A sub-agent has begun its work.
    AgentStarted { goal: String },
    /// The model is being asked.
    Request { step: u32, model: String },
    /// More text of the reply has arrived.
    Text { text: String },
    /// The text since the request is void, because the reply broke off.
    TextDiscarded,
    /// The reply is whole.
    Reply { text: String, calls: usize, tokens: Tokens },
    /// Something happened that is neither a reply nor a call.
    Notice { message: String },
    /// A sub-agent has ended.
    AgentEnded { status: &'static str, summary: String, error: Option<String>, requests: u32, tokens: Tokens },
}

impl AgentEvent {
    /// The event as one line of progress, if it is worth one.
    fn progress(&self) -> Option<String> {
        match self {
            Self::AgentStarted { goal } => Some(format!("started: {goal}")),
            Self::Request { step, model } => Some(format!("step {step}: asking {model}")),
            Self::Reply { text, calls, .. } if *calls > 0 && !text.trim().is_empty() => Some(text.clone()),
            Self::Notice { message } => Some(message.clone()),
            Self::AgentEnded { status, .. } => Some((*status).into()),
            Self::Text { .. } | Self::TextDiscarded | Self::Reply { .. } => None,
        }
    }
}

pub(crate) fn supervisor(context: &CallContext) -> Option<Arc<dyn Supervisor>> {
    context.host().service()
}

/// Tells the host's supervisor of an event, or else the context's progress listener.
pub(crate) fn announce(context: &CallContext, mut event: AgentEvent) {
    let Some(supervisor) = supervisor(context) else {
        if let Some(line) = event.progress() {
            report_progress(context, &line);
        }
        return;
    };
    // The other events were masked by whoever made them: text as a stream, and an ending as a report.
    if let AgentEvent::AgentStarted { goal: text }
    | AgentEvent::Reply { text, .. }
    | AgentEvent::Notice { message: text } = &mut event
    {
        context.host().secrets().mask_text(text);
    }
    supervisor.hear(context.agent(), event);
}

pub(crate) fn announce_notice(context: &CallContext, message: impl Into<String>) {
    announce(context, AgentEvent::Notice { message: message.into() });
}

//! How a conversation begins: afresh, or where an earlier run left it.

use serde_json::json;
use toolyard_registry::CallContext;

use super::history::{History, Preamble, Transcript};
use crate::events::announce_notice;
use crate::runner::Assignment;

const NEW_RUN: &str = "[Automatic notice] This conversation goes on in a new run. Shells start afresh, and the \
    sub-agents and background processes of the last run have ended.";

/// A conversation that is ready for the assignment's goal.
pub(super) struct Opening {
    pub(super) preamble: Preamble,
    pub(super) history: History,
    /// What the model of a continued conversation is told before that goal.
    pub(super) notice: Option<String>,
}

pub(super) async fn open(
    assignment: &Assignment,
    model: &str,
    transcript: Option<&Transcript>,
    context: &CallContext,
) -> Opening {
    let earlier = match transcript {
        Some(transcript) => transcript.earlier(model, context).await,
        None => None,
    };
    let Some((preamble, history)) = earlier else {
        let preamble = Preamble { system: assignment.system.clone(), tools: context.lasting_definitions().await };
        return Opening { preamble, history: History::new(context.results()), notice: None };
    };
    if !history.plan().is_empty() {
        context.invoke("todo", json!({"todos": history.plan()})).await;
    }
    warn_of_unlisted_tools(&preamble, context).await;
    let notice = if preamble.system == assignment.system {
        NEW_RUN.to_owned()
    } else {
        format!("{NEW_RUN} These instructions replace those of your system prompt:\n\n{}", assignment.system)
    };
    Opening { preamble, history, notice: Some(notice) }
}

/// Names the tools that a new conversation would have and this one cannot reach.
async fn warn_of_unlisted_tools(preamble: &Preamble, context: &CallContext) {
    let is_listed = |name: &str| preamble.tools.iter().any(|tool| tool.name == name);
    if is_listed("tool_search") {
        return;
    }
    let current = context.tools().await;
    let unlisted: Vec<&str> = current.iter().map(|tool| tool.name.as_str()).filter(|name| !is_listed(name)).collect();
    if !unlisted.is_empty() {
        let names = unlisted.join(", ");
        announce_notice(context, format!("a conversation keeps the tools that it began with, so it lacks {names}"));
    }
}

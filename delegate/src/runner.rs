//! What it takes to be an agent: the seam between `delegate_task` and a loop.

use async_trait::async_trait;
use serde::Serialize;
use toolyard_protocol::ToolOutput;
use toolyard_registry::CallContext;

use crate::model::Tokens;
use crate::settings::Settings;

const SYSTEM_PROMPT: &str = "You are an agent that reaches a goal by using tools. Look before you change things, \
    and check your work. When a tool refuses something, do not work around the refusal. \
    When you are done, or cannot go on, reply with the answer and no tool call.";

/// Runs one agent to its end. Provide one to the host as `Arc<dyn AgentRunner>`, before its tools are discovered,
/// to run sub-agents in place of [`AgentLoop`](crate::AgentLoop).
#[async_trait]
pub trait AgentRunner: Send + Sync {
    /// Works on the assignment with the context's tools. Returns soon after the context is cancelled.
    async fn run(&self, assignment: &Assignment, context: &CallContext) -> Outcome;
}

/// What an agent is asked to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assignment {
    /// The system prompt. A sub-agent's holds the context that its parent gave.
    pub system: String,
    /// The first message.
    pub goal: String,
    /// The most replies to ask the model for, not counting a closing summary.
    pub max_iterations: u32,
}

impl Assignment {
    /// An assignment with a general system prompt and the default limit.
    pub fn new(goal: impl Into<String>) -> Self {
        let max_iterations = Settings::default().max_iterations;
        Self { system: SYSTEM_PROMPT.into(), goal: goal.into(), max_iterations }
    }

    /// Replaces the system prompt.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: system.into(), ..self }
    }

    /// Sets the most replies to ask the model for.
    #[must_use]
    pub fn with_max_iterations(self, max_iterations: u32) -> Self {
        Self { max_iterations, ..self }
    }
}

/// How an agent's work ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its last words: the answer, if it completed.
    pub summary: String,
    /// Why it ended.
    pub exit_reason: ExitReason,
    /// What went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How many replies it asked the model for.
    pub api_calls: u32,
    /// The model's name.
    pub model: String,
    /// What those requests cost.
    pub tokens: Tokens,
    /// Its latest tool calls, oldest first.
    pub tool_trace: Vec<TracedCall>,
}

impl Outcome {
    /// The work is done.
    pub fn completed(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..Self::default() }
    }

    /// The work could not go on.
    pub fn failed(error: impl Into<String>) -> Self {
        Self { exit_reason: ExitReason::Error, error: Some(error.into()), ..Self::default() }
    }

    /// The work was cancelled.
    pub fn interrupted() -> Self {
        Self { exit_reason: ExitReason::Interrupted, ..Self::default() }
    }

    /// Sets why the agent ended.
    #[must_use]
    pub fn with_exit_reason(self, exit_reason: ExitReason) -> Self {
        Self { exit_reason, ..self }
    }

    /// Sets the model, how many replies it was asked for, and what they cost.
    #[must_use]
    pub fn with_usage(self, model: impl Into<String>, api_calls: u32, tokens: Tokens) -> Self {
        Self { model: model.into(), api_calls, tokens, ..self }
    }

    /// Sets the agent's latest tool calls, oldest first.
    #[must_use]
    pub fn with_tool_trace(self, tool_trace: Vec<TracedCall>) -> Self {
        Self { tool_trace, ..self }
    }
}

/// Why an agent ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExitReason {
    /// The agent gave its answer.
    #[default]
    Completed,
    /// The agent used up its iterations.
    MaxIterations,
    /// The agent was cancelled.
    Interrupted,
    /// The agent used up its time.
    Timeout,
    /// Its model or its runner failed.
    Error,
}

impl ExitReason {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::MaxIterations => "max_iterations",
            Self::Interrupted => "interrupted",
            Self::Timeout => "timeout",
            Self::Error => "error",
        }
    }
}

/// A tool call without its content, which a parent is not shown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TracedCall {
    /// The tool's name.
    pub tool: String,
    /// The size of the arguments as JSON.
    pub args_bytes: usize,
    /// The size of the result as JSON.
    pub result_bytes: usize,
    /// `ok` or `error`.
    pub status: String,
}

impl TracedCall {
    /// Describes a call by its tool, the size of its arguments as JSON, and its result.
    pub fn new(tool: impl Into<String>, args_bytes: usize, output: &ToolOutput) -> Self {
        let status = if output.is_error() { "error" } else { "ok" };
        Self { tool: tool.into(), args_bytes, result_bytes: output.to_json().len(), status: status.into() }
    }
}

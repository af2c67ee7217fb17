//! The fields with which results and events describe a job.

use serde_json::Value;
use toolyard_protocol::Cut;

use crate::jobs::{KillReason, Tail};
use crate::shell::output::Form;
use crate::{Ending, Job, JobEnd, NewOutput};

const SHORT_COMMAND_CHARS: usize = 200;
/// Hermes reports a killed job with the negated number of SIGTERM.
const KILLED_CODE: i32 = -15;

/// A JSON object about a job, which is built a group of fields at a time.
pub(super) struct JobResult(Value);

/// How large `new_output` may be.
#[derive(Clone, Copy)]
pub(super) struct OutputLimit {
    pub(super) chars: usize,
    pub(super) tokens: Option<usize>,
}

impl JobResult {
    /// Starts from an object with the first fields.
    pub(super) fn new(fields: Value) -> Self {
        Self(fields)
    }

    pub(super) fn into_value(self) -> Value {
        self.0
    }

    pub(super) fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    /// Adds a field that is there only when it is true.
    pub(super) fn flag(self, name: &str, is_set: bool) -> Self {
        if is_set { self.with(name, true) } else { self }
    }

    /// Adds the end of the output under this name, and says so if there was more.
    pub(super) fn tail(self, name: &str, tail: Tail) -> Self {
        self.with(name, tail.text).flag("output_truncated", tail.is_partial)
    }

    /// Adds `new_output`. Lines in it say what was lost or cut.
    pub(super) fn new_output(self, new: &NewOutput, form: Form, limit: OutputLimit) -> Self {
        let whole = match form {
            Form::Seen => new.text.trim_end_matches('\n'),
            Form::Raw => &new.text,
        };
        let mut cut = Cut::of(whole, limit.chars);
        if let Some(tokens) = limit.tokens {
            cut = cut.within_tokens(tokens);
        }
        let text = match new.lost_bytes {
            0 => cut.to_string(),
            lost => format!("[... {lost} earlier bytes were not kept ...]\n{cut}"),
        };
        self.with("new_output", text)
            .flag("new_output_truncated", cut.omitted_chars > 0 || new.lost_bytes > 0)
            .flag("frames_dropped", new.frames_dropped)
    }

    /// Adds how the job ended, if `end` says that it has.
    pub(super) fn end_of(self, job: &Job, end: Option<JobEnd>) -> Self {
        let Some(end) = end else { return self };
        let result = self.ended(end, job.kill_reason());
        match job.explanation_of_end() {
            Some(explanation) => result.with("exit_code_meaning", explanation),
            None => result,
        }
    }

    pub(super) fn ended(self, end: JobEnd, kill_reason: KillReason) -> Self {
        let killer = match kill_reason {
            KillReason::Requested => "process.kill",
            KillReason::Person => "user",
            KillReason::AgentEnded => "agent_ended",
            KillReason::WorkspaceClosed => "workspace_closed",
            KillReason::Shutdown => "shutdown",
        };
        let (reason, source) = match end {
            JobEnd::Exited(_) => ("exited", ""),
            JobEnd::Killed => ("killed", killer),
            JobEnd::TimedOut => ("killed", "timeout"),
            JobEnd::KillFailed => ("kill_failed", killer),
            JobEnd::Lost => ("lost", "environment"),
        };
        self.with("exit_code", exit_code_of(end)).with("completion_reason", reason).with("termination_source", source)
    }
}

pub(super) fn exit_code_of(end: JobEnd) -> Option<i32> {
    match end {
        JobEnd::Exited(code) => Some(code),
        JobEnd::Killed => Some(KILLED_CODE),
        JobEnd::TimedOut => Some(Ending::TimedOut.code()),
        JobEnd::KillFailed | JobEnd::Lost => None,
    }
}

pub(super) fn status_of(end: Option<JobEnd>) -> &'static str {
    if end.is_some() { "exited" } else { "running" }
}

/// The start of a command, for a listing or an event.
pub(super) fn short_command(command: &str) -> String {
    command.chars().take(SHORT_COMMAND_CHARS).collect()
}

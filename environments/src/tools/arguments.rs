//! The arguments of `terminal`, and their limits.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::Settings;
use crate::jobs::Wake;
use crate::shell::handle::check_for_nul;
use crate::shell::output::Form;

const MAX_COMMAND_BYTES: usize = 4 << 20;
const MAX_WATCH_PATTERNS: usize = 32;
const MAX_PATTERN_BYTES: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The bash source to run.
    pub(super) command: String,
    /// Return at once with a session_id for the process tool, and let the command run with no timeout.
    #[serde(default)]
    pub(super) background: bool,
    /// Seconds before the command and everything it started are killed.
    #[schemars(range(min = 1))]
    pub(super) timeout: Option<u64>,
    /// If it still runs after this many seconds, return its output so far and a session_id, and let it run on.
    #[schemars(range(min = 0))]
    yield_after: Option<f64>,
    /// A directory for this command alone. The shell stays where it is.
    pub(super) workdir: Option<String>,
    /// Run on a terminal, for programs that need one.
    #[serde(default)]
    pub(super) pty: bool,
    /// Keep escape codes, overwritten text and trailing newlines in the output.
    #[serde(default)]
    raw_output: bool,
    /// With background: be told when it ends, so that there is no need to poll.
    #[serde(default)]
    notify_on_complete: bool,
    /// With background: be told when a line holds one of these texts, at most once in 15 s. For rare signals such as a
    /// server being ready.
    #[serde(default)]
    watch_patterns: Vec<String>,
    /// The same in one argument: true for notify_on_complete, or a list for watch_patterns.
    notify: Option<Notify>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Notify {
    OnCompletion(bool),
    OnPatterns(Vec<String>),
}

impl Args {
    /// Refuses arguments that pass a limit, or that bash could not be given.
    pub(super) fn check_limits(&self, settings: &Settings) -> Result<(), ToolError> {
        let refusal = |message: String| Err(tool_error(message).with_kind(ErrorKind::LimitReached));
        check_for_nul(&self.command, self.workdir.as_deref().unwrap_or_default())
            .map_err(|refusal| tool_error(refusal).with_kind(ErrorKind::InvalidArguments))?;
        let max_timeout = settings.max_foreground_timeout;
        if !self.background && self.timeout.is_some_and(|seconds| seconds > max_timeout) {
            return refusal(format!(
                "timeout can be at most {max_timeout} s. For a longer command use background=true with \
                 notify_on_complete=true."
            ));
        }
        if self.command.len() > MAX_COMMAND_BYTES {
            return refusal("The command is over 4 MiB. Put its data in a file with write_file.".into());
        }
        let is_unusable = |pattern: &String| pattern.len() > MAX_PATTERN_BYTES || pattern.trim_end().contains('\n');
        if self.patterns().len() > MAX_WATCH_PATTERNS || self.patterns().iter().any(is_unusable) {
            return refusal(format!(
                "watch_patterns takes up to {MAX_WATCH_PATTERNS} texts, each one line of up to {MAX_PATTERN_BYTES} bytes."
            ));
        }
        Ok(())
    }

    pub(super) fn form(&self) -> Form {
        if self.raw_output { Form::Raw } else { Form::Seen }
    }

    /// How long the call waits before a foreground command becomes a job.
    pub(super) fn yield_after(&self, settings: &Settings) -> Option<Duration> {
        Duration::try_from_secs_f64(self.yield_after.or(settings.yield_after)?).ok()
    }

    /// When a job is to wake the agent. `notify` wins over the two older arguments, and an end over patterns.
    pub(super) fn wake(&self) -> Wake {
        let on_completion = match self.notify {
            Some(Notify::OnCompletion(wanted)) => wanted,
            Some(Notify::OnPatterns(_)) => false,
            None => self.notify_on_complete,
        };
        if on_completion {
            return Wake::OnCompletion;
        }
        let patterns: Vec<String> = self.patterns().iter().filter(|pattern| !pattern.is_empty()).cloned().collect();
        if patterns.is_empty() { Wake::Never } else { Wake::OnPatterns(patterns) }
    }

    /// Whether the call names patterns that will not be watched.
    pub(super) fn has_ignored_patterns(&self) -> bool {
        self.wake() == Wake::OnCompletion && self.watch_patterns.iter().any(|pattern| !pattern.is_empty())
    }

    fn patterns(&self) -> &[String] {
        match &self.notify {
            Some(Notify::OnPatterns(patterns)) => patterns,
            Some(Notify::OnCompletion(_)) => &[],
            None => &self.watch_patterns,
        }
    }
}

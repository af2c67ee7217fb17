//! The result of a script.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use toolyard_environments::Ending;
use toolyard_protocol::{ErrorKind, Secrets, TextResult, ToolError};

use crate::capture::Capture;

const MAX_STDOUT_BYTES: usize = 50_000;
const MAX_STDERR_BYTES: usize = 10_000;
/// How much of the end of stderr becomes the `error`. Dispatch keeps only the first 2,000 characters of an error, and
/// it is the end of a traceback that matters.
const MAX_ERROR_BYTES: usize = 1_900;

/// What a script has written so far.
pub(crate) struct Streams {
    pub(crate) stdout: Capture,
    pub(crate) stderr: Capture,
}

impl Streams {
    pub(crate) fn new(secrets: Arc<Secrets>) -> Self {
        Self {
            stdout: Capture::new(MAX_STDOUT_BYTES, Arc::clone(&secrets)),
            stderr: Capture::new(MAX_STDERR_BYTES, secrets),
        }
    }
}

/// Everything that is known about a script once it is over.
pub(crate) struct Run {
    pub(crate) streams: Streams,
    /// The error is a fault of the environment, not of the script.
    pub(crate) ending: Result<Ending, ToolError>,
    pub(crate) calls: usize,
    /// The script's private folder, if it got as far as having one.
    pub(crate) folder: Option<String>,
    /// Why the script was killed, if its sandbox ran out of memory.
    pub(crate) memory_shortage: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    status: &'static str,
    output: String,
    exit_code: i32,
    tool_calls_made: usize,
    duration_seconds: f64,
    stdout_truncated: bool,
    stdout_bytes_captured: u64,
    stdout_bytes_total: u64,
    stdout_bytes_omitted: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Run {
    /// A script that never started.
    pub(crate) fn unstarted(ending: Result<Ending, ToolError>) -> Self {
        Self { streams: Streams::new(Arc::default()), ending, calls: 0, folder: None, memory_shortage: None }
    }

    /// The kind of the result's `error`, should it have one.
    pub(crate) fn failure_kind(&self) -> ErrorKind {
        match &self.ending {
            Ok(Ending::TimedOut) => ErrorKind::TimedOut,
            Ok(Ending::Cancelled) => ErrorKind::Cancelled,
            Ok(_) => ErrorKind::Failed,
            Err(fault) => fault.kind(),
        }
    }

    pub(crate) fn report(self, duration: Duration, time_limit: Duration) -> Report {
        let stdout = self.streams.stdout.finish();
        let mut stderr = self.streams.stderr.finish().text;
        if let Some(folder) = &self.folder {
            // The folder is gone by now, and its name only lengthens a traceback.
            stderr = stderr.replace(&format!("{folder}/"), "");
        }
        let stderr = stderr.trim_end();
        let (status, error) = match &self.ending {
            Ok(Ending::Exited(0)) => ("success", None),
            Ok(Ending::TimedOut) => {
                let seconds = time_limit.as_secs();
                let error = format!("The script was ended after {seconds} s. Split the work into smaller scripts.");
                ("timeout", Some(error))
            }
            Ok(Ending::Cancelled) => ("interrupted", Some("The script was cancelled.".to_owned())),
            Ok(ending) => ("error", self.memory_shortage.or_else(|| Some(describe_exit(ending.code(), stderr)))),
            Err(fault) => ("error", Some(fault.to_string())),
        };
        let mut output = stdout.text;
        if error.is_some() && !stderr.is_empty() {
            if !output.is_empty() && !output.ends_with('\n') {
                output.push('\n');
            }
            output.push_str("--- stderr ---\n");
            output.push_str(stderr);
        }
        Report {
            status,
            output,
            exit_code: self.ending.map_or(-1, Ending::code),
            tool_calls_made: self.calls,
            duration_seconds: duration.as_millis() as f64 / 1_000.0,
            stdout_truncated: stdout.omitted_bytes > 0,
            stdout_bytes_captured: stdout.total_bytes - stdout.omitted_bytes,
            stdout_bytes_total: stdout.total_bytes,
            stdout_bytes_omitted: stdout.omitted_bytes,
            error,
        }
    }
}

/// Explains a failing exit by the end of stderr, or by the code if the script wrote nothing there.
fn describe_exit(code: i32, stderr: &str) -> String {
    if !stderr.is_empty() {
        let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_ERROR_BYTES));
        return stderr[start..].to_owned();
    }
    match code {
        137 => "The script was killed (exit code 137), perhaps for using too much memory.".to_owned(),
        129..=159 => format!("The script exited with code {code}, as it does on signal {}.", code - 128),
        _ => format!("The script exited with code {code}."),
    }
}

/// Shows a [`Report`] as what the script printed. A cut is marked inside that text, so the counts are left out.
pub(crate) fn render(text: &mut TextResult) {
    let output = text.take_str("output");
    let exit_code = text.take("exit_code");
    // An error that is the end of stderr is in the output already.
    let error = text.get("error").as_str().unwrap_or_default();
    if !error.is_empty() && output.ends_with(error) {
        text.omit(&["error"]);
        text.note(format!("exit code {exit_code}"));
    }
    text.block(&output);
    text.omit(&["status", "tool_calls_made", "duration_seconds", "stdout_truncated"]);
    text.omit(&["stdout_bytes_captured", "stdout_bytes_total", "stdout_bytes_omitted"]);
}

//! The result of a script.

use std::time::Duration;

use serde::Serialize;
use toolyard_environments::Ending;
use toolyard_protocol::ToolError;

use crate::capture::Capture;

const MAX_STDOUT_BYTES: usize = 50_000;
const MAX_STDERR_BYTES: usize = 10_000;
/// An `error` is cut at 2,000 characters, and it is the end of a traceback that matters.
const MAX_ERROR_BYTES: usize = 1_900;

/// What a script has written so far.
pub(crate) struct Streams {
    pub(crate) stdout: Capture,
    pub(crate) stderr: Capture,
}

impl Default for Streams {
    fn default() -> Self {
        Self { stdout: Capture::new(MAX_STDOUT_BYTES), stderr: Capture::new(MAX_STDERR_BYTES) }
    }
}

/// Everything that is known about a script once it is over.
pub(crate) struct Run {
    pub(crate) streams: Streams,
    /// The error is a fault of the environment, not of the script.
    pub(crate) ending: Result<Ending, ToolError>,
    pub(crate) calls: usize,
    pub(crate) folder: String,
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
        Self { streams: Streams::default(), ending, calls: 0, folder: String::new() }
    }

    pub(crate) fn report(self, duration: Duration, time_limit: Duration) -> Report {
        let stdout = self.streams.stdout.finish();
        // The folder is gone by now, and its name only lengthens a traceback.
        let stderr = self.streams.stderr.finish().text.replace(&format!("{}/", self.folder), "");
        let stderr = stderr.trim_end();
        let (status, error) = match &self.ending {
            Ok(Ending::Exited(0)) => ("success", None),
            Ok(Ending::TimedOut) => {
                let seconds = time_limit.as_secs();
                (
                    "timeout",
                    Some(format!("The script was ended after {seconds} s. Split the work into smaller scripts.")),
                )
            }
            Ok(Ending::Cancelled) => ("interrupted", Some("The script was cancelled.".to_owned())),
            Ok(ending) => ("error", Some(describe_exit(ending.code(), stderr))),
            Err(fault) => ("error", Some(fault.to_string())),
        };
        let mut output = stdout.text;
        if error.is_some() && !stderr.is_empty() {
            let break_line = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output += &format!("{break_line}--- stderr ---\n{stderr}");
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

fn describe_exit(code: i32, stderr: &str) -> String {
    match (code, &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_ERROR_BYTES))..]) {
        (137, "") => "The script was killed (exit code 137), perhaps for using too much memory.".to_owned(),
        (129..=159, "") => format!("The script exited with code {code}, as it does on signal {}.", code - 128),
        (_, "") => format!("The script exited with code {code}."),
        (_, end) => end.to_owned(),
    }
}

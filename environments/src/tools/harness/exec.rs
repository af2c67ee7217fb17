//! The tool `workspace_exec`.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, ToolResult, tool_result};
use toolyard_registry::{CallContext, CommandCheck, RunsCommand, Tool};

use super::wire::{TOOLSET, decode, failure, inline_cap, invalid, put_bytes};
use crate::exec::{Command, Finished, Outcome};
use crate::tools::approval::check_of;
use crate::{Pool, Shell, quote};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Args {
    /// A program and its arguments, which no shell reads. Give this or `script`.
    argv: Option<Vec<String>>,
    /// Bash source.
    script: Option<String>,
    /// The directory. A relative one starts at the workspace's, which is also the default.
    cwd: Option<String>,
    /// Variables to add to the workspace's.
    env: Option<BTreeMap<String, String>>,
    /// The name or number of the account to run as.
    user: Option<String>,
    /// The input, as text.
    stdin: Option<String>,
    /// The input, as base64.
    stdin_base64: Option<String>,
    /// A file in the sandbox that is the input.
    stdin_file: Option<String>,
    /// Whether `stdin_file` is removed as the command starts.
    remove_stdin_file: Option<bool>,
    /// Seconds after which the command is ended. There is no limit without it.
    timeout: Option<f64>,
    /// How much of each output is kept; 16 MiB by default.
    max_output_bytes: Option<u64>,
}

impl Args {
    fn into_command(self) -> Result<Command, ToolError> {
        let mut command = match (self.argv, self.script) {
            (Some(argv), None) => Command::argv(argv),
            (None, Some(script)) => Command::script(script),
            _ => return Err(invalid("Give either `argv` or `script`.")),
        };
        command = match (self.stdin, self.stdin_base64, self.stdin_file) {
            (None, None, None) => command,
            (Some(text), None, None) => command.stdin(text),
            (None, Some(base64), None) => command.stdin(decode("stdin_base64", &base64)?),
            (None, None, Some(file)) if self.remove_stdin_file == Some(true) => command.stdin_temporary_file(file),
            (None, None, Some(file)) => command.stdin_file(file),
            _ => return Err(invalid("Give at most one of `stdin`, `stdin_base64` and `stdin_file`.")),
        };
        for (name, value) in self.env.unwrap_or_default() {
            command = command.env(name, value);
        }
        if let Some(user) = self.user {
            command = command.user(user);
        }
        match self.timeout {
            Some(seconds) if seconds > 0.0 => {
                command = command.timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
            }
            Some(_) => return Err(invalid("`timeout` must be more than 0. Leave it out for no limit.")),
            None => {}
        }
        let max_output_bytes = inline_cap("max_output_bytes", self.max_output_bytes)?;
        Ok(command.cwd(self.cwd.unwrap_or_default()).max_output_bytes(max_output_bytes))
    }
}

#[derive(Clone)]
pub(super) struct Exec {
    pub(super) pool: Pool,
}

#[async_trait]
impl Tool for Exec {
    type Args = Args;
    const NAME: &str = "workspace_exec";
    const TOOLSET: &str = TOOLSET;

    fn description(&self) -> String {
        "Runs one command with no shell state, and returns its stdout and stderr apart and unaltered. `outcome` is \
         exited, signaled, not_found, not_executable, timed_out, cancelled or lost."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let listener = context.clone();
        let report = move |time: Duration| listener.report_progress(&format!("Running for {} s", time.as_secs()));
        let command = args.into_command()?.cancellation(context.cancellation()).on_activity(report);
        let shell = self.pool.shell_for(context).await.map_err(with_outcome)?;
        let finished = shell.exec(command).await.map_err(failure).map_err(with_outcome)?;
        Ok(result_of(finished))
    }
}

/// What the guard needs of a call's arguments. The input is left out, since it may be large.
#[derive(Deserialize)]
struct Judged {
    argv: Option<Vec<String>>,
    script: Option<String>,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
}

#[async_trait]
impl RunsCommand for Exec {
    async fn command(&self, arguments: &Value, context: &CallContext) -> Result<Option<CommandCheck>, ToolError> {
        let Judged { argv, script, cwd, env } = Judged::deserialize(arguments).map_err(invalid)?;
        let source = match (argv, script) {
            (Some(argv), None) => argv.iter().map(|word| readable_word(word)).collect::<Vec<_>>().join(" "),
            (None, Some(script)) => script,
            // The handler refuses such a call.
            _ => return Ok(None),
        };
        let shell = Shell::for_upkeep(self.pool.shell_for(context).await?.lease);
        let mut check = check_of(source, cwd.as_deref().unwrap_or_default(), shell, &self.pool, context);
        check.variables.extend(env.unwrap_or_default());
        Ok(Some(check))
    }

    fn refusal(&self, error: ToolError) -> ToolError {
        with_outcome(error)
    }
}

/// Quotes a word only if it has to be, since rules match the text and a person may be asked about it.
fn readable_word(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,+@%".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) { word.to_owned() } else { quote(word) }
}

/// Gives a loss that came to light before the command the same `outcome` as one that came during it.
fn with_outcome(error: ToolError) -> ToolError {
    if error.kind() == ErrorKind::Lost { error.with("outcome", "lost") } else { error }
}

fn result_of(finished: Finished) -> ToolOutput {
    let mut result = match &finished.outcome {
        Outcome::Exited(_) => json!({"outcome": "exited"}),
        Outcome::Signaled(signal) => json!({"outcome": "signaled", "signal": signal}),
        Outcome::NotFound => json!({"outcome": "not_found"}),
        Outcome::NotExecutable => json!({"outcome": "not_executable"}),
        Outcome::TimedOut => json!({"outcome": "timed_out"}),
        Outcome::Cancelled => json!({"outcome": "cancelled"}),
        Outcome::Lost(cause) => json!({"outcome": "lost", "error": cause.to_string()}),
    };
    if let Some(code) = finished.outcome.exit_code() {
        result["exit_code"] = code.into();
    }
    for (name, captured) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
        put_bytes(&mut result, name, &captured.bytes);
        if captured.is_truncated() {
            result[format!("{name}_truncated")] = true.into();
            result[format!("{name}_bytes")] = captured.total_bytes.into();
        }
    }
    result["duration_ms"] = json!(finished.duration.as_millis());
    if let Some(cause) = finished.kill_failure {
        result["kill_failure"] = cause.to_string().into();
    }
    // The kind counts only for a result that has an error, and a loss is the only such outcome.
    tool_result(result).with_error_kind(ErrorKind::Lost)
}

//! The `terminal` tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, CommandCheck, CommandGuard, Tool};

use super::meaning::exit_code_meaning;
use crate::{Ending, Pool, Script, Shell};

const MAX_COMMAND_BYTES: usize = 4 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The bash source to run.
    command: String,
    /// Seconds before the command and everything it started are killed.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
    /// A directory for this command alone. The shell stays where it is.
    workdir: Option<String>,
    /// Run on a terminal, for programs that need one.
    #[serde(default)]
    pty: bool,
}

#[derive(Serialize)]
struct Ran {
    output: String,
    exit_code: i32,
    error: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code_meaning: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    full_output_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<String>,
}

pub(super) struct Terminal {
    pub(super) pool: Pool,
}

#[async_trait]
impl Tool for Terminal {
    type Args = Args;
    const NAME: &str = "terminal";
    const TOOLSET: &str = "terminal";

    fn description(&self) -> String {
        let setup = self.pool.setup();
        format!(
            "Runs a bash command and returns its output (stdout and stderr together) and exit code. The directory, \
             exported variables, functions and aliases carry over to later calls. Nothing can be typed into it. \
             The timeout is {} s unless you ask for more, up to {} s. Output over {} characters keeps its start and \
             end, and full_output_path names a file with the rest. For a server or a long job use background=true, \
             and follow it with the process tool.",
            setup.settings.timeout, setup.settings.max_foreground_timeout, setup.max_output_chars
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let settings = &self.pool.setup().settings;
        if args.timeout.is_some_and(|seconds| seconds > settings.max_foreground_timeout) {
            return Err(tool_error(format!(
                "timeout can be at most {} s. For a longer command use background=true with notify_on_complete=true.",
                settings.max_foreground_timeout
            )));
        }
        if args.command.len() > MAX_COMMAND_BYTES {
            return Err(not_run(tool_error("The command is over 4 MiB. Put its data in a file with write_file.")));
        }
        let shell = self.pool.shell_for(context).await.map_err(not_run)?;
        let approval = approve(&args, &shell, context).await.map_err(not_run)?;
        let seconds = args.timeout.unwrap_or(settings.timeout);
        let script = Script { workdir: args.workdir, pty: args.pty, ..Script::new(&args.command) };
        let script = script.timeout(Duration::from_secs(seconds)).for_call(context);
        let outcome = shell.execute(script).await.map_err(|cause| not_run(cause.into()))?;
        let (notice, exit_code_meaning) = match outcome.ending {
            Ending::Exited(code) => (String::new(), exit_code_meaning(&args.command, code)),
            Ending::TimedOut => {
                (format!("[Timed out after {seconds} s. Raise timeout, or use background=true.]"), None)
            }
            Ending::Cancelled => ("[The command was cancelled.]".to_owned(), None),
        };
        let separator = if notice.is_empty() || outcome.output.is_empty() { "" } else { "\n" };
        Ok(tool_result(Ran {
            output: outcome.output + separator + &notice,
            exit_code: outcome.ending.code(),
            error: (),
            exit_code_meaning,
            full_output_path: outcome.saved_to,
            approval,
        }))
    }
}

async fn approve(args: &Args, shell: &Shell, context: &CallContext) -> Result<Option<String>, ToolError> {
    let Some(guard) = context.host().service::<Arc<dyn CommandGuard>>() else { return Ok(None) };
    let mut check = CommandCheck::default();
    check.command = args.command.clone();
    check.directory = shell.resolve(args.workdir.as_deref().unwrap_or_default());
    check.home = shell.home().to_owned();
    check.temp_dir = shell.temp_dir().to_owned();
    check.isolated = shell.capabilities().isolated;
    guard.check(&check, context).await
}

fn not_run(error: ToolError) -> ToolError {
    error.with("output", "").with("exit_code", -1).with("status", "error")
}

//! `bash`, the shell that Anthropic's models are trained on.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ErrorKind, ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, CommandCheck, ProviderTool, RunsCommand, Tool};

use super::approval::TerminalCommand;
use super::terminal::{Terminal, TimeoutAdvice};

pub(super) const TIMEOUT_ADVICE: TimeoutAdvice = TimeoutAdvice {
    at_prompt: "Nothing can be typed here: pipe the answer in, or use an option that does not ask.",
    otherwise: "Start a long command with `&` and its output in a file, and read that file later.",
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The bash command.
    command: Option<String>,
    /// Go back to the directory, variables and functions of a new shell. Give no command with it.
    restart: Option<bool>,
}

/// The foreground of `terminal`, with no argument but the command.
pub(super) struct Bash(pub(super) Terminal);

#[async_trait]
impl Tool for Bash {
    type Args = Args;
    const NAME: &str = ProviderTool::AnthropicBash.name();
    const TOOLSET: &str = ProviderTool::AnthropicBash.toolset();

    fn description(&self) -> String {
        format!(
            "Runs a bash command and returns its output (stdout and stderr together) and exit code. The directory, \
             exported variables, functions and aliases carry over to later calls. Nothing can be typed into a command, \
             and it is killed after {} s.",
            self.0.pool.setup().settings.timeout
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let Some(command) = args.into_command()? else {
            self.0.pool.shell_for(context).await?.reset();
            return Ok(tool_result(json!({"output": "The shell was restarted.", "exit_code": 0})));
        };
        let terminal_args = serde_json::from_value(json!({"command": command}))?;
        // This toolset has no tool that could follow a job, so a slow command must not become one.
        self.0.call(terminal_args, &context.clone().foreground_only()).await
    }
}

impl Args {
    /// Returns the command to run, or none for a restart.
    fn into_command(self) -> Result<Option<String>, ToolError> {
        let invalid = |message| tool_error(message).with_kind(ErrorKind::InvalidArguments);
        let restarts = self.restart == Some(true);
        match self.command {
            Some(command) if !restarts => Ok(Some(command)),
            Some(command) if !command.trim().is_empty() => {
                Err(invalid("Nothing was done. Restart in one call, and send the command in the next."))
            }
            _ if restarts => Ok(None),
            _ => Err(invalid("Give a command, or restart=true.")),
        }
    }
}

/// Has the command of a call of `bash` approved as that of `terminal` would be.
pub(super) struct BashCommand(pub(super) TerminalCommand);

#[async_trait]
impl RunsCommand for BashCommand {
    async fn command(&self, arguments: &Value, context: &CallContext) -> Result<Option<CommandCheck>, ToolError> {
        let Some(command) = Args::deserialize(arguments)?.into_command()? else { return Ok(None) };
        self.0.command(&json!({"command": command}), context).await
    }
}

//! `shell`, the shell that OpenAI's models are trained on.
//!
//! A call with several commands makes one nested call for each. So each command is judged by the guard alone and just
//! before it runs, and has its own line in the record.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolyard_protocol::{Cut, TextResult, ToolError, ToolOutput, ToolResult, tool_result};
use toolyard_registry::{CallContext, CommandCheck, ProviderTool, RunsCommand, Tool};

use super::approval::TerminalCommand;
use super::sudo;
use crate::pool::host::owner;
use crate::shell::apart::OutputApart;
use crate::{Ending, Error, Pool, Script};

/// The exit code of a command that was never started, as in a shell.
const NOT_STARTED: i32 = 126;
/// The most JSON that the outputs of several commands may take. It leaves room for remarks in a result's budget.
const MAX_JSON_CHARS: usize = 90_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// Bash commands, which run one after another.
    #[schemars(length(min = 1, max = 100))]
    commands: Vec<String>,
    /// Milliseconds before a command and everything it started are killed.
    timeout_ms: Option<u64>,
    /// The most characters of output to return, for all the commands together.
    max_output_length: Option<usize>,
}

/// What one command printed, and how it ended.
#[derive(Clone, Deserialize, Serialize)]
struct CommandOutput {
    stdout: String,
    stderr: String,
    outcome: Outcome,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Outcome {
    Exit { exit_code: i32 },
    Timeout,
}

#[derive(Deserialize, Serialize)]
struct Reply {
    output: Vec<CommandOutput>,
    /// What dispatch added to the results of nested calls, such as a note of an approval.
    #[serde(flatten)]
    remarks: Map<String, Value>,
}

pub(super) struct ShellTool {
    pub(super) pool: Pool,
}

#[async_trait]
impl Tool for ShellTool {
    type Args = Args;
    const NAME: &str = ProviderTool::OpenAiShell.name();
    const TOOLSET: &str = ProviderTool::OpenAiShell.toolset();

    fn description(&self) -> String {
        let settings = &self.pool.setup().settings;
        format!(
            "Runs bash commands in order, and returns the stdout, stderr and outcome of each. Every command starts \
             afresh: a `cd` or an `export` does not reach the next. Nothing can be typed into a command. Each is killed \
             after {} s unless you ask for more, up to {} s.",
            settings.timeout, settings.max_foreground_timeout
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let mut reply = match args.commands.as_slice() {
            [command] => Reply { output: vec![self.run(command, &args, context).await?], remarks: Map::new() },
            _ => run_each(&args, context).await,
        };
        if let Some(room) = args.max_output_length.filter(|length| *length > 0) {
            fit(&mut reply.output, room);
        }
        if reply.output.len() > 1 {
            reply.output = within_budget(&reply.output);
        }
        Ok(tool_result(reply))
    }
}

impl ShellTool {
    async fn run(&self, command: &str, args: &Args, context: &CallContext) -> Result<CommandOutput, ToolError> {
        let settings = &self.pool.setup().settings;
        let wanted = args.timeout_ms.filter(|milliseconds| *milliseconds > 0).map(Duration::from_millis);
        let timeout = match wanted {
            Some(wanted) => wanted.min(Duration::from_secs(settings.max_foreground_timeout)),
            None => Duration::from_secs(settings.timeout),
        };
        let shell = self.pool.shell_for_command(context, Some(timeout.as_secs())).await?;
        let mut script = Script::new(command).for_call(context).timeout(timeout);
        script.owner = owner(context.agent());
        let _askpass = sudo::prepare(&shell, &mut script, timeout).await.map_err(Error::into_tool_error)?;
        let printed = shell.execute_apart(script, context.host().secrets()).await.map_err(Error::into_tool_error)?;
        Ok(CommandOutput::of(printed))
    }
}

impl CommandOutput {
    fn of(printed: OutputApart) -> Self {
        let OutputApart { stdout, mut stderr, ending, kill_failure } = printed;
        if ending == Ending::Cancelled {
            stderr.push_str("\n[The command was cancelled.]");
        }
        if let Some(failure) = kill_failure {
            stderr.push_str(&format!("\n[The kill failed: {failure}]"));
        }
        let outcome = match ending {
            Ending::TimedOut => Outcome::Timeout,
            Ending::Exited(_) | Ending::Cancelled => Outcome::Exit { exit_code: ending.code() },
        };
        Self { stdout, stderr, outcome }
    }

    fn not_started(reason: String) -> Self {
        Self { stdout: String::new(), stderr: reason, outcome: Outcome::Exit { exit_code: NOT_STARTED } }
    }
}

/// Runs the commands in order. Those after one that was refused or ran out of time may depend on it, and are left out.
async fn run_each(args: &Args, context: &CallContext) -> Reply {
    let mut all = Reply { output: Vec::new(), remarks: Map::new() };
    for command in &args.commands {
        let alone = json!({"commands": [command], "timeout_ms": args.timeout_ms});
        let result = context.invoke(ShellTool::NAME, alone).await;
        let Some(one) = reply_in(&result) else {
            all.output.push(CommandOutput::not_started(result.to_text()));
            break;
        };
        let timed_out = one.output.iter().any(|command| matches!(command.outcome, Outcome::Timeout));
        all.output.extend(one.output);
        all.remarks.extend(one.remarks);
        if timed_out {
            break;
        }
    }
    let left_out =
        || CommandOutput::not_started("[This command was not run, since an earlier one did not finish.]".into());
    all.output.resize_with(args.commands.len(), left_out);
    all
}

fn reply_in(result: &ToolOutput) -> Option<Reply> {
    if result.is_error() {
        return None;
    }
    Reply::deserialize(&result.value).ok()
}

/// Shortens texts until the list fits a result. The budget would cut it by dropping the last commands, with their exit
/// codes. How much JSON a text takes depends on its escapes, so the room is found by trying.
fn within_budget(commands: &[CommandOutput]) -> Vec<CommandOutput> {
    let mut fitted = commands.to_vec();
    let mut room = MAX_JSON_CHARS;
    while room > 0 && json!(fitted).to_string().chars().count() > MAX_JSON_CHARS {
        room = room * 3 / 4;
        fitted = commands.to_vec();
        fit(&mut fitted, room);
    }
    fitted
}

/// Cuts the middle out of the longest texts, until all of them together have about `room` characters.
fn fit(commands: &mut [CommandOutput], mut room: usize) {
    let mut texts: Vec<&mut String> = Vec::new();
    for command in commands {
        texts.extend([&mut command.stdout, &mut command.stderr]);
    }
    // The shortest go first, so that the longer ones can share the room that they leave.
    texts.sort_by_key(|text| text.len());
    let count = texts.len();
    for (index, text) in texts.into_iter().enumerate() {
        let share = room / (count - index);
        let length = text.chars().count();
        if length > share {
            *text = Cut::of(text, share).to_string();
        }
        room -= length.min(share);
    }
}

/// Has the command of a call of `shell` approved as that of `terminal` would be.
pub(super) struct ShellCommand(pub(super) TerminalCommand);

#[async_trait]
impl RunsCommand for ShellCommand {
    async fn command(&self, arguments: &Value, context: &CallContext) -> Result<Option<CommandCheck>, ToolError> {
        match Args::deserialize(arguments)?.commands.as_slice() {
            [command] => self.0.command(&json!({"command": command}), context).await,
            // Each of several commands comes back here in a nested call.
            _ => Ok(None),
        }
    }
}

/// Shows what each command printed, followed by its outcome unless it is the only one and succeeded.
pub(super) fn as_text(text: &mut TextResult) {
    let Ok(commands) = Vec::<CommandOutput>::deserialize(text.get("output")) else { return };
    text.omit(&["output"]);
    for command in &commands {
        text.block(&command.stdout);
        text.block(&command.stderr);
        match command.outcome {
            Outcome::Exit { exit_code: 0 } if commands.len() == 1 => {}
            Outcome::Exit { exit_code } => text.block(&format!("[exit code {exit_code}]")),
            Outcome::Timeout => text.block("[timed out]"),
        }
    }
}

//! The `terminal` tool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolyard_protocol::{ToolError, ToolOutput, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, CommandCheck, CommandGuard, Tool};

use super::meaning::exit_code_meaning;
use super::sudo;
use crate::jobs::{Jobs, Wake};
use crate::{Ending, Error, Pool, Script, Shell};

const MAX_COMMAND_BYTES: usize = 4 << 20;
const MAX_WATCH_PATTERNS: usize = 32;
const MAX_PATTERN_BYTES: usize = 1_000;
const MAX_EXPANSIONS_LOOKED_UP: usize = 1_000;
/// How long after its start a background job can still use `SUDO_PASSWORD`.
const BACKGROUND_SUDO: Duration = Duration::from_secs(3_600);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The bash source to run.
    command: String,
    /// Return at once with a session_id for the process tool, and let the command run with no timeout.
    #[serde(default)]
    background: bool,
    /// Seconds before the command and everything it started are killed.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
    /// A directory for this command alone. The shell stays where it is.
    workdir: Option<String>,
    /// Run on a terminal, for programs that need one.
    #[serde(default)]
    pty: bool,
    /// With background: be told when it ends, so that there is no need to poll.
    #[serde(default)]
    notify_on_complete: bool,
    /// With background: be told when a line holds one of these texts, at most once in 15 s. For rare signals such as a
    /// server being ready.
    #[serde(default)]
    watch_patterns: Vec<String>,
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sudo_auth_failed: bool,
}

#[derive(Serialize)]
struct Backgrounded {
    output: &'static str,
    session_id: String,
    pid: u32,
    exit_code: i32,
    error: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    notify_on_complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    watch_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch_patterns_ignored: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<String>,
}

pub(super) struct Terminal {
    pub(super) pool: Pool,
    pub(super) jobs: Arc<Jobs>,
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
        self.check_limits(&args)?;
        let shell = self.pool.shell_for(context).await.map_err(not_run)?;
        let approval = approve(&args, &shell, context).await.map_err(not_run)?;
        let (workdir, owner) = (args.workdir.clone(), super::owner(context.agent()));
        let script = Script { workdir, pty: args.pty, owner, ..Script::new(&args.command) }.for_call(context);
        let result = if args.background {
            self.background(args, shell, script, approval, context).await
        } else {
            self.foreground(&args, &shell, script, approval).await
        };
        result.map_err(|cause| not_run(cause.into()))
    }
}

impl Terminal {
    fn check_limits(&self, args: &Args) -> Result<(), ToolError> {
        let most = self.pool.setup().settings.max_foreground_timeout;
        let unusable = |pattern: &String| pattern.len() > MAX_PATTERN_BYTES || pattern.trim_end().contains('\n');
        let refusal = if !args.background && args.timeout.is_some_and(|seconds| seconds > most) {
            format!(
                "timeout can be at most {most} s. For a longer command use background=true with notify_on_complete=true."
            )
        } else if args.command.len() > MAX_COMMAND_BYTES {
            "The command is over 4 MiB. Put its data in a file with write_file.".into()
        } else if args.watch_patterns.len() > MAX_WATCH_PATTERNS || args.watch_patterns.iter().any(unusable) {
            format!(
                "watch_patterns takes up to {MAX_WATCH_PATTERNS} texts, each one line of up to {MAX_PATTERN_BYTES} bytes."
            )
        } else {
            return Ok(());
        };
        Err(not_run(tool_error(refusal)))
    }

    async fn foreground(
        &self,
        args: &Args,
        shell: &Shell,
        mut script: Script,
        approval: Option<String>,
    ) -> Result<ToolOutput, Error> {
        let seconds = args.timeout.unwrap_or(self.pool.setup().settings.timeout);
        let timeout = Duration::from_secs(seconds);
        let _askpass = sudo::prepare(shell, &mut script, timeout).await?;
        let outcome = shell.execute(script.timeout(timeout)).await?;
        let (notice, exit_code_meaning) = match outcome.ending {
            Ending::Exited(code) => (String::new(), exit_code_meaning(&args.command, code)),
            Ending::TimedOut => {
                (format!("[Timed out after {seconds} s. Raise timeout, or use background=true.]"), None)
            }
            Ending::Cancelled => ("[The command was cancelled.]".to_owned(), None),
        };
        let separator = if notice.is_empty() || outcome.output.is_empty() { "" } else { "\n" };
        Ok(tool_result(Ran {
            sudo_auth_failed: sudo::was_refused(&args.command, &outcome.output),
            output: outcome.output + separator + &notice,
            exit_code: outcome.ending.code(),
            error: (),
            exit_code_meaning,
            full_output_path: outcome.saved_to,
            approval,
        }))
    }

    async fn background(
        &self,
        Args { notify_on_complete, mut watch_patterns, .. }: Args,
        shell: Shell,
        mut script: Script,
        approval: Option<String>,
        context: &CallContext,
    ) -> Result<ToolOutput, Error> {
        watch_patterns.retain(|pattern| !pattern.is_empty());
        let ignored = notify_on_complete && !watch_patterns.is_empty();
        let wake = if notify_on_complete { Wake::OnCompletion } else { Wake::OnPatterns(watch_patterns) };
        let askpass = sudo::prepare(&shell, &mut script, BACKGROUND_SUDO).await?;
        let job = self.jobs.start(shell, script, context, wake, askpass).await?;
        let silent = !notify_on_complete && job.record.watch_patterns.is_empty();
        Ok(tool_result(Backgrounded {
            output: "The process was started in the background.",
            session_id: job.record.id.clone(),
            pid: job.record.pid,
            exit_code: 0,
            error: (),
            hint: silent
                .then_some("You will not be told when it ends. Use process wait, or notify_on_complete next time."),
            notify_on_complete,
            watch_patterns: job.record.watch_patterns.clone(),
            watch_patterns_ignored: ignored.then_some("notify_on_complete is set, so the patterns are not watched."),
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
    check.variables = variables_named(&args.command, shell);
    check.isolated = shell.capabilities().isolated;
    guard.check(&check, context).await
}

/// The exports that a command expands, and the two that `~` and `mktemp` read.
fn variables_named(command: &str, shell: &Shell) -> BTreeMap<String, String> {
    let expanded = command.split('$').skip(1).filter_map(|after| {
        after.trim_start_matches('{').split(|next: char| !next.is_ascii_alphanumeric() && next != '_').next()
    });
    let names: BTreeSet<&str> = expanded.take(MAX_EXPANSIONS_LOOKED_UP).chain(["HOME", "TMPDIR"]).collect();
    // Bash sets `IFS` and `OLDPWD` itself, and a name with a leading underscore may carry over without being exported.
    let exported = names.into_iter().filter(|name| !matches!(*name, "IFS" | "OLDPWD") && !name.starts_with('_'));
    exported.filter_map(|name| Some((name.to_owned(), shell.variable(name)?))).collect()
}

fn not_run(error: ToolError) -> ToolError {
    error.with("output", "").with("exit_code", -1).with("status", "error")
}

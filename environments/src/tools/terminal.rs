//! The `terminal` tool.

use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;
use toolyard_protocol::{ToolOutput, ToolResult, tool_result};
use toolyard_registry::{CallContext, Tool};

use super::arguments::Args;
use super::call::{as_terminal_failure, max_output_tokens};
use super::meaning::exit_code_meaning;
use super::prompt::ends_in_prompt;
use super::sudo;
use crate::jobs::{JobRequest, RollingLog};
use crate::pool::host::owner;
use crate::shell::foreground::{Foreground, Presentation};
use crate::{Ending, Error, Job, Jobs, Pool, Script, Shell};

/// How long after its start a job can still use `SUDO_PASSWORD`.
const JOB_SUDO_LIFETIME: Duration = Duration::from_secs(3_600);
/// Stands for the output in the result of a job that has only just started.
pub(super) const STARTED: &str = "The process was started in the background.";

/// The fields of a result. Those after `error` are left out unless they say something.
#[derive(Default, Serialize)]
struct Reply {
    output: String,
    #[serde(flatten)]
    job: Option<JobFields>,
    /// Null while a command that has yielded is running.
    exit_code: Option<i32>,
    /// Always null. Hermes's clients look for the field.
    error: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code_meaning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    full_output_path: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    frames_dropped: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sudo_auth_failed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    kill_failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'static str>,
}

#[derive(Serialize)]
struct JobFields {
    session_id: String,
    pid: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    notify_on_complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    watch_patterns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch_patterns_ignored: Option<&'static str>,
}

impl JobFields {
    fn new(job: &Job, args: &Args) -> Self {
        let ignored = "notify_on_complete is set, so the patterns are not watched.";
        Self {
            session_id: job.id().to_owned(),
            pid: job.pid(),
            notify_on_complete: job.record().notify_on_complete,
            watch_patterns: job.record().watch_patterns.clone(),
            watch_patterns_ignored: args.has_ignored_patterns().then_some(ignored),
        }
    }
}

pub(super) struct Terminal {
    pub(super) pool: Pool,
    pub(super) jobs: Jobs,
    pub(super) timeout_advice: TimeoutAdvice,
}

/// What a model is told to try after a timeout. It depends on the arguments and the tools that the model has.
#[derive(Clone, Copy)]
pub(super) struct TimeoutAdvice {
    /// For a command that was waiting for an answer.
    pub(super) at_prompt: &'static str,
    pub(super) otherwise: &'static str,
}

pub(super) const TIMEOUT_ADVICE: TimeoutAdvice = TimeoutAdvice {
    at_prompt: "Nothing can be typed here: run it with pty=true and background=true, and answer with process submit.",
    otherwise: "Raise timeout, or use background=true.",
};

#[async_trait]
impl Tool for Terminal {
    type Args = Args;
    const NAME: &str = "terminal";
    const TOOLSET: &str = "terminal";

    fn description(&self) -> String {
        let setup = self.pool.setup();
        let yielding = match setup.settings.yield_after {
            Some(seconds) => format!(" A command that still runs after {seconds} s goes on in the background."),
            None => String::new(),
        };
        format!(
            "Runs a bash command and returns its output (stdout and stderr together) and exit code. The directory, \
             exported variables, functions and aliases carry over to later calls. Nothing can be typed into it, and no \
             editor or pager opens. The timeout is {} s unless you ask for more, up to {} s.{yielding} Output over {} \
             characters keeps its start and end, and full_output_path names a file with the rest. For a server, a \
             long job or an interactive program (add pty=true) use background=true, and follow it with the process tool.",
            setup.settings.timeout, setup.settings.max_foreground_timeout, setup.max_output_chars
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        args.check_limits(&self.pool.setup().settings).map_err(as_terminal_failure)?;
        let shell = self.pool.shell_for_command(context, args.timeout).await.map_err(as_terminal_failure)?;
        let mut script = Script::new(&args.command).for_call(context);
        script.workdir.clone_from(&args.workdir);
        script.pty = args.pty;
        script.owner = owner(context.agent());
        let result = if args.background {
            self.run_in_background(&args, shell, script, context).await
        } else {
            self.run_in_foreground(&args, shell, script, context).await
        };
        result.map_err(|cause| as_terminal_failure(cause.into_tool_error()))
    }
}

impl Terminal {
    async fn run_in_background(
        &self,
        args: &Args,
        shell: Shell,
        mut script: Script,
        context: &CallContext,
    ) -> Result<ToolOutput, Error> {
        let askpass = sudo::prepare(&shell, &mut script, JOB_SUDO_LIFETIME).await?;
        let job = self.jobs.start_in(shell, script, job_request(args, context), askpass).await?;
        let is_silent = !job.record().notify_on_complete && job.record().watch_patterns.is_empty();
        let hint = "You will not be told when it ends. Use process wait, or notify_on_complete next time.";
        Ok(tool_result(Reply {
            output: STARTED.into(),
            job: Some(JobFields::new(&job, args)),
            exit_code: Some(0),
            hint: is_silent.then_some(hint),
            ..Reply::default()
        }))
    }

    async fn run_in_foreground(
        &self,
        args: &Args,
        shell: Shell,
        mut script: Script,
        context: &CallContext,
    ) -> Result<ToolOutput, Error> {
        let setup = self.pool.setup();
        let timeout = Duration::from_secs(args.timeout.unwrap_or(setup.settings.timeout));
        let yield_after = args.yield_after(&setup.settings).filter(|wait| context.may_start_jobs() && *wait < timeout);
        let sudo_lifetime = if yield_after.is_some() { timeout.max(JOB_SUDO_LIFETIME) } else { timeout };
        let askpass = sudo::prepare(&shell, &mut script, sudo_lifetime).await?;
        let yield_plan = yield_after
            .and_then(|wait| Instant::now().checked_add(wait))
            .map(|deadline| (deadline, self.jobs.new_record(&shell, &script, &job_request(args, context))));

        let presentation = Presentation {
            form: args.form(),
            secrets: context.host().secrets(),
            max_tokens: max_output_tokens(setup, context),
        };
        let mut command = Foreground::start(&shell, script.timeout(timeout), presentation).await?;
        if let Some((deadline, record)) = yield_plan {
            let mut log = RollingLog::default();
            if let Some(ending) = command.read_until(deadline, |text| log.push_and_roll(text)).await? {
                return Ok(ended(args, &shell, command, ending, timeout, self.timeout_advice).await);
            }
            // An agent that has no room for another job keeps the command in the foreground.
            if let Ok(slot) = self.jobs.take_slot(&record) {
                let frames_dropped = command.has_dropped_frames();
                let own_timeout = args.timeout.map(Duration::from_secs);
                let (job, shown) =
                    self.jobs.continue_as_job(shell, command, log, record, own_timeout, (slot, askpass)).await;
                return Ok(tool_result(Reply {
                    output: shown.text,
                    job: Some(JobFields::new(&job, args)),
                    status: Some("running"),
                    full_output_path: shown.saved_to,
                    frames_dropped,
                    hint: Some("It is still running. Use process wait for the rest."),
                    ..Reply::default()
                }));
            }
        }
        let ending = command.read_to_end().await?;
        Ok(ended(args, &shell, command, ending, timeout, self.timeout_advice).await)
    }
}

fn job_request(args: &Args, context: &CallContext) -> JobRequest {
    let agent = context.agent();
    JobRequest {
        task: agent.task().to_owned(),
        agents: std::iter::once(agent).chain(agent.ancestors()).map(|agent| agent.id().to_owned()).collect(),
        wake: args.wake(),
        form: args.form(),
        secrets: context.host().secrets(),
    }
}

/// Makes the result of a foreground command that has ended.
async fn ended(
    args: &Args,
    shell: &Shell,
    command: Foreground,
    ending: Ending,
    timeout: Duration,
    advice: TimeoutAdvice,
) -> ToolOutput {
    let notice = match ending {
        Ending::Exited(_) => None,
        Ending::TimedOut => Some(timeout_notice(&command, timeout, advice)),
        Ending::Cancelled => Some("[The command was cancelled.]".to_owned()),
    };
    let outcome = command.finish(ending).await;
    let exit_code_meaning = match ending {
        Ending::Exited(code) => {
            let shortage = shell.memory_shortage(code, &outcome.output).await;
            shortage.or_else(|| exit_code_meaning(&args.command, code).map(str::to_owned))
        }
        Ending::TimedOut | Ending::Cancelled => None,
    };
    let sudo_auth_failed = sudo::was_refused(&args.command, &outcome.output);

    let mut output = outcome.output;
    let kill_notice = outcome.kill_failure.as_ref().map(|failure| format!("[The kill failed: {failure}]"));
    for line in notice.into_iter().chain(kill_notice) {
        if !output.is_empty() {
            output.push('\n');
        }
        output.push_str(&line);
    }
    tool_result(Reply {
        output,
        exit_code: Some(ending.code()),
        exit_code_meaning,
        full_output_path: outcome.saved_to,
        frames_dropped: outcome.frames_dropped,
        sudo_auth_failed,
        kill_failed: outcome.kill_failure.is_some(),
        ..Reply::default()
    })
}

fn timeout_notice(command: &Foreground, timeout: Duration, advice: TimeoutAdvice) -> String {
    let seconds = timeout.as_secs();
    let view = command.view_at_timeout();
    if view.is_full_screen || ends_in_prompt(&view.last_lines) {
        return format!("[Timed out after {seconds} s, waiting at a prompt. {}]", advice.at_prompt);
    }
    format!("[Timed out after {seconds} s. {}]", advice.otherwise)
}

//! The `process` tool.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use toolyard_protocol::{
    CompletionEvent, ErrorKind, EventKind, ToolError, ToolOutput, ToolResult, tool_error, tool_result,
};
use toolyard_registry::{CallContext, ResultFormat, Tool};

use super::call::max_output_tokens;
use super::job_result::{JobResult, OutputLimit, exit_code_of, short_command, status_of};
use crate::jobs::Bookmark;
use crate::{Error, Job, JobEnd, Jobs, Pool};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// How long `write` and `submit` wait for the program to print something, unless told.
const ANSWER_SECONDS: u64 = 1;
/// How long `write`, `submit` and `poll` wait for `until`, unless told.
const UNTIL_SECONDS: u64 = 30;
/// An answer counts as complete after a pause of this length.
const PAUSE_AFTER_ANSWER: Duration = Duration::from_millis(150);
/// A shorter pause does once `until` has matched, since only the rest of that line or screen is wanted.
const PAUSE_AFTER_MATCH: Duration = Duration::from_millis(40);
/// The longest wait for such a pause.
const MAX_WAIT_FOR_PAUSE: Duration = Duration::from_secs(1);
const MAX_UNTIL_BYTES: usize = 1_000;
const DEFAULT_LOG_LINES: usize = 200;
const LISTED_OUTPUT_CHARS: usize = 200;
const RUNNING_OUTPUT_CHARS: usize = 1_000;
const ENDED_OUTPUT_CHARS: usize = 2_000;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Poll,
    Log,
    Wait,
    Kill,
    Write,
    Submit,
    Close,
    Screen,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// list: all your processes. poll: state and new output. log: output by lines. wait: block until it ends.
    /// kill: end it and all it started. write: send data to its stdin. submit: the same, then Enter. close: end its stdin.
    /// screen: what its terminal shows now.
    action: Action,
    /// The id that terminal returned. Every action but list needs it.
    session_id: Option<String>,
    /// The text for write and submit.
    data: Option<String>,
    /// For write, submit, poll and wait: return once the new output holds this text, such as the next prompt.
    until: Option<String>,
    /// The most seconds to wait. The process runs on afterwards.
    timeout: Option<u64>,
    /// The first line for log, counted from 0. Leave it out for the last lines.
    offset: Option<usize>,
    /// How many lines log returns; 200 unless told.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub(super) struct Process {
    pub(super) pool: Pool,
    pub(super) jobs: Jobs,
}

#[async_trait]
impl Tool for Process {
    type Args = Args;
    const NAME: &str = "process";
    const TOOLSET: &str = "terminal";

    fn description(&self) -> String {
        format!(
            "Follows and controls the commands that terminal started with background=true. write, submit, poll and \
             wait return new_output, which is what the process printed since you last looked, so one call both types \
             and reads the answer. The last 200 KB of each one's output is kept. One wait lasts at most {} s.",
            self.pool.setup().settings.timeout
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        // A failure is returned as a result, so that the tool's renderer words its fields too.
        Ok(self.act(args, context).await.unwrap_or_else(ToolOutput::from))
    }
}

impl Process {
    async fn act(&self, args: Args, context: &CallContext) -> ToolResult {
        if args.until.as_ref().is_some_and(|text| text.len() > MAX_UNTIL_BYTES) {
            return Err(failure(ErrorKind::LimitReached, format!("until takes at most {MAX_UNTIL_BYTES} bytes.")));
        }
        let agent = context.agent();
        let jobs = match agent.ancestors().next() {
            None => self.jobs.list(agent.task(), agent.id()).await,
            Some(_) => self.jobs.list_of_sub_agent(agent.task(), agent.id()).await,
        };
        let on_job =
            || Ok::<_, ToolError>(JobCall { job: find(&jobs, &args)?, args: &args, context, pool: &self.pool });
        let result = match args.action {
            Action::List => JobResult::new(json!({"processes": jobs.iter().map(listed).collect::<Vec<_>>()})),
            Action::Poll => on_job()?.poll().await,
            Action::Log => on_job()?.log(),
            Action::Wait => on_job()?.wait().await,
            Action::Kill => on_job()?.kill().await?,
            Action::Write | Action::Submit => on_job()?.write().await?,
            Action::Close => on_job()?.close().await?,
            Action::Screen => on_job()?.screen()?,
        };
        Ok(tool_result(result.into_value()))
    }
}

/// An action on one job.
struct JobCall<'a> {
    job: &'a Job,
    args: &'a Args,
    context: &'a CallContext,
    pool: &'a Pool,
}

impl JobCall<'_> {
    async fn poll(&self) -> JobResult {
        let matched = self.wait_for_until(UNTIL_SECONDS).await;
        let end = self.job.end();
        let result = JobResult::new(json!({
            "session_id": self.job.id(),
            "command": self.job.command(),
            "status": status_of(end),
            "pid": self.job.pid(),
            "uptime_seconds": self.job.uptime_seconds(),
        }));
        let result = result.tail("output_preview", self.job.tail(RUNNING_OUTPUT_CHARS));
        self.with_news(result, end, matched)
    }

    async fn wait(&self) -> JobResult {
        let matched = self.wait_for_until(self.max_seconds()).await;
        if matched.is_none() {
            self.within(self.seconds(self.max_seconds()), self.job.wait()).await;
        }
        let end = self.job.end();
        let result = if end.is_some() || matched == Some(true) {
            JobResult::new(json!({"status": status_of(end)}))
        } else if self.context.cancellation().is_cancelled() {
            let note = "The wait was cancelled. The process is still running.";
            JobResult::new(json!({"status": "interrupted", "note": note}))
        } else {
            let seconds = self.seconds(self.max_seconds());
            let capped = if self.args.timeout > Some(seconds) { ", the most that one wait can take" } else { "" };
            let note = format!("Waited {seconds} s{capped}. The process is still running.");
            JobResult::new(json!({"status": "timeout", "timeout_note": note}))
        };
        let tail = self.job.tail(if end.is_some() { ENDED_OUTPUT_CHARS } else { RUNNING_OUTPUT_CHARS });
        self.with_news(result.with("command", self.job.command()).tail("output", tail), end, matched)
    }

    async fn write(&self) -> Result<JobResult, ToolError> {
        let typed = match (self.args.action, &self.args.data) {
            (Action::Submit, data) => format!("{}{}", data.as_deref().unwrap_or_default(), self.job.enter_key()),
            (_, Some(data)) => data.clone(),
            (_, None) => return Err(failure(ErrorKind::InvalidArguments, "write needs data.")),
        };
        self.require_running()?;
        let before = self.job.bookmark();
        let echo = self.job.echo_of(&typed);
        let echoed_until = self.until().filter(|text| self.only_the_echo_holds(text, &echo));
        self.job.write(typed.as_bytes()).await.map_err(engine_failure)?;

        let matched = match echoed_until {
            Some(text) => Some(self.wait_past_echo(text, &before, &echo).await),
            None => self.wait_for_until(UNTIL_SECONDS).await,
        };
        // The match may lie in output from before the write, so the answer itself is waited for too.
        let answer_seconds = match matched {
            None => self.seconds(ANSWER_SECONDS),
            Some(true) => self.seconds(ANSWER_SECONDS).min(ANSWER_SECONDS),
            Some(false) => 0,
        };
        let is_answered = self.within(answer_seconds, self.job.wait_for_answer(&before, &echo)).await.is_some();
        if is_answered && answer_seconds > 0 {
            self.wait_for_pause(if matched.is_some() { PAUSE_AFTER_MATCH } else { PAUSE_AFTER_ANSWER }).await;
        }
        let result = JobResult::new(json!({"status": "ok", "bytes_written": typed.len()}));
        Ok(self.with_news(result, self.job.end(), matched))
    }

    /// Whether the echo of a command line, such as `make; echo done`, would match before the command has run.
    fn only_the_echo_holds(&self, text: &str, echo: &str) -> bool {
        echo.ends_with('\n') && echo.contains(text) && !self.job.peek_new().text.contains(text)
    }

    async fn wait_past_echo(&self, text: &str, before: &Bookmark, echo: &str) -> bool {
        let found = self.job.wait_for_text_after_echo(text, before, echo);
        self.within(self.seconds(UNTIL_SECONDS), found).await == Some(true)
    }

    async fn close(&self) -> Result<JobResult, ToolError> {
        self.require_running()?;
        self.job.close_input().await.map_err(engine_failure)?;
        Ok(JobResult::new(json!({"status": "ok", "message": "The end of input was sent."})))
    }

    async fn kill(&self) -> Result<JobResult, ToolError> {
        let was_running = self.job.end().is_none();
        self.job
            .kill()
            .await
            .map_err(|cause| engine_failure(cause).with("session_id", self.job.id()).with("kill_failed", true))?;
        let end = match self.job.end() {
            // An earlier attempt failed, and this one has succeeded.
            Some(JobEnd::KillFailed) => Some(JobEnd::Killed),
            end => end,
        };
        let status = if was_running && end == Some(JobEnd::Killed) { "killed" } else { "already_exited" };
        let result = JobResult::new(json!({"status": status, "session_id": self.job.id()}));
        Ok(self.with_news(result.tail("output", self.job.tail(ENDED_OUTPUT_CHARS)), end, None))
    }

    fn log(&self) -> JobResult {
        let status = status_of(self.job.end());
        let page = self.job.page(self.args.offset, self.args.limit.unwrap_or(DEFAULT_LOG_LINES));
        self.job.note_shown(&page.text);
        let result = JobResult::new(json!({
            "session_id": self.job.id(),
            "command": self.job.command(),
            "status": status,
            "output": page.text,
            "total_lines": page.total_lines,
            "showing": format!("{} lines", page.lines),
            "offset": page.first_line,
        }));
        let result = result.flag("output_truncated", page.is_partial);
        if page.dropped_lines > 0 { result.with("dropped_lines", page.dropped_lines) } else { result }
    }

    fn screen(&self) -> Result<JobResult, ToolError> {
        let end = self.job.end();
        let Some(screen) = self.job.screen() else {
            let message = "The process has no screen, since it was started without pty=true. Use the action log.";
            return Err(failure(ErrorKind::Unsupported, message));
        };
        self.job.note_shown(&screen);
        let result = JobResult::new(json!({"session_id": self.job.id(), "status": status_of(end), "screen": screen}));
        Ok(result.end_of(self.job, end))
    }

    /// Refuses input for a job that has ended. The refusal holds its last output, which often says why it did.
    fn require_running(&self) -> Result<(), ToolError> {
        let Some(end) = self.job.end() else { return Ok(()) };
        let mut error = tool_error("The process has ended, so nothing was sent.").with_kind(ErrorKind::Conflict);
        let news = self.with_news(JobResult::new(json!({"status": "already_exited"})), Some(end), None).into_value();
        for (name, value) in news.as_object().into_iter().flatten() {
            error = error.with(name, value.clone());
        }
        Err(error)
    }

    /// Adds the new output, whether `until` matched, and how the job ended.
    fn with_news(&self, result: JobResult, end: Option<JobEnd>, matched: Option<bool>) -> JobResult {
        // The caller of a cancelled call may never read its result, so the output stays new for the next one.
        let is_cancelled = self.context.cancellation().is_cancelled();
        let new = if is_cancelled { self.job.peek_new() } else { self.job.read_new() };
        if end.is_some() && !is_cancelled && self.context.results() == ResultFormat::Text {
            self.withdraw_event_of_end();
        }
        let setup = self.pool.setup();
        let limit = OutputLimit { chars: setup.max_output_chars, tokens: max_output_tokens(setup, self.context) };
        let result = result.new_output(&new, self.job.form(), limit).end_of(self.job, end);
        match matched {
            Some(matched) => result.with("matched", matched),
            None => result,
        }
    }

    /// Takes back the unread event of the job's end, which would only repeat this result.
    fn withdraw_event_of_end(&self) {
        let queue = self.context.host().events();
        let tells_the_end = |event: &CompletionEvent| {
            event.kind == EventKind::ProcessCompleted && event.data["session_id"] == self.job.id()
        };
        for other in queue.take(self.context.agent().id()).into_iter().filter(|event| !tells_the_end(event)) {
            queue.push(other);
        }
    }

    fn until(&self) -> Option<&str> {
        self.args.until.as_deref().filter(|text| !text.is_empty())
    }

    /// Waits for the text of `until`, and says whether it came. Returns `None` at once if the call has none.
    async fn wait_for_until(&self, default_seconds: u64) -> Option<bool> {
        let text = self.until()?;
        let matched = self.within(self.seconds(default_seconds), self.job.wait_for_text(text)).await == Some(true);
        if matched {
            self.wait_for_pause(PAUSE_AFTER_MATCH).await;
        }
        Some(matched)
    }

    async fn wait_for_pause(&self, pause: Duration) {
        _ = timeout(MAX_WAIT_FOR_PAUSE, self.job.wait_for_pause(pause)).await;
    }

    fn max_seconds(&self) -> u64 {
        self.pool.setup().settings.timeout
    }

    /// How long this call may wait.
    fn seconds(&self, default_seconds: u64) -> u64 {
        self.args.timeout.unwrap_or(default_seconds).min(self.max_seconds())
    }

    /// Runs a wait, and reports progress meanwhile. Returns `None` if the time runs out or the call is cancelled.
    async fn within<T>(&self, seconds: u64, wait: impl Future<Output = T>) -> Option<T> {
        let report_progress = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                self.context.report_progress(&format!("{} has run for {} s", self.job.id(), self.job.uptime_seconds()));
            }
        };
        tokio::select! {
            biased;
            finished = timeout(Duration::from_secs(seconds), wait) => finished.ok(),
            () = self.context.cancellation().cancelled() => None,
            never = report_progress => never,
        }
    }
}

fn find<'a>(jobs: &'a [Job], args: &Args) -> Result<&'a Job, ToolError> {
    let Some(id) = args.session_id.as_deref().map(str::trim) else {
        return Err(failure(
            ErrorKind::InvalidArguments,
            "This action needs session_id. The action list shows the ids.",
        ));
    };
    jobs.iter().find(|job| job.id() == id).ok_or_else(|| {
        let error = tool_error(format!("You have no process with the session_id {id}. The action list shows the ids."));
        error.with_kind(ErrorKind::NotFound).with("status", "not_found")
    })
}

fn listed(job: &Job) -> Value {
    let end = job.end();
    let entry = JobResult::new(json!({
        "session_id": job.id(),
        "command": short_command(job.command()),
        "cwd": job.record().cwd,
        "pid": job.pid(),
        "started_at": jiff::Timestamp::from_second(job.record().started_at).unwrap_or_default().to_string(),
        "uptime_seconds": job.uptime_seconds(),
        "status": status_of(end),
    }));
    let entry = entry.tail("output_preview", job.tail(LISTED_OUTPUT_CHARS));
    match end {
        Some(end) => entry.with("exit_code", exit_code_of(end)).into_value(),
        None => entry.into_value(),
    }
}

fn failure(kind: ErrorKind, message: impl std::fmt::Display) -> ToolError {
    tool_error(message).with_kind(kind).with("status", "error")
}

fn engine_failure(cause: Error) -> ToolError {
    cause.into_tool_error().with("status", "error")
}

//! The `process` tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, Tool};

use crate::jobs::{Job, Jobs};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const LISTED_COMMAND_CHARS: usize = 200;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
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
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// list: all your processes. poll: state and latest output. log: output by lines. wait: block until it ends.
    /// kill: end it and all it started. write: send data to its stdin. submit: the same, then Enter. close: end its stdin.
    action: Action,
    /// The id that terminal returned. Every action but list needs it.
    session_id: Option<String>,
    /// The text for write and submit.
    data: Option<String>,
    /// The most seconds that wait blocks. The process runs on afterwards.
    timeout: Option<u64>,
    /// The first line for log, counted from 0. Leave it out for the last lines.
    offset: Option<usize>,
    /// How many lines log returns; 200 unless told.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
}

pub(super) struct ProcessTool {
    pub(super) jobs: Arc<Jobs>,
    pub(super) max_wait_seconds: u64,
}

#[async_trait]
impl Tool for ProcessTool {
    type Args = Args;
    const NAME: &str = "process";
    const TOOLSET: &str = "terminal";

    fn description(&self) -> String {
        format!(
            "Follows and controls the commands that terminal started with background=true. The last 200 KB of each \
             one's output is kept. One wait lasts at most {} s.",
            self.max_wait_seconds
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        let jobs = self.jobs.visible_to(context.agent()).await;
        let job = || find(&jobs, args.session_id.as_deref());
        let data = args.data.as_deref();
        Ok(tool_result(match args.action {
            Action::List => json!({"processes": jobs.iter().map(|job| listed(job)).collect::<Vec<_>>()}),
            Action::Poll => poll(job()?),
            Action::Log => log(job()?, args.offset, args.limit.unwrap_or(200)),
            Action::Wait => self.wait(job()?, args.timeout, context).await,
            Action::Kill => kill(job()?).await,
            Action::Write => write(job()?, data.ok_or_else(|| failure("error", "write needs data."))?).await?,
            Action::Submit => write(job()?, &format!("{}{}", data.unwrap_or_default(), job()?.newline())).await?,
            Action::Close => {
                still_running(job()?)?.close_stdin().await.map_err(|cause| failure("error", cause))?;
                json!({"status": "ok", "message": "The end of input was sent."})
            }
        }))
    }
}

impl ProcessTool {
    async fn wait(&self, job: &Job, asked: Option<u64>, context: &CallContext) -> Value {
        let seconds = asked.unwrap_or(self.max_wait_seconds).min(self.max_wait_seconds);
        let report_progress = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                context.report_progress(&format!("{} has run for {} s", job.record.id, job.uptime_seconds()));
            }
        };
        let (status, field, note) = tokio::select! {
            biased;
            () = job.ended() => {
                return with_end(job, json!({"status": "exited", "command": job.record.command, "output": tail(job, 2_000)}));
            }
            () = context.cancellation().cancelled() => ("interrupted", "note", "The wait was cancelled".to_owned()),
            () = tokio::time::sleep(Duration::from_secs(seconds)) => {
                let capped = if asked > Some(seconds) { ", the most that one wait can take" } else { "" };
                ("timeout", "timeout_note", format!("Waited {seconds} s{capped}"))
            }
            never = report_progress => never,
        };
        let note = format!("{note}. The process is still running.");
        json!({"status": status, "command": job.record.command, "output": tail(job, 1_000), field: note})
    }
}

fn find<'a>(jobs: &'a [Arc<Job>], id: Option<&str>) -> Result<&'a Job, ToolError> {
    let id = id.ok_or_else(|| failure("error", "This action needs session_id. The action list shows the ids."))?.trim();
    let job = jobs.iter().find(|job| job.record.id == id).map(AsRef::as_ref);
    job.ok_or_else(|| {
        failure("not_found", format!("You have no process with the session_id {id}. The action list shows the ids."))
    })
}

fn failure(status: &str, message: impl std::fmt::Display) -> ToolError {
    tool_error(message).with("status", status)
}

fn still_running(job: &Job) -> Result<&Job, ToolError> {
    job.end()
        .map_or(Ok(job), |_| Err(failure("already_exited", "The process has ended. The action log shows its output.")))
}

fn status(job: &Job) -> &'static str {
    if job.end().is_some() { "exited" } else { "running" }
}

fn tail(job: &Job, chars: usize) -> String {
    job.with_log(|log| log.tail(chars))
}

fn with_end(job: &Job, mut result: Value) -> Value {
    if let (Value::Object(fields), Value::Object(end)) = (&mut result, json!(job.end())) {
        fields.extend(end);
    }
    result
}

fn listed(job: &Job) -> Value {
    let record = &job.record;
    let mut entry = json!({
        "session_id": record.id,
        "command": record.command.chars().take(LISTED_COMMAND_CHARS).collect::<String>(),
        "cwd": record.cwd,
        "pid": record.pid,
        "started_at": jiff::Timestamp::from_second(record.started_at).unwrap_or_default().to_string(),
        "uptime_seconds": job.uptime_seconds(),
        "status": status(job),
        "output_preview": tail(job, 200),
    });
    if let Some(end) = job.end() {
        entry["exit_code"] = end.exit_code.into();
    }
    entry
}

fn poll(job: &Job) -> Value {
    let state = json!({
        "session_id": job.record.id,
        "command": job.record.command,
        "status": status(job),
        "pid": job.record.pid,
        "uptime_seconds": job.uptime_seconds(),
        "output_preview": tail(job, 1_000),
    });
    with_end(job, state)
}

fn log(job: &Job, offset: Option<usize>, limit: usize) -> Value {
    let status = status(job);
    let page = job.with_log(|log| log.page(offset, limit));
    let mut result = json!({
        "session_id": job.record.id,
        "command": job.record.command,
        "status": status,
        "output": page.text,
        "total_lines": page.total_lines,
        "showing": format!("{} lines", page.lines),
        "offset": page.first_line,
    });
    if page.dropped_lines > 0 {
        result["dropped_lines"] = page.dropped_lines.into();
    }
    result
}

async fn kill(job: &Job) -> Value {
    if job.end().is_none() {
        job.kill("process.kill").await;
        if job.end().is_some_and(|end| end.completion_reason == "killed") {
            return with_end(job, json!({"status": "killed", "session_id": job.record.id, "output": tail(job, 2_000)}));
        }
    }
    job.kill_leftovers().await;
    with_end(job, json!({"status": "already_exited", "session_id": job.record.id, "output": tail(job, 2_000)}))
}

async fn write(job: &Job, data: &str) -> Result<Value, ToolError> {
    still_running(job)?.write(data.as_bytes()).await.map_err(|cause| failure("error", cause))?;
    Ok(json!({"status": "ok", "bytes_written": data.len()}))
}

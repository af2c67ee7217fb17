//! The jobs as their host sees them: they end with agents and workspaces, and their events join its queue.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use toolyard_protocol::{CompletionEvent, EventKind};
use toolyard_registry::{Agent, CompletionQueue, JobSource, Lifecycle};

use super::job_result::{JobResult, exit_code_of, short_command};
use super::text;
use crate::Jobs;
use crate::jobs::{JobEnd, JobEvent, KillReason, Listener, Record};

pub(super) struct JobsOfHost(pub(super) Jobs);

#[async_trait]
impl Lifecycle for JobsOfHost {
    async fn close_workspace(&self, task: &str) {
        self.0.close_workspace(task).await;
    }

    async fn stop_agent(&self, agent: &Agent) {
        self.0.stop_agent(agent.task(), agent.id()).await;
    }

    async fn end_agent(&self, agent: &Agent) {
        self.0.end_agent(agent.task(), agent.id()).await;
    }

    fn holds_work_for(&self, agent: &Agent) -> bool {
        self.0.holds_work_for(agent.task(), agent.id())
    }

    async fn shutdown(&self) {
        self.0.shutdown().await;
    }
}

impl JobSource for JobsOfHost {
    fn awaited_jobs(&self, agent: &Agent) -> Vec<String> {
        self.0.awaited_by(agent.task(), agent.id())
    }
}

/// Words the events of jobs, and puts them into the host's queue.
pub(super) struct EventWriter(pub(super) Arc<CompletionQueue>);

impl Listener for EventWriter {
    fn tell(&self, agent: &str, job: &Record, event: JobEvent) {
        let (kind, news, data) = match event {
            JobEvent::Matched { pattern, line, suppressed } => {
                let data = JobResult::new(json!({"pattern": pattern, "output": line, "suppressed": suppressed}));
                (EventKind::WatchMatched, format!("printed {pattern:?}"), data)
            }
            JobEvent::WatchDisabled => {
                let news = "matches its watch patterns too often; you will be told when it ends instead";
                (EventKind::WatchDisabled, news.to_owned(), JobResult::new(json!({})))
            }
            JobEvent::Ended { end, kill_reason, output } => {
                let news = match exit_code_of(end) {
                    _ if end == JobEnd::Killed && kill_reason == KillReason::Person => {
                        "was ended by the user".to_owned()
                    }
                    Some(code) => format!("ended with exit code {code}"),
                    None => "was lost".to_owned(),
                };
                let data = JobResult::new(json!({})).ended(end, kill_reason).tail("output", output);
                (EventKind::ProcessCompleted, news, data)
            }
        };
        let data = data.with("session_id", job.id.as_str()).with("command", short_command(&job.command));
        let message = format!("The background process {} {news}.", job.id);
        self.0.push(CompletionEvent::new(agent, kind, message, data.into_value()).rendered_by(text::event));
    }
}

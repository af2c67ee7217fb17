//! What a parent is told about one child.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use toolyard_registry::CallContext;

use crate::events::AgentEvent;
use crate::private;
use crate::runner::{ExitReason, Outcome};

#[derive(Debug, Serialize)]
pub(super) struct Report {
    pub(super) task_index: usize,
    pub(super) status: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
    duration_seconds: f64,
    agent_id: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    summary_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary_full_path: Option<String>,
}

impl Report {
    /// Reports on a sub-agent that has ended, with the host's secrets masked.
    pub(super) fn new(task_index: usize, mut outcome: Outcome, duration: Duration, child: &CallContext) -> Self {
        let status = match outcome.exit_reason {
            ExitReason::Completed | ExitReason::MaxIterations if outcome.summary.trim().is_empty() => {
                outcome.error.get_or_insert_with(|| "the sub-agent ended without a summary".into());
                "failed"
            }
            ExitReason::Completed | ExitReason::MaxIterations => "completed",
            ExitReason::Interrupted | ExitReason::Timeout | ExitReason::Error => outcome.exit_reason.as_str(),
        };
        let secrets = child.host().secrets();
        secrets.mask_text(&mut outcome.summary);
        if let Some(error) = &mut outcome.error {
            secrets.mask_text(error);
        }
        Self {
            task_index,
            status,
            outcome,
            duration_seconds: seconds(duration),
            agent_id: child.agent().id().into(),
            summary_truncated: false,
            summary_full_path: None,
        }
    }

    /// The event that says how the sub-agent ended.
    pub(super) fn ending(&self) -> AgentEvent {
        let Outcome { summary, error, api_calls, tokens, .. } = self.outcome.clone();
        AgentEvent::AgentEnded { status: self.status, summary, error, requests: api_calls, tokens }
    }

    /// Cuts a summary of more than `max_chars`, and saves the whole of it in `home`.
    pub(super) async fn cut_summary(&mut self, max_chars: usize, home: &Path, retention: Option<Duration>) {
        let Some((end, _)) = self.outcome.summary.char_indices().nth(max_chars) else { return };
        let folder = home.join("summaries");
        let file_name = format!("{}.txt", self.agent_id);
        let whole = self.outcome.summary.clone();
        let saving = tokio::task::spawn_blocking(move || save(&folder, &file_name, &whole, retention));
        match saving.await.unwrap_or_else(|cause| Err(cause.into())) {
            Ok(path) => self.summary_full_path = Some(path.display().to_string()),
            Err(cause) => tracing::warn!("a long summary could not be saved in full: {cause}"),
        }
        self.outcome.summary.truncate(end);
        self.summary_truncated = true;
    }
}

/// A duration in seconds, rounded to a hundredth.
pub(super) fn seconds(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 100.0).round() / 100.0
}

/// Saves a summary. Others are removed only for their age, so one workspace cannot push out another's.
fn save(folder: &Path, file_name: &str, summary: &str, retention: Option<Duration>) -> io::Result<PathBuf> {
    private::create_folder(folder)?;
    if let Some(age) = retention
        && let Err(cause) = private::remove_older_than(age, folder)
    {
        tracing::debug!("old summaries could not be removed: {cause}");
    }
    let path = std::path::absolute(folder.join(file_name))?;
    private::open_file(&path)?.write_all(summary.as_bytes())?;
    Ok(path)
}

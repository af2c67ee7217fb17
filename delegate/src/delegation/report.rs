//! What a parent is told about one child.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use toolyard_registry::CallContext;

use crate::conversations::private;
use crate::{ConversationSettings, ExitReason, Outcome, Settings};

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
    pub(super) async fn new(
        task_index: usize,
        mut outcome: Outcome,
        duration: Duration,
        settings: &Settings,
        child: &CallContext,
    ) -> Self {
        let status = match outcome.exit_reason {
            ExitReason::Completed | ExitReason::MaxIterations if outcome.summary.trim().is_empty() => {
                outcome.error.get_or_insert_with(|| "the sub-agent ended without a summary".into());
                "failed"
            }
            ExitReason::Completed | ExitReason::MaxIterations => "completed",
            ExitReason::Interrupted | ExitReason::Timeout | ExitReason::Error => outcome.exit_reason.as_str(),
        };
        let secrets = child.host().secrets();
        outcome.error.iter_mut().chain([&mut outcome.summary]).for_each(|text| secrets.mask_text(text));
        let cut = outcome.summary.char_indices().nth(settings.max_summary_chars).map(|(end, _)| end);
        let mut summary_full_path = None;
        if let Some(end) = cut {
            summary_full_path = save(outcome.summary.clone(), child).await;
            outcome.summary.truncate(end);
        }
        Self {
            task_index,
            status,
            outcome,
            duration_seconds: seconds(duration),
            agent_id: child.agent().id().into(),
            summary_truncated: cut.is_some(),
            summary_full_path,
        }
    }
}

/// To a hundredth.
pub(super) fn seconds(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 100.0).round() / 100.0
}

async fn save(summary: String, child: &CallContext) -> Option<String> {
    let (folder, name) = (child.host().home().join("summaries"), format!("{}.txt", child.agent().id()));
    let retention = child.host().service::<ConversationSettings>().unwrap_or_default().retention();
    let write = move || -> io::Result<PathBuf> {
        private::create_folder(&folder)?;
        if let Some(Err(cause)) = retention.map(|age| remove_older_than(age, &folder)) {
            tracing::debug!("old summaries could not be removed: {cause}");
        }
        let path = std::path::absolute(folder.join(name))?;
        private::open_file(&path)?.write_all(summary.as_bytes())?;
        Ok(path)
    };
    let saved = tokio::task::spawn_blocking(write).await.unwrap_or_else(|cause| Err(cause.into()));
    let saved = saved.inspect_err(|cause| tracing::warn!("a long summary could not be saved in full: {cause}"));
    saved.ok().map(|path| path.display().to_string())
}

fn remove_older_than(age: Duration, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|elapsed| elapsed > age) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

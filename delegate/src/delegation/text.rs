//! The results of `delegate_task` as plain text.

use serde_json::Value;
use toolyard_protocol::TextResult;

/// Shows each sub-agent's summary under a line that says how it ended, or else the receipt of a background batch.
/// The goals are the caller's own words, so they are not repeated.
pub(super) fn render(text: &mut TextResult) {
    text.omit(&["status", "mode", "count", "goals", "total_duration_seconds"]);
    let reports = text.take("results");
    for report in reports.as_array().into_iter().flatten() {
        text.block(&heading(report));
        for field in ["error", "summary"] {
            text.block(report[field].as_str().unwrap_or_default());
        }
        if report["summary_truncated"] == true {
            let task = &report["task_index"];
            text.note(match report["summary_full_path"].as_str() {
                Some(path) => format!("the summary of task {task} is cut, and is whole in {path}"),
                None => format!("the summary of task {task} is cut"),
            });
        }
    }
    let note = text.take_str("note");
    text.block(&note);
    let id = text.take_str("delegation_id");
    if !id.is_empty() {
        text.note(id);
    }
}

/// Shows the results in a completion event, whose message has already named the delegation and what is pending.
pub(super) fn render_event(text: &mut TextResult) {
    text.omit(&["delegation_id", "pending_tasks"]);
    render(text);
}

fn heading(report: &Value) -> String {
    let status = match report["exit_reason"].as_str() {
        Some("max_iterations") => "used up its steps",
        _ => report["status"].as_str().unwrap_or_default(),
    };
    let agent = report["agent_id"].as_str().unwrap_or_default();
    format!("Task {} ({agent}): {status}", report["task_index"])
}

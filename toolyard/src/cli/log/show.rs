//! How a recorded call is printed. All its text comes from a model or a sandbox, so none of it is printed as it is.

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use toolyard_history::record::{LoggedCall, Status};

use crate::cli::visible::{quoted_block, visible, visible_json, visible_start};

const MAX_SUBJECT_CHARS: usize = 100;
/// The agents of an HTTP server have long random names, whose start is enough to tell them apart.
const MAX_AGENT_CHARS: usize = 16;
const MAX_TOOL_CHARS: usize = 64;
const MAX_FILES_IN_A_LINE: usize = 5;

/// One line for a call. `depth` says how many calls it is nested in.
pub(super) fn line(call: &LoggedCall, depth: usize) -> String {
    let nesting = call.parent.map(|parent| format!("{}└ {parent} ", "  ".repeat(depth.saturating_sub(1))));
    let mut line = format!(
        "{:<5} {}  {:<6} {:<11} {:>7}  {}{}  {}",
        call.id,
        local_time(call),
        visible_start(&call.agent, MAX_AGENT_CHARS),
        outcome(call),
        call.duration_ms.map(duration).unwrap_or_default(),
        nesting.unwrap_or_default(),
        visible_start(&call.tool, MAX_TOOL_CHARS),
        visible_start(&call.subject, MAX_SUBJECT_CHARS),
    );
    if !call.files.is_empty() {
        let mut names: Vec<String> = call.files.iter().take(MAX_FILES_IN_A_LINE).map(|file| visible(file)).collect();
        if call.files.len() > MAX_FILES_IN_A_LINE {
            names.push(format!("{} more", call.files.len() - MAX_FILES_IN_A_LINE));
        }
        line += &format!("  [changed {}{}]", names.join(", "), remarks_on_files(call));
    }
    line
}

/// All that is known of a call, with a line for each call that it made.
pub(super) fn whole(call: &LoggedCall, descendants: &[(&LoggedCall, usize)]) -> String {
    let mut text = format!("Call {}: {}\n", call.id, visible(&call.tool));
    let facts = [
        ("time", Some(local_time(call))),
        ("agent", Some(visible(&call.agent))),
        ("project", call.project.as_deref().map(visible)),
        ("parent", call.parent.map(|parent| parent.to_string())),
        ("outcome", Some(outcome(call))),
        ("duration", call.duration_ms.map(duration)),
    ];
    for (name, fact) in facts {
        text.extend(fact.map(|fact| format!("  {name}: {fact}\n")));
    }
    text += &section("Arguments", Some(&call.arguments));
    text += &section("Ran with", call.ran_with.as_ref());
    for approval in &call.approvals {
        let verdict = if approval.granted { "Approved" } else { "Refused" };
        text += &format!("{verdict}: {}\n", visible(&approval.explanation));
    }
    if !call.files.is_empty() {
        text += &format!("Changed files{}:\n", remarks_on_files(call));
        text.extend(call.files.iter().map(|file| format!("  {}\n", visible(file))));
    }
    if !descendants.is_empty() {
        text += "Calls that it made:\n";
        text.extend(descendants.iter().map(|(descendant, depth)| format!("  {}\n", line(descendant, *depth))));
    }
    text += &section("Result", call.result.as_ref());
    text.trim_end().to_owned()
}

/// One line of JSON for a call. Ids are strings, since they are for passing to `undo` and not for arithmetic.
pub(super) fn as_json(call: &LoggedCall) -> serde_json::Result<String> {
    let mut object = json!({
        "id": call.id.to_string(),
        "parent": call.parent.map(|parent| parent.to_string()),
        "time": call.time,
        "project": call.project,
        "agent": call.agent,
        "tool": call.tool,
        "arguments": call.arguments,
        "outcome": call.outcome,
        "exit_code": call.exit_code,
        "duration_ms": call.duration_ms,
        "approvals": call.approvals,
        "files": call.files,
        "shared_with": call.shared_with.iter().map(u64::to_string).collect::<Vec<_>>(),
        "undone": call.undone,
    });
    for (name, value) in [("ran_with", &call.ran_with), ("result", &call.result)] {
        if let Some(value) = value {
            object[name] = value.clone();
        }
    }
    visible_json(&object)
}

fn section(title: &str, value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::Object(fields)) => {
            let shown: String = fields.iter().map(|(name, value)| field(name, value)).collect();
            format!("{title}:\n{shown}")
        }
        Some(other) => format!("{title}: {}\n", visible(&other.to_string())),
    }
}

fn field(name: &str, value: &Value) -> String {
    let name = visible(name);
    match value {
        Value::String(text) if text.contains('\n') => {
            format!("  {name}:\n{}", quoted_block(text.trim_end_matches('\n')))
        }
        Value::String(text) => format!("  {name}: {}\n", visible(text)),
        other => format!("  {name}: {}\n", visible(&other.to_string())),
    }
}

fn remarks_on_files(call: &LoggedCall) -> String {
    let mut remarks = String::new();
    if !call.shared_with.is_empty() {
        let others: Vec<String> = call.shared_with.iter().map(u64::to_string).collect();
        remarks += &format!("; shared with {}", others.join(", "));
    }
    if call.undone {
        remarks += "; undone";
    }
    remarks
}

fn local_time(call: &LoggedCall) -> String {
    call.time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn outcome(call: &LoggedCall) -> String {
    match (call.outcome, call.exit_code) {
        (Status::Succeeded, None | Some(0)) => "ok".into(),
        (Status::Succeeded, Some(code)) => format!("exit {code}"),
        (Status::Running, _) => "running".into(),
        (Status::Failed, _) => "failed".into(),
        (Status::Refused, _) => "refused".into(),
        (Status::Cancelled, _) => "cancelled".into(),
        (Status::Interrupted, _) => "interrupted".into(),
    }
}

fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1_000 => format!("{milliseconds} ms"),
        _ => format!("{}.{} s", milliseconds / 1_000, milliseconds % 1_000 / 100),
    }
}

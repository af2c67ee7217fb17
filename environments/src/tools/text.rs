//! The results of `terminal` and `process` as plain text: the output, and one line for whatever is unusual.

use serde_json::Value;
use toolyard_protocol::TextResult;

use super::terminal::STARTED;

/// How much of a command a line of the listing shows.
const LISTED_COMMAND_CHARS: usize = 80;

pub(super) fn terminal(text: &mut TextResult) {
    let output = text.take_str("output");
    let session_id = text.take_str("session_id");
    // The output itself names the file, and says that a kill failed.
    text.omit(&["full_output_path", "kill_failed"]);
    if session_id.is_empty() {
        text.block(&output);
        if let Some(code) = text.take("exit_code").as_i64().filter(|code| *code != 0) {
            text.note(format!("exit code {code}"));
        }
        note_sentence(text, "exit_code_meaning");
    } else {
        if output == STARTED {
            let pid = text.take("pid");
            text.note(format!("started in the background, session_id {session_id}, pid {pid}"));
        } else {
            text.block(&output);
            text.note(format!("still running, session_id {session_id}; use process wait"));
        }
        text.omit(&["exit_code", "status", "pid", "hint", "notify_on_complete", "watch_patterns"]);
        note_sentence(text, "watch_patterns_ignored");
    }
    note_flag(text, "frames_dropped", "overwritten text dropped");
    note_flag(text, "sudo_auth_failed", "sudo got no valid password");
}

pub(super) fn process(text: &mut TextResult) {
    text.omit(&["session_id", "command", "pid", "uptime_seconds", "bytes_written"]);
    if let Value::Array(jobs) = text.take("processes") {
        return list(text, &jobs);
    }
    if text.get("total_lines").is_number() {
        log(text);
    }
    // The tail of the output repeats the new output, and what was seen before it.
    text.omit(&["output", "output_preview", "output_truncated"]);
    let has_nothing_new = text.get("new_output") == "";
    for field in ["new_output", "screen"] {
        let content = text.take_str(field);
        text.block(&content);
    }
    if has_nothing_new {
        text.note("no new output");
    }
    if text.take("matched") == false {
        text.note("until did not match");
    }
    note_state(text);
    note_flag(text, "new_output_truncated", "the action log has more");
    note_flag(text, "frames_dropped", "overwritten text dropped");
}

/// Renders the data of a job's event, whose message has named the job, the pattern and the exit code already.
pub(super) fn event(text: &mut TextResult) {
    text.omit(&["session_id", "command", "pattern", "exit_code", "completion_reason"]);
    let output = text.take_str("output");
    text.block(&output);
    note_flag(text, "output_truncated", "earlier output omitted");
    if let Some(count) = text.take("suppressed").as_u64().filter(|count| *count > 0) {
        text.note(format!("{count} earlier matches held back"));
    }
    if text.take_str("termination_source") == "timeout" {
        text.note("timed out");
    }
}

fn list(text: &mut TextResult, jobs: &[Value]) {
    if jobs.is_empty() {
        text.note("no processes");
    }
    for job in jobs {
        let field = |name: &str| job[name].as_str().unwrap_or_default();
        let state = match &job["exit_code"] {
            Value::Number(code) => format!("exit code {code}"),
            _ if field("status") == "running" => format!("running for {} s", job["uptime_seconds"]),
            _ => "lost".to_owned(),
        };
        let command = field("command").replace('\n', " ");
        let shown: String = command.chars().take(LISTED_COMMAND_CHARS).collect();
        let ellipsis = if shown.len() < command.len() { "…" } else { "" };
        text.block(&format!("{}  {state}  {shown}{ellipsis}", field("session_id")));
    }
}

fn log(text: &mut TextResult) {
    let output = text.take_str("output");
    text.block(&output);
    let showing = text.take_str("showing");
    let offset = text.take("offset");
    let total_lines = text.take("total_lines");
    if text.take("output_truncated") == true {
        text.note(format!("{showing} of {total_lines}, from offset {offset}"));
    }
    if let Value::Number(dropped) = text.take("dropped_lines") {
        text.note(format!("the first {dropped} are no longer kept"));
    }
}

/// Says whether the job runs, or how it ended.
fn note_state(text: &mut TextResult) {
    let status = text.take_str("status");
    let exit_code = text.take("exit_code");
    let source = text.take_str("termination_source");
    let state = match (text.take_str("completion_reason").as_str(), status.as_str()) {
        ("exited", _) => format!("exit code {exit_code}"),
        ("killed", _) if source != "process.kill" => format!("killed: {source}"),
        ("", "running" | "exited") => status,
        // A write needs no word that the job still runs, and a wait that ended early has a sentence of its own.
        ("", _) => String::new(),
        (reason, _) => reason.replace('_', " "),
    };
    text.note(state);
    for field in ["timeout_note", "note", "message", "exit_code_meaning"] {
        note_sentence(text, field);
    }
}

fn note_sentence(text: &mut TextResult, field: &str) {
    let sentence = text.take_str(field);
    text.note(sentence.trim_end_matches('.'));
}

fn note_flag(text: &mut TextResult, field: &str, remark: &str) {
    if text.take(field) == true {
        text.note(remark);
    }
}

//! Words calls, their results and the end of a run for a person.
//!
//! A result is known by its fields and not by its tool's name, so a host's own tools are shown as well as ours.

use serde_json::Value;
use toolyard_delegate::model::Tokens;

use super::changes::Changes;
use super::event::Ending;
use super::layout::{BAR, BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED, YELLOW};

const COMMAND_LINES: usize = 4;
const OUTPUT_LINES: usize = 6;
const DIFF_LINES: usize = 80;
const SUMMARY_LINES: usize = 6;
const LISTED_FILES: usize = 20;
/// The arguments that tell a person most about a call, in the order in which they are shown.
const TELLING_ARGUMENTS: [&str; 12] =
    ["action", "command", "commands", "code", "pattern", "query", "path", "urls", "name", "goal", "session_id", "data"];
/// Arguments that are shown in another way: as a plan, as sub-agents, or as a diff.
const SHOWN_ELSEWHERE: [&str; 3] = ["todos", "tasks", "patch"];

/// The tool's name and what it is asked for.
pub(super) fn call(tool: &str, arguments: &Value) -> Vec<Line> {
    let heading = format!("{tool} {}", gist(arguments));
    let lines =
        heading.lines().enumerate().map(|(index, line)| Line::new(if index == 0 { "> " } else { "  " }, line, BOLD));
    first(lines.collect(), COMMAND_LINES)
}

fn gist(arguments: &Value) -> String {
    let mut words = Vec::new();
    for name in TELLING_ARGUMENTS {
        match &arguments[name] {
            Value::String(text) => words.push(text.clone()),
            Value::Array(items) => words.push(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")),
            _ => {}
        }
    }
    let is_empty = arguments.as_object().is_some_and(|fields| fields.is_empty());
    if words.is_empty() && !is_empty && SHOWN_ELSEWHERE.iter().all(|name| arguments[name].is_null()) {
        return arguments.to_string();
    }
    words.join(" ")
}

/// What there is to show of a result. There is nothing for a call that only read something.
pub(super) fn result(result: &Value) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(items) = result["todos"].as_array() {
        lines.extend(items.iter().map(plan_item));
    }
    // OpenAI's `shell` runs several commands, and keeps the two streams of each apart.
    for command in result["output"].as_array().into_iter().flatten() {
        let streams = ["stdout", "stderr"].map(|name| text(&command[name]).trim_end());
        lines.extend(last_lines(&streams.join("\n")));
        lines.extend(exit_code(&command["outcome"]));
        if command["outcome"]["type"] == "timeout" {
            lines.push(Line::new("  ", "timed out", RED));
        }
    }
    lines.extend(last_lines(text(&result["output"])));
    let error = text(&result["error"]);
    if !error.is_empty() {
        lines.push(Line::new("  ", format!("failed: {error}"), RED));
    }
    // A job that has only just started has no exit code yet, whatever its result says.
    if let Some(job) =
        result["session_id"].as_str().filter(|_| result["pid"].is_number() && result["status"] != "exited")
    {
        lines.push(Line::new("  ", format!("runs in the background as {job}"), DIM));
    } else if error.is_empty() || result["exit_code"] != -1 {
        lines.extend(exit_code(result));
    }
    lines
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn exit_code(outcome: &Value) -> Option<Line> {
    let code = outcome["exit_code"].as_i64()?;
    Some(Line::new("  ", format!("exit {code}"), if code == 0 { GREEN } else { RED }))
}

fn last_lines(output: &str) -> Vec<Line> {
    let all: Vec<&str> = output.trim_matches('\n').lines().collect();
    let (earlier, last) = all.split_at(all.len().saturating_sub(OUTPUT_LINES));
    let mut lines = Vec::new();
    if !earlier.is_empty() {
        lines.push(Line::new("  ", format!("… {} earlier line(s)", earlier.len()), DIM));
    }
    lines.extend(last.iter().map(|line| Line::new(BAR, *line, PLAIN)));
    lines
}

/// Keeps the first lines, and counts the rest.
fn first(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    if lines.len() > most {
        let rest = lines.split_off(most);
        lines.push(Line::new("  ", format!("… {} more line(s)", rest.len()), DIM));
    }
    lines
}

fn plan_item(item: &Value) -> Line {
    let (mark, style) = match text(&item["status"]) {
        "completed" => ("  [x] ", DIM),
        "in_progress" => ("  [>] ", YELLOW),
        "cancelled" => ("  [-] ", DIM),
        _ => ("  [ ] ", PLAIN),
    };
    Line::new(mark, text(&item["content"]), style)
}

/// Colours a unified diff. The names of files lose the folder `base`, which ends with a slash.
pub(super) fn diff(diff: &str, base: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut rest = diff.lines().peekable();
    while let Some(line) = rest.next() {
        if let Some(from) = line.strip_prefix("--- /")
            && let Some(to) = rest.next_if(|next| next.starts_with("+++ /"))
        {
            let names = [format!("/{from}"), to["+++ ".len()..].to_owned()];
            let [from, to] = names.each_ref().map(|name| name.strip_prefix(base).unwrap_or(name));
            lines.push(Line::new("  ", file_heading(from, to), BOLD));
            continue;
        }
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => CYAN,
            _ => PLAIN,
        };
        lines.push(Line::new("  ", line, style));
    }
    first(lines, DIFF_LINES)
}

fn file_heading(from: &str, to: &str) -> String {
    match (from, to) {
        ("/dev/null", _) => format!("created {to}"),
        (_, "/dev/null") => format!("deleted {from}"),
        _ if from == to => format!("edited {to}"),
        _ => format!("moved {from} to {to}"),
    }
}

pub(super) fn sub_agent_ending(status: &str, summary: &str, error: Option<&str>, tokens: Tokens) -> Vec<Line> {
    let style = if status == "completed" { GREEN } else { RED };
    let mut lines = vec![Line::new("", format!("{status}, with {}", cost(tokens)), style)];
    lines.extend(error.map(|error| Line::new("  ", error, RED)));
    lines.extend(first(summary.trim().lines().map(|line| Line::new(BAR, line, PLAIN)).collect(), SUMMARY_LINES));
    lines
}

/// The last lines of a run: the changed files, how to undo them, and what it all cost.
pub(super) fn ending(ending: &Ending) -> Vec<Line> {
    let Ending { changes: Changes { changed_files, undo }, requests, tokens, sub_agent_tokens, .. } = ending;
    let mut lines = vec![Line::new("", "", PLAIN)];
    if !changed_files.is_empty() {
        lines.push(Line::new("", format!("Changed {} file(s):", changed_files.len()), BOLD));
        lines.extend(first(changed_files.iter().map(|path| Line::new("  ", path, PLAIN)).collect(), LISTED_FILES));
        lines.push(match undo {
            Some(command) => Line::new("", format!("To undo: {command}"), BOLD),
            None => {
                Line::new("", "Undo is off here, and commands' changes are not listed. --project turns it on.", DIM)
            }
        });
    }
    let mut total = format!("{requests} request(s), {}", cost(*tokens));
    if *sub_agent_tokens != Tokens::default() {
        total += &format!(" (sub-agents: {} in, {} out)", sub_agent_tokens.input, sub_agent_tokens.output);
    }
    lines.push(Line::new("", total, DIM));
    lines
}

fn cost(tokens: Tokens) -> String {
    format!("{} tokens in, {} out", tokens.input, tokens.output)
}

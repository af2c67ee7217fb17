//! A search's result as plain text, laid out as `rg --heading -n` does it.

use serde_json::Value;
use toolyard_protocol::TextResult;

pub(super) fn render(result: &mut TextResult) {
    let total = result.take("total_count");
    if result.failed() {
        return;
    }
    let mut lines = grouped_by_file(items(&result.take("matches")));
    for field in ["directories", "files"] {
        lines.extend(items(&result.take(field)).iter().filter_map(Value::as_str).map(str::to_owned));
    }
    if let Value::Object(counts) = result.take("counts") {
        lines.extend(counts.iter().map(|(path, count)| format!("{path}:{count}")));
    }
    result.block(&lines.join("\n"));

    result.omit(&["truncated"]);
    match result.take("next_offset") {
        Value::Null if lines.is_empty() && total == 0 => result.block("No matches."),
        Value::Null if lines.is_empty() => result.note(format!("{total} in all, none from this offset on")),
        Value::Null => {}
        next_offset => result.note(format!("{total} in all; go on with offset={next_offset}")),
    }
    let hint = result.take_str("hint");
    result.block(&hint);
    let warning = result.take_str("warning");
    result.note(warning);
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Each file's path, then `12:text` for a match and `13-text` for context, with `--` where context is interrupted.
fn grouped_by_file(rows: &[Value]) -> Vec<String> {
    let has_context = rows.iter().any(|row| row["context"] == true);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines = Vec::new();
    for file in rows.chunk_by(|left, right| left["path"] == right["path"]) {
        if !lines.is_empty() {
            lines.push(String::new());
        }
        lines.push(text(&file[0]["path"]));
        let mut previous = None;
        for row in file {
            let number = row["line"].as_u64().unwrap_or_default();
            if has_context && previous.is_some_and(|previous| previous + 1 != number) {
                lines.push("--".into());
            }
            let separator = if row["context"] == true { '-' } else { ':' };
            lines.push(format!("{number}{separator}{}", text(&row["content"])));
            previous = Some(number);
        }
    }
    lines
}

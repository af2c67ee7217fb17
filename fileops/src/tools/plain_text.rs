//! How the results of reads and edits read as plain text. A field that is not taken here is shown with its name.

use serde_json::Value;
use toolyard_protocol::TextResult;

/// Shows the page as it is, or the names in a directory. The hint has all that the fields about paging say.
pub(crate) fn read_file(text: &mut TextResult) {
    let content = text.take_str("content");
    text.block(&content);
    let entries = text.take("entries");
    text.block(&strings(&entries).join("\n"));
    let hint = text.take_str("hint");
    text.note(hint);
    if text.take("encoding_guessed") == true {
        text.omit(&["encoding"]);
    }
    if !text.failed() {
        text.omit(&["file_size"]);
    }
    text.omit(&["total_lines", "truncated", "next_offset", "truncated_by", "truncated_lines"]);
    text.omit(&["is_binary", "is_image", "extracted_document"]);
}

/// Says how much was written, and reports a syntax error.
pub(crate) fn write_file(text: &mut TextResult) {
    let bytes = text.take("bytes_written");
    if text.failed() {
        return;
    }
    text.block(&format!("Wrote {bytes} bytes."));
    if text.take("dirs_created") == true {
        text.note("made its directory");
    }
    note_syntax_errors(text);
    text.omit(&["resolved_path", "files_modified"]);
}

/// Shows the diff, which names every file. Files below the terminal's `directory` get their relative paths.
pub(super) fn patch(text: &mut TextResult, directory: &str) {
    let diff = text.take_str("diff");
    let paths = text.take("files_modified");
    text.block(&with_relative_paths(&diff, &strings(&paths), directory));
    text.omit(&["success", "files_created", "files_deleted", "resolved_path"]);
    for line in strings(&text.take("differing_lines")) {
        text.block(&format!("differing_lines: {line}"));
    }

    if let Some(count) = text.take("replacements").as_u64().filter(|count| *count > 1) {
        text.note(format!("{count} replacements"));
    }
    let strategy = text.take_str("strategy");
    if !matches!(strategy.as_str(), "" | "exact") {
        text.note(format!("inexact match: {strategy}"));
    }
    note_syntax_errors(text);
}

/// Shows the lines that a refusal quotes, and then each further fault with its own.
pub(crate) fn patch_refusal(text: &mut TextResult) {
    let closest = text.take("closest");
    let matches = text.take("matches");
    show_quotes(text, &closest, &matches);
    for other in items(&text.take("other_errors")) {
        text.block(other["error"].as_str().unwrap_or_default());
        show_quotes(text, &other["closest"], &other["matches"]);
    }
}

fn with_relative_paths(diff: &str, paths: &[&str], directory: &str) -> String {
    let prefix = format!("{}/", directory.trim_end_matches('/'));
    let names_a_file = |line: &str| {
        let name = line.strip_prefix("--- ").or_else(|| line.strip_prefix("+++ "));
        name.is_some_and(|name| name.starts_with(&prefix) && paths.contains(&name.trim_end_matches('\n')))
    };
    let shorten = |line: &str| if names_a_file(line) { line.replacen(&prefix, "", 1) } else { line.to_owned() };
    diff.split_inclusive('\n').map(shorten).collect()
}

fn show_quotes(text: &mut TextResult, closest: &Value, matches: &Value) {
    if let Some(lines) = closest.as_str() {
        text.block(&format!("The closest lines:\n{lines}"));
    }
    let places: Vec<&str> = items(matches).iter().filter_map(|place| place["text"].as_str()).collect();
    text.block(&places.join("\n--\n"));
}

/// Takes the field `lint`, which holds one outcome, or one for each path.
fn note_syntax_errors(text: &mut TextResult) {
    let lint = text.take("lint");
    if let Some(problem) = lint["output"].as_str() {
        text.note(format!("syntax error: {problem}"));
    }
    for (path, outcome) in lint.as_object().into_iter().flatten() {
        if let Some(problem) = outcome["output"].as_str() {
            text.note(format!("syntax error in {path}: {problem}"));
        }
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn strings(array: &Value) -> Vec<&str> {
    items(array).iter().filter_map(Value::as_str).collect()
}

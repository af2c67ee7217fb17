//! The JSON of a search's findings, cut to a page.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use toolyard_protocol::{PAGE_TOKENS, estimate_tokens};
use toolyard_registry::ResultFormat;

use super::wording;
use crate::search::{Findings, LineMatch, Results};

/// A page ends here, so that the size budget never cuts it and `next_offset` stays true.
const PAGE_CHARS: usize = 90_000;
/// What a line's number, or a file's count, adds to a text result with its punctuation.
const TOKENS_PER_ROW: usize = 5;

pub(super) fn of(findings: Findings, offset: usize, format: ResultFormat) -> Value {
    let hint = wording::hint(&findings.leads);
    let warning = wording::warning(&findings);
    let mut room = Room { format, chars: PAGE_CHARS, tokens: PAGE_TOKENS, results: 0 };
    room.spend(&Cost::of_texts(findings.folders.iter().chain(&hint).chain(&warning)));

    let mut reply = match findings.results {
        Results::Lines(matches) => json!({"total_count": findings.total_results, "matches": rows(&matches, &mut room)}),
        Results::Files(paths) => {
            let files: Vec<String> = paths.into_iter().take_while(|path| room.take(&Cost::of_texts([path]))).collect();
            json!({"total_count": findings.total_results, "files": files})
        }
        Results::Counts(counts) => {
            let on_page = counts.into_iter().take_while(|(path, _)| room.take(&Cost::of_texts([path])));
            let counts: Map<String, Value> = on_page.map(|(path, count)| (path, count.into())).collect();
            json!({"total_count": findings.total_lines, "counts": counts})
        }
    };
    let next_offset = offset.saturating_add(room.results);
    let is_truncated = next_offset < findings.total_results;
    reply["truncated"] = is_truncated.into();
    if is_truncated {
        reply["next_offset"] = next_offset.into();
    }
    if !findings.folders.is_empty() {
        reply["directories"] = findings.folders.into();
    }
    if let Some(hint) = hint {
        reply["hint"] = hint.into();
    }
    if let Some(warning) = warning {
        reply["warning"] = warning.into();
    }
    reply
}

/// The lines of the matches that fit. A matching line past those is context, if it is shown at all.
fn rows(matches: &[LineMatch], room: &mut Room) -> Vec<Value> {
    let mut previous_path = None;
    for found in matches {
        let starts_file = previous_path.replace(&found.path) != Some(&found.path);
        if !room.take(&Cost::of_match(found, starts_file)) {
            break;
        }
    }
    let on_page = &matches[..room.results];
    let matching: HashSet<(&str, u64)> = on_page.iter().map(|found| (found.path.as_str(), found.number)).collect();
    let mut rows = Vec::new();
    for found in on_page {
        for line in &found.lines {
            let mut row = json!({"path": found.path, "line": line.number, "content": line.text});
            if !matching.contains(&(found.path.as_str(), line.number)) {
                row["context"] = true.into();
            }
            rows.push(row);
        }
    }
    rows
}

/// What something takes of a page: as JSON, and as plain text.
#[derive(Default)]
struct Cost {
    chars: usize,
    tokens: usize,
}

impl Cost {
    fn of_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Self {
        const PUNCTUATION_AND_COUNT_CHARS: usize = 12;
        let mut cost = Self::default();
        for text in texts {
            cost.chars += json!(text).to_string().chars().count() + PUNCTUATION_AND_COUNT_CHARS;
            cost.tokens += estimate_tokens(text) + TOKENS_PER_ROW;
        }
        cost
    }

    /// JSON repeats the path on every line, and text gives it once for a file.
    fn of_match(found: &LineMatch, starts_file: bool) -> Self {
        let mut cost = Self::default();
        if starts_file {
            cost.tokens += estimate_tokens(&found.path) + TOKENS_PER_ROW;
        }
        for line in &found.lines {
            let row = json!({"path": found.path, "line": line.number, "content": line.text, "context": true});
            cost.chars += row.to_string().chars().count() + 1;
            cost.tokens += estimate_tokens(&line.text) + estimate_tokens(&line.number.to_string()) + TOKENS_PER_ROW;
        }
        cost
    }
}

/// What is left of a page.
struct Room {
    format: ResultFormat,
    chars: usize,
    tokens: usize,
    /// How many results the page has taken.
    results: usize,
}

impl Room {
    fn spend(&mut self, cost: &Cost) {
        self.chars = self.chars.saturating_sub(cost.chars);
        self.tokens = self.tokens.saturating_sub(cost.tokens);
    }

    /// Takes one result if it fits. The first always does, so that paging moves on.
    fn take(&mut self, cost: &Cost) -> bool {
        let fits = cost.chars <= self.chars && (self.format != ResultFormat::Text || cost.tokens <= self.tokens);
        if !fits && self.results > 0 {
            return false;
        }
        self.spend(cost);
        self.results += 1;
        true
    }
}

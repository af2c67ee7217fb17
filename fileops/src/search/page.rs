//! Counts every result and keeps only those that can reach the page, whatever order files arrive in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use toolyard_protocol::{ToolError, ToolResult, tool_error, tool_result};

use super::query::Listing;
use super::{Root, Search, as_path};

const LINE_CHARS: usize = 500;
/// How much of a clipped line comes before its match.
const LEAD_CHARS: usize = 150;
/// A page ends here, so that the size budget never cuts it and `next_offset` stays true.
const PAGE_CHARS: usize = 90_000;
const MAX_KEPT_BYTES: usize = 32 << 20;
const ROW_OVERHEAD: usize = 64;

/// Seconds and nanoseconds.
pub(super) type Modified = (i64, u32);

struct Row {
    number: u64,
    text: String,
    is_match: bool,
}

/// What was found in one file.
#[derive(Default)]
pub(super) struct Hits {
    count: usize,
    rows: Vec<Row>,
    /// The line of the last match in `rows`, and how many matches they hold.
    kept: (u64, usize),
    bytes: usize,
}

/// How much of one file can matter to the page.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    matches: usize,
    context: u64,
}

impl Hits {
    pub(super) fn counted(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    /// Adds a line. `text` is asked for only if the line is kept.
    pub(super) fn push(&mut self, quota: Quota, number: u64, is_match: bool, text: impl FnOnce() -> String) {
        self.count += usize::from(is_match);
        let has_room = self.kept.1 < quota.matches;
        if self.bytes <= MAX_KEPT_BYTES && (has_room || (self.kept.1 > 0 && number <= self.kept.0 + quota.context)) {
            if is_match && has_room {
                self.kept = (number, self.kept.1 + 1);
            }
            let text = text();
            self.bytes += text.len() + ROW_OVERHEAD;
            self.rows.push(Row { number, text, is_match });
        }
    }
}

/// Of a long line, the bytes that [`clip`] looks at, given where its match starts.
pub(super) fn window(column: usize) -> std::ops::Range<usize> {
    column.saturating_sub(4 * LINE_CHARS + 8)..column + 4 * LINE_CHARS + 8
}

/// Cuts a line, given as its [`window`], down to the part around its match.
pub(super) fn clip(bytes: &[u8], column: usize) -> String {
    let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let text = String::from_utf8_lossy(bytes);
    let length = text.chars().count();
    if length <= LINE_CHARS {
        return text.into_owned();
    }
    let before = &bytes[..bytes.len().min(column - window(column).start)];
    let start = String::from_utf8_lossy(before).chars().count().saturating_sub(LEAD_CHARS).min(length - LINE_CHARS);
    let mut shown: Vec<char> = text.chars().skip(start).take(LINE_CHARS).collect();
    if start > 0 {
        shown[0] = '…';
    }
    if start + LINE_CHARS < length {
        shown[LINE_CHARS - 1] = '…';
    }
    shown.into_iter().collect()
}

pub(super) struct Page<'a> {
    search: Search<'a>,
    pub root: Root,
    /// The first files in the order of the result. Only names are ordered by time.
    files: BTreeMap<(Reverse<Modified>, Vec<u8>), Hits>,
    kept_results: usize,
    kept_bytes: usize,
    results: usize,
    lines: usize,
    pub unreadable: usize,
    pub oversized: Vec<Vec<u8>>,
}

impl<'a> Page<'a> {
    pub(super) fn new(search: Search<'a>, root: Root) -> Self {
        let (files, kept_results, kept_bytes, results, lines, unreadable, oversized) = Default::default();
        Self { search, root, files, kept_results, kept_bytes, results, lines, unreadable, oversized }
    }

    fn end(&self) -> usize {
        self.search.query.offset.saturating_add(self.search.query.limit)
    }

    pub(super) fn quota(&self) -> Quota {
        let query = self.search.query;
        Quota { matches: if query.listing == Listing::Lines { self.end() } else { 0 }, context: query.context as u64 }
    }

    /// The same for one file, which needs no lines if it comes after a full page.
    pub(super) fn quota_for(&self, path: &[u8]) -> Quota {
        let is_late =
            self.kept_results >= self.end() && self.files.last_key_value().is_some_and(|((_, last), _)| **last < *path);
        if is_late { Quota { matches: 0, context: 0 } } else { self.quota() }
    }

    /// Paths are relative to the root's directory.
    pub(super) fn add_hits(&mut self, path: Vec<u8>, hits: Hits) -> Result<(), ToolError> {
        if hits.count == 0 || self.search.is_credential(&self.root.join(&path)) {
            return Ok(());
        }
        self.insert(Modified::default(), path, hits)
    }

    pub(super) fn add_name(&mut self, path: Vec<u8>, modified: Modified) -> Result<(), ToolError> {
        let query = self.search.query;
        let is_left_out =
            [&query.overrides, &query.narrowing].iter().any(|globs| globs.matched(as_path(&path), false).is_ignore());
        if is_left_out { Ok(()) } else { self.insert(modified, path, Hits::default()) }
    }

    fn results_in(&self, hits: &Hits) -> usize {
        if self.search.query.listing == Listing::Lines { hits.count } else { 1 }
    }

    fn insert(&mut self, modified: Modified, path: Vec<u8>, mut hits: Hits) -> Result<(), ToolError> {
        let results = self.results_in(&hits);
        hits.bytes += path.len() + ROW_OVERHEAD;
        self.lines += hits.count;
        self.results += results;
        self.kept_results += results;
        self.kept_bytes += hits.bytes;
        self.files.insert((Reverse(modified), path), hits);
        while let Some((results, bytes)) =
            self.files.last_key_value().map(|(_, last)| (self.results_in(last), last.bytes))
            && self.kept_results - results >= self.end()
        {
            self.files.pop_last();
            self.kept_results -= results;
            self.kept_bytes -= bytes;
        }
        if self.kept_bytes > MAX_KEPT_BYTES {
            return Err(tool_error(
                "This page is too deep in the results to reach. Narrow the search, or lower `offset`, `limit` or `context`.",
            ));
        }
        Ok(())
    }

    /// A path as the caller spelled its start, so that other tools take it as it is.
    fn shown(&self, path: &[u8]) -> String {
        let (start, path) = (self.search.query.path.as_str(), String::from_utf8_lossy(path));
        match start.trim_end_matches('/') {
            _ if self.root.file.is_some() => start.into(),
            "." if !path.starts_with('~') => path.into(),
            directory => format!("{directory}/{path}"),
        }
    }

    pub(super) fn finish(self) -> ToolResult {
        let query = self.search.query;
        let mut room = Room { results: query.limit, chars: PAGE_CHARS, taken: 0 };
        let files = self.files.iter().skip(query.offset).map(|((_, path), hits)| (self.shown(path), hits.count));
        let files = files.take_while(|(path, _)| room.take(json!(path).to_string().len() + 12));
        let (name, listed, total) = match query.listing {
            Listing::Counts => {
                ("counts", files.map(|(path, count)| (path, count.into())).collect::<Map<_, _>>().into(), self.lines)
            }
            Listing::MatchingFiles | Listing::Names => ("files", files.map(|(path, _)| path).collect(), self.results),
            Listing::Lines => ("matches", Value::Array(self.matches(&mut room)), self.results),
        };
        let next_offset = query.offset.saturating_add(room.taken);
        let mut result = json!({"total_count": total, name: listed, "truncated": next_offset < self.results});
        if next_offset < self.results {
            result["next_offset"] = next_offset.into();
        }
        if let Some(warning) = self.warning() {
            result["warning"] = warning.into();
        }
        Ok(tool_result(result))
    }

    fn matches(&self, room: &mut Room) -> Vec<Value> {
        let (mut skip, context) = (self.search.query.offset, self.search.query.context as u64);
        let mut listed: Vec<Value> = Vec::new();
        for ((_, path), hits) in &self.files {
            let (path, mut next_row) = (self.shown(path), 0);
            for (index, found) in hits.rows.iter().enumerate().filter(|(_, row)| row.is_match).skip(skip) {
                let start = hits.rows.partition_point(|row| row.number + context < found.number).max(next_row);
                let end = hits.rows.partition_point(|row| row.number <= found.number + context);
                let as_context =
                    |row: &Row| json!({"path": path, "line": row.number, "content": row.text, "context": true});
                let added: Vec<Value> = hits.rows[start..end].iter().map(as_context).collect();
                if !room.take(added.iter().map(|row| row.to_string().chars().count() + 1).sum()) {
                    return listed;
                }
                listed.extend(added);
                next_row = end;
                // It may have been listed already, as context of the match before.
                if let Some(Value::Object(row)) = listed.iter_mut().nth_back(end - index - 1) {
                    row.remove("context");
                }
            }
            skip = skip.saturating_sub(hits.count);
        }
        listed
    }

    fn warning(&self) -> Option<String> {
        let unreadable =
            (self.unreadable > 0).then(|| format!("{} files or directories could not be read.", self.unreadable));
        let oversized = self.oversized.iter().min().map(|path| {
            let (count, example) = (self.oversized.len(), self.shown(path));
            format!(
                "{count} files, such as {example}, are too large to search without ripgrep; use grep in the terminal."
            )
        });
        unreadable.into_iter().chain(oversized).reduce(|first, second| format!("{first} {second}"))
    }
}

struct Room {
    results: usize,
    chars: usize,
    taken: usize,
}

impl Room {
    /// The first result always fits, so that paging moves on.
    fn take(&mut self, chars: usize) -> bool {
        let fits = self.taken < self.results && (chars <= self.chars || self.taken == 0);
        self.chars = self.chars.saturating_sub(chars);
        self.taken += usize::from(fits);
        fits
    }
}

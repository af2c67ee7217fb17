//! The search without ripgrep: files are brought to the host, a batch at a time, and matched there.

use std::hash::{BuildHasher, RandomState};
use std::io;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use memchr::memmem;
use toolyard_environments::quote;
use toolyard_protocol::{ToolError, tool_error};

use super::page::{Hits, Page, Quota, clip, window};
use super::query::{Listing, Query};
use super::records::{NameReader, STAT};
use super::{Search, walk};

const MAX_TOTAL_BYTES: usize = 256 << 20;
/// Each pass takes this much of each file that the pass before could not finish, this many files at a time.
/// So little of a large binary file travels, and no trip is large.
const PASSES: [(usize, usize); 3] = [(32 << 10, 256), (1 << 20, 8), (32 << 20, 1)];
const NAMES_PER_TRIP: usize = 2_048;

pub(super) fn too_much(limit: &str) -> ToolError {
    tool_error(format!(
        "Without ripgrep, a search covers at most {limit}. Narrow `path`, add `file_glob`, or install ripgrep where commands run."
    ))
}

pub(super) async fn search(search: Search<'_>, page: &mut Page<'_>) -> Result<(), ToolError> {
    if search.query.listing == Listing::Names {
        return list_names(search, page).await;
    }
    let scanner = Scanner::new(search.query, page.quota())?;
    let mut files = walk::files(search, page).await?;
    files.retain(|path| !search.is_credential(&page.root.join(path)));
    let mut transferred = 0;
    for (most_bytes, files_per_trip) in PASSES {
        for batch in std::mem::take(&mut files).chunks(files_per_trip) {
            let marker = marker();
            let operands: String = batch.iter().map(|path| format!(" {marker} ./{}", quote(path))).collect();
            let source = format!("head -c {}{operands} {marker}; [ $? -le 1 ]", most_bytes + 1);
            let output = search.run_in(&page.root, &source).await?;
            transferred += output.len();
            if transferred > MAX_TOTAL_BYTES {
                return Err(too_much(&format!("{} MiB", MAX_TOTAL_BYTES >> 20)));
            }
            let scanner = scanner.clone();
            let scans = tokio::task::spawn_blocking(move || scanner.scan_all(&output, &marker, most_bytes)).await??;
            if scans.len() != batch.len() {
                return Err(tool_error(
                    "The files could not be fetched with `head`. Install ripgrep where commands run.",
                ));
            }
            for (path, scan) in batch.iter().zip(scans) {
                match scan {
                    Scan::Done(hits) => page.add_hits(path.clone(), hits)?,
                    Scan::Longer => files.push(path.clone()),
                    Scan::Unreadable => page.unreadable += 1,
                }
            }
        }
    }
    page.oversized = files;
    Ok(())
}

async fn list_names(search: Search<'_>, page: &mut Page<'_>) -> Result<(), ToolError> {
    let mut reader = NameReader::default();
    for batch in walk::files(search, page).await?.chunks(NAMES_PER_TRIP) {
        let operands: String = batch.iter().map(|path| format!(" ./{}", quote(path))).collect();
        let source = format!("{STAT}\n\"${{stat[@]}}\"{operands}; [ $? -le 1 ]");
        reader.push(&search.run_in(&page.root, &source).await?, page)?;
    }
    reader.finish(page)
}

/// A random spelling of `/dev/null`. The heading that `head` prints for it parts two files, and no content can fake it.
fn marker() -> String {
    let bits = RandomState::new().hash_one(());
    let steps: String = (0..48).map(|bit| if bits >> bit & 1 == 0 { "/" } else { "./" }).collect();
    format!("/dev/{steps}null")
}

enum Scan {
    Done(Hits),
    /// It is text so far, and there is more of it.
    Longer,
    Unreadable,
}

#[derive(Clone)]
struct Scanner {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    quota: Quota,
}

impl Scanner {
    fn new(query: &Query, quota: Quota) -> Result<Self, ToolError> {
        let (mut matcher, mut searcher) = (RegexMatcherBuilder::new(), SearcherBuilder::new());
        matcher.multi_line(true).line_terminator(Some(b'\n'));
        searcher.binary_detection(BinaryDetection::quit(0)).before_context(query.context).after_context(query.context);
        if query.allows_crlf() {
            matcher.crlf(true);
            searcher.line_terminator(LineTerminator::crlf());
        }
        let matcher = matcher.build(&query.pattern).map_err(|cause| {
            let advice = "Escape ( [ { . * + ? with a backslash to match them as text. A match cannot span lines, and \
                look-around and backreferences are not supported. To find files by name, use target \"files\".";
            tool_error(format!("The pattern is not a valid regular expression: {cause}\n{advice}"))
        })?;
        Ok(Self { matcher, searcher, quota })
    }

    fn scan_all(&self, output: &[u8], marker: &str, most_bytes: usize) -> io::Result<Vec<Scan>> {
        let heading = format!("==> {marker} <==\n");
        let starts: Vec<usize> = memmem::find_iter(output, &heading).collect();
        let mut searcher = self.searcher.build();
        let scan = |pair: &[usize]| {
            // The newline before each heading is `head`'s own.
            let section = output.get(pair[0] + heading.len()..pair[1] - 1).unwrap_or_default();
            let Some(name_end) = memmem::find(section, b" <==\n") else { return Ok(Scan::Unreadable) };
            let content = &section[name_end + 5..];
            let is_utf16 = content.starts_with(b"\xFF\xFE") || content.starts_with(b"\xFE\xFF");
            if content.len() > most_bytes && (is_utf16 || memchr::memchr(0, content).is_none()) {
                return Ok(Scan::Longer);
            }
            let mut sink = Gatherer { scanner: self, hits: Hits::default() };
            searcher.search_reader(&self.matcher, content, &mut sink)?;
            Ok(Scan::Done(sink.hits))
        };
        starts.windows(2).map(scan).collect()
    }
}

struct Gatherer<'a> {
    scanner: &'a Scanner,
    hits: Hits,
}

fn clipped(line: &[u8], column: usize) -> String {
    clip(&line[window(column).start..window(column).end.min(line.len())], column)
}

impl Sink for Gatherer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let (Scanner { matcher, quota, .. }, line) = (self.scanner, found.bytes());
        let column = || matcher.find(line).ok().flatten().map_or(0, |first| first.start());
        self.hits.push(*quota, found.line_number().unwrap_or(0), true, || clipped(line, column()));
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        self.hits.push(self.scanner.quota, near.line_number().unwrap_or(0), false, || clipped(near.bytes(), 0));
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.hits = Hits::default();
        Ok(false)
    }
}

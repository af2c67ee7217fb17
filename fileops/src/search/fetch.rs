//! Brings files to the host, a batch at a time, to be matched there. It needs only `head` and `stat`.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use memchr::memmem;
use toolyard_environments::{compact_script, quote};

use super::caller::off_thread;
use super::error::SearchError;
use super::odd::Oddities;
use super::page::{Page, RelativePath};
use super::records::{NameReader, Reader};
use super::scan::{Content, Scan, Scanner, View};

pub(super) const STAT: &str = include_str!("stat.sh");
pub(super) const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_TOTAL_BYTES: usize = 256 << 20;
const NAMES_PER_TRIP: usize = 2_048;

/// One round of fetching, for the files that the round before could not finish.
struct Round {
    bytes_per_file: usize,
    files_per_trip: usize,
}

/// With these rounds, little of a large binary file travels, and no trip is large.
const ROUNDS: [Round; 3] = [
    Round { bytes_per_file: 32 << 10, files_per_trip: 256 },
    Round { bytes_per_file: 1 << 20, files_per_trip: 8 },
    Round { bytes_per_file: MAX_FILE_BYTES, files_per_trip: 1 },
];

/// What happens when a search has fetched as much as it may.
#[derive(Clone, Copy)]
pub(super) enum AtLimit {
    Fail,
    /// The remaining files are named as not fetched.
    Warn,
}

/// Adds these files to the page, by their times.
pub(super) async fn list_names(page: &mut Page<'_>, files: &[RelativePath]) -> Result<(), SearchError> {
    let mut reader = NameReader::default();
    for batch in files.chunks(NAMES_PER_TRIP) {
        let operands: String = batch.iter().map(|path| format!(" ./{}", quote(path))).collect();
        // Exit code 1 means that a file has gone since it was listed.
        let source = format!("{}\"${{stat[@]}}\"{operands}; [ $? -le 1 ]", compact_script(STAT));
        let output = page.caller.run_in(&page.root, &source).await?;
        reader.push(&output, page)?;
    }
    reader.finish(page)
}

/// Compiles the page's pattern for matching on the host.
pub(super) async fn scanner(page: &Page<'_>, view: View) -> Result<Arc<Scanner>, SearchError> {
    let pattern = page.query.pattern.clone();
    let quota = page.quota();
    let clipper = page.clipper.clone();
    off_thread(move || Scanner::new(&pattern, view, quota, clipper).map(Arc::new)).await
}

/// Fetches these files, and adds what matches in them to the page.
pub(super) async fn match_files(
    page: &mut Page<'_>,
    scanner: &Arc<Scanner>,
    mut files: Vec<RelativePath>,
    at_limit: AtLimit,
) -> Result<(), SearchError> {
    files.retain(|path| page.takes(path));
    let mut fetched_bytes = 0;
    for round in ROUNDS {
        for batch in std::mem::take(&mut files).chunks(round.files_per_trip) {
            if fetched_bytes > MAX_TOTAL_BYTES {
                if let AtLimit::Fail = at_limit {
                    return Err(SearchError::TooMuchWithoutRipgrep(format!("{} MiB", MAX_TOTAL_BYTES >> 20)));
                }
                files.extend_from_slice(batch);
                continue;
            }
            let fetched = Fetched::fetch(page, batch, round.bytes_per_file).await?;
            fetched_bytes += fetched.output.len();
            let batch_scanner = Arc::clone(scanner);
            let scans = off_thread(move || fetched.scan(&batch_scanner)).await?;
            if scans.len() != batch.len() {
                return Err(SearchError::Garbled("head"));
            }
            for (path, scan) in batch.iter().cloned().zip(scans) {
                files.extend(record(page, scanner.view(), path, scan)?);
            }
        }
    }
    page.unfetched.extend(files);
    Ok(())
}

/// Adds what became of a file to the page. Returns the file if more of it is needed.
fn record(
    page: &mut Page<'_>,
    view: View,
    path: RelativePath,
    scan: Scan,
) -> Result<Option<RelativePath>, SearchError> {
    match scan {
        Scan::Searched { hits, oddities } => {
            page.add_hits(path.clone(), hits)?;
            if view != View::AsStored {
                page.decoded.insert(path);
            } else if oddities != Oddities::default() {
                page.odd_fetched.push((path, oddities));
            }
        }
        Scan::NotText { bytes_match: true } => _ = page.binary_matches.insert(path),
        Scan::NotText { bytes_match: false } => {}
        Scan::Longer => return Ok(Some(path)),
        Scan::Unreadable => page.unreadable += 1,
    }
    Ok(None)
}

/// The starts of several files, as `head` printed them.
struct Fetched {
    output: Vec<u8>,
    /// The heading that stands before each file and after the last.
    separator: String,
    bytes_per_file: usize,
}

impl Fetched {
    async fn fetch(page: &Page<'_>, files: &[RelativePath], bytes_per_file: usize) -> Result<Self, SearchError> {
        let empty_file = random_spelling_of_dev_null();
        let operands: String = files.iter().map(|path| format!(" {empty_file} ./{}", quote(path))).collect();
        // One byte more shows whether a file goes on. Exit code 1 means that some file could not be read.
        let source = format!("head -c {}{operands} {empty_file}; [ $? -le 1 ]", bytes_per_file + 1);
        let output = page.caller.run_in(&page.root, &source).await?;
        Ok(Self { output, separator: format!("==> {empty_file} <==\n"), bytes_per_file })
    }

    fn scan(&self, scanner: &Scanner) -> Result<Vec<Scan>, SearchError> {
        const HEADING_END: &[u8] = b" <==\n";
        let separators: Vec<usize> = memmem::find_iter(&self.output, &self.separator).collect();
        let mut searcher = scanner.searcher();
        let mut scans = Vec::new();
        for pair in separators.windows(2) {
            // The newline before each heading is `head`'s own.
            let section = self.output.get(pair[0] + self.separator.len()..pair[1] - 1).unwrap_or_default();
            let Some(name_end) = memmem::find(section, HEADING_END) else {
                scans.push(Scan::Unreadable);
                continue;
            };
            let bytes = &section[name_end + HEADING_END.len()..];
            scans.push(scanner.scan(&mut searcher, Content { bytes, is_whole: bytes.len() <= self.bytes_per_file })?);
        }
        Ok(scans)
    }
}

/// The heading that `head` prints for this path parts two files, and no content can fake it.
fn random_spelling_of_dev_null() -> String {
    let bits = RandomState::new().hash_one(());
    let steps: String = (0..48).map(|bit| if (bits >> bit) & 1 == 0 { "/" } else { "./" }).collect();
    format!("/dev/{steps}null")
}

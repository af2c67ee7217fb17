//! Counts every result and keeps only those that can reach the page, whatever order files arrive in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::caller::{Caller, Root, as_path};
use super::error::SearchError;
use super::findings::{Findings, Lead, LineMatch, Obstacle, Results};
use super::hits::{Hits, LineKind, MAX_KEPT_BYTES, OVERHEAD_BYTES, Quota};
use super::odd::Oddities;
use super::query::Query;
use super::request::Listing;
use super::snippet::Clipper;

/// How many files a lead names.
pub(super) const MAX_LEAD_PATHS: usize = 10;

/// A path that is relative to the root's directory.
pub(super) type RelativePath = Vec<u8>;

/// When a file was last changed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Modified {
    pub(super) seconds: i64,
    pub(super) nanoseconds: u32,
}

/// Sorts files as a result lists them. Only names are given a time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    newest_first: Reverse<Modified>,
    path: RelativePath,
}

pub(super) struct Page<'a> {
    pub(super) caller: Caller<'a>,
    pub(super) query: &'a Query,
    pub(super) clipper: Clipper,
    /// The root is known once the first script has answered.
    pub(super) root: Root,
    /// The first files of the result.
    files: BTreeMap<Position, Hits>,
    kept_results: usize,
    kept_bytes: usize,
    pub(super) total_results: usize,
    total_lines: usize,
    pub(super) unreadable: usize,
    pub(super) unfetched: BTreeSet<RelativePath>,
    /// The files that a listed line shows to be odd.
    pub(super) odd_matches: BTreeSet<RelativePath>,
    /// The odd files among those that were fetched.
    pub(super) odd_fetched: Vec<(RelativePath, Oddities)>,
    /// The files that have been searched as decoded text. Their hits as stored do not count.
    pub(super) decoded: BTreeSet<RelativePath>,
    /// The binary files whose start matches.
    pub(super) binary_matches: BTreeSet<RelativePath>,
}

impl<'a> Page<'a> {
    pub(super) fn new(caller: Caller<'a>, query: &'a Query) -> Self {
        Self {
            caller,
            query,
            clipper: Clipper { secrets: caller.context.host().secrets() },
            root: Root::default(),
            files: BTreeMap::new(),
            kept_results: 0,
            kept_bytes: 0,
            total_results: 0,
            total_lines: 0,
            unreadable: 0,
            unfetched: BTreeSet::new(),
            odd_matches: BTreeSet::new(),
            odd_fetched: Vec::new(),
            decoded: BTreeSet::new(),
            binary_matches: BTreeSet::new(),
        }
    }

    /// An empty page for the same search of the same root.
    pub(super) fn afresh(&self) -> Self {
        Self { root: self.root.clone(), ..Self::new(self.caller, self.query) }
    }

    /// How many results there are up to the end of the page.
    fn end(&self) -> usize {
        self.query.offset.saturating_add(self.query.limit)
    }

    pub(super) fn quota(&self) -> Quota {
        let matches = if self.query.listing == Listing::Lines { self.end() } else { 0 };
        Quota { matches, context: self.query.context as u64 }
    }

    /// The quota of one file, which needs no lines if it comes after a full page.
    pub(super) fn quota_for(&self, path: &[u8]) -> Quota {
        let comes_last = self.files.last_key_value().is_some_and(|(last, _)| *last.path < *path);
        if comes_last && self.kept_results >= self.end() { Quota::default() } else { self.quota() }
    }

    /// Whether a file's content may be searched and is still to be counted.
    pub(super) fn takes(&self, path: &[u8]) -> bool {
        !self.decoded.contains(path) && !self.caller.is_credential(&self.root.join(path))
    }

    pub(super) fn add_hits(&mut self, path: RelativePath, hits: Hits) -> Result<(), SearchError> {
        if hits.count == 0 || !self.takes(&path) {
            return Ok(());
        }
        if hits.has_odd_line && self.query.listing == Listing::Lines {
            self.odd_matches.insert(path.clone());
        }
        self.insert(Position { newest_first: Reverse(Modified::default()), path }, hits)
    }

    pub(super) fn add_name(&mut self, path: RelativePath, modified: Modified) -> Result<(), SearchError> {
        let is_selected = !self.query.selection.compiled.matched(as_path(&path), false).is_ignore();
        if !is_selected || self.query.name_test.as_ref().is_some_and(|test| !test.passes(&path)) {
            return Ok(());
        }
        self.insert(Position { newest_first: Reverse(modified), path }, Hits::default())
    }

    fn results_in(&self, hits: &Hits) -> usize {
        if self.query.listing == Listing::Lines { hits.count } else { 1 }
    }

    fn insert(&mut self, position: Position, mut hits: Hits) -> Result<(), SearchError> {
        let results = self.results_in(&hits);
        hits.bytes += position.path.len() + OVERHEAD_BYTES;
        self.total_lines += hits.count;
        self.total_results += results;
        self.kept_results += results;
        self.kept_bytes += hits.bytes;
        self.files.insert(position, hits);
        self.drop_files_past_the_page();
        if self.kept_bytes > MAX_KEPT_BYTES {
            return Err(SearchError::PageTooDeep);
        }
        Ok(())
    }

    fn drop_files_past_the_page(&mut self) {
        while let Some(last) = self.files.values().next_back() {
            let results_before_last = self.kept_results - self.results_in(last);
            if results_before_last < self.end() {
                return;
            }
            self.kept_results = results_before_last;
            self.kept_bytes -= last.bytes;
            self.files.pop_last();
        }
    }

    /// A path as the caller spelled its start.
    pub(super) fn shown(&self, path: &[u8]) -> String {
        if self.root.file.is_some() {
            return self.query.path.clone();
        }
        let path = String::from_utf8_lossy(path);
        match self.query.path.trim_end_matches('/') {
            // Without its `./`, a name that starts with `~` would mean a home directory.
            "." if !path.starts_with('~') => path.into(),
            directory => format!("{directory}/{path}"),
        }
    }

    pub(super) fn findings(&self) -> Findings {
        let on_page = self.files.iter().skip(self.query.offset).take(self.query.limit);
        let counts = on_page.map(|(position, hits)| (self.shown(&position.path), hits.count));
        let results = match self.query.listing {
            Listing::Lines => Results::Lines(self.line_matches()),
            Listing::Counts => Results::Counts(counts.collect()),
            Listing::MatchingFiles | Listing::Names => Results::Files(counts.map(|(path, _)| path).collect()),
        };
        let mut leads = Vec::new();
        if self.total_results == 0 && !self.binary_matches.is_empty() {
            let paths = self.binary_matches.iter().take(MAX_LEAD_PATHS).map(|path| self.shown(path)).collect();
            leads.push(Lead { obstacle: Obstacle::Binary, paths });
        }
        Findings {
            results,
            total_results: self.total_results,
            total_lines: self.total_lines,
            folders: Vec::new(),
            folders_are_partial: false,
            unreadable: self.unreadable,
            unfetched: self.unfetched.iter().map(|path| self.shown(path)).collect(),
            leads,
        }
    }

    fn line_matches(&self) -> Vec<LineMatch> {
        let context = self.query.context as u64;
        let mut to_skip = self.query.offset;
        let mut matches = Vec::new();
        for (position, hits) in &self.files {
            let path = self.shown(&position.path);
            let matching = hits.rows.iter().filter(|row| row.kind == LineKind::Match).map(|row| row.line.number);
            let mut first_unlisted = 0;
            for number in matching.skip(to_skip).take(self.query.limit - matches.len()) {
                let start = hits.rows.partition_point(|row| row.line.number + context < number);
                let end = hits.rows.partition_point(|row| row.line.number <= number + context);
                let lines = hits.rows[start.max(first_unlisted)..end].iter().map(|row| row.line.clone()).collect();
                matches.push(LineMatch { path: path.clone(), number, lines });
                first_unlisted = end;
            }
            to_skip = to_skip.saturating_sub(hits.count);
        }
        matches
    }
}

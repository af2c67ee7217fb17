//! Matches the content of one file on the host, with ripgrep's crates.

use std::io;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::error::SearchError;
use super::hits::{Hits, LineKind, Quota};
use super::odd::{Oddities, has_utf16_bom};
use super::pattern::Pattern;
use super::snippet::Clipper;
use crate::formats::text;

/// What is matched against the pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    /// The file's bytes, as ripgrep takes them.
    AsStored,
    /// The text that a reader of the file is shown. A file with NULs is left alone.
    Decoded,
    /// That text, also for a file with NULs, unless it is binary.
    DecodedWithNuls,
}

/// The first bytes of a file, or all of them.
#[derive(Clone, Copy)]
pub(super) struct Content<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) is_whole: bool,
}

/// What became of one file.
pub(super) enum Scan {
    Searched {
        hits: Hits,
        oddities: Oddities,
    },
    /// The file has no text in the view that was asked for.
    NotText {
        bytes_match: bool,
    },
    /// The file is text so far, and there is more of it.
    Longer,
    Unreadable,
}

pub(super) struct Scanner {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    view: View,
    quota: Quota,
    clipper: Clipper,
}

impl Scanner {
    /// Compiles the pattern, which can take a while.
    pub(super) fn new(pattern: &Pattern, view: View, quota: Quota, clipper: Clipper) -> Result<Self, SearchError> {
        let context = quota.context as usize;
        let mut searcher = SearcherBuilder::new();
        searcher.line_terminator(pattern.line_terminator()).multi_line(pattern.spans_lines);
        searcher.before_context(context).after_context(context);
        if view == View::AsStored {
            searcher.binary_detection(BinaryDetection::quit(0));
        }
        Ok(Self { matcher: pattern.matcher()?, searcher, view, quota, clipper })
    }

    pub(super) fn view(&self) -> View {
        self.view
    }

    pub(super) fn searcher(&self) -> Searcher {
        self.searcher.build()
    }

    pub(super) fn scan(&self, searcher: &mut Searcher, content: Content) -> io::Result<Scan> {
        let oddities = Oddities::of_file(content.bytes);
        if self.view == View::AsStored {
            if oddities.nuls {
                return Ok(Scan::Searched { hits: Hits::default(), oddities });
            }
            if !content.is_whole {
                return Ok(Scan::Longer);
            }
            return Ok(Scan::Searched { hits: self.hits_in(searcher, content.bytes)?, oddities });
        }
        if oddities.nuls && self.view == View::Decoded {
            return Ok(Scan::NotText { bytes_match: false });
        }
        let Some((text, _)) = text::decode(content.bytes) else {
            let bytes_match = !has_utf16_bom(content.bytes) && self.matcher.is_match(content.bytes) == Ok(true);
            return Ok(Scan::NotText { bytes_match });
        };
        if !content.is_whole {
            return Ok(Scan::Longer);
        }
        Ok(Scan::Searched { hits: self.hits_in(searcher, text.as_bytes())?, oddities })
    }

    fn hits_in(&self, searcher: &mut Searcher, bytes: &[u8]) -> io::Result<Hits> {
        let mut sink = HitSink { scanner: self, hits: Hits::new(self.quota) };
        searcher.search_reader(&self.matcher, bytes, &mut sink)?;
        Ok(sink.hits)
    }
}

/// Collects what the searcher finds in one file.
struct HitSink<'a> {
    scanner: &'a Scanner,
    hits: Hits,
}

impl Sink for HitSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let Scanner { matcher, clipper, .. } = self.scanner;
        let mut column = matcher.find(found.bytes()).ok().flatten().map_or(0, |first| first.start());
        // A match that spans lines comes as all of them together.
        for (line, number) in found.lines().zip(found.line_number().unwrap_or(1)..) {
            self.hits.push(number, LineKind::Match, &clipper.window(line, column.min(line.len())), clipper);
            column = 0;
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        let clipper = &self.scanner.clipper;
        self.hits.push(near.line_number().unwrap_or(1), LineKind::Context, &clipper.window(near.bytes(), 0), clipper);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.hits = Hits::default();
        Ok(false)
    }
}

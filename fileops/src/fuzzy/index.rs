//! Finds the lines that have a key or a word, without reading the others.

use std::ops::Range;

/// One occurrence of a text. Texts can share a hash, so the caller still checks the line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    hash: u32,
    rank: u32,
}

impl Entry {
    pub(crate) fn rank(&self) -> usize {
        self.rank as usize
    }
}

/// Entries sorted by hash and then by rank, so that those of one text are a slice in the file's order.
pub(super) struct Index(Vec<Entry>);

impl Index {
    /// Indexes texts, each given with the rank of its line.
    pub(super) fn new<'a>(texts: impl Iterator<Item = (usize, &'a [u8])>) -> Self {
        let mut entries: Vec<Entry> = texts.map(|(rank, text)| Entry { hash: hash(text), rank: rank as u32 }).collect();
        entries.sort_unstable();
        entries.dedup();
        Self(entries)
    }

    pub(super) fn get(&self, text: &[u8]) -> &[Entry] {
        let hash = hash(text);
        let start = self.0.partition_point(|entry| entry.hash < hash);
        let end = self.0.partition_point(|entry| entry.hash <= hash);
        &self.0[start..end]
    }
}

/// Narrows the entries of one text to a range of ranks.
pub(super) fn within(entries: &[Entry], ranks: Range<usize>) -> &[Entry] {
    let start = entries.partition_point(|entry| entry.rank() < ranks.start);
    let end = entries.partition_point(|entry| entry.rank() < ranks.end);
    &entries[start..end.max(start)]
}

/// The runs of ASCII letters, digits and underscores in a text. Other scripts have no reliable word boundaries.
pub(super) fn words(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().split(|byte| *byte != b'_' && !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// FNV-1a. A collision costs only time, and the work on a file is capped.
fn hash(text: &[u8]) -> u32 {
    text.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

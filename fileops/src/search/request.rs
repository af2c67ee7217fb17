//! What a search is asked for.

/// What a search lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    /// The lines that match.
    Lines,
    /// The files that have such a line.
    MatchingFiles,
    /// Those files, each with its number of matching lines.
    Counts,
    /// The files whose name matches.
    Names,
}

/// A search as it was typed.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) listing: Listing,
    /// A regular expression, or a glob when names are listed.
    pub(crate) pattern: String,
    /// The directory or file to search.
    pub(crate) path: String,
    /// A glob that files must match. An empty one lets all pass.
    pub(crate) file_glob: String,
    /// The most results to give.
    pub(crate) limit: usize,
    /// How many results to skip.
    pub(crate) offset: usize,
    /// How many lines to give on each side of a match.
    pub(crate) context: usize,
}

//! What a search gives back. Paths start as the request spelled them, so that they can be used as they are.

/// The answer to a search.
pub(crate) struct Findings {
    /// The results from the request's offset on, up to its limit.
    pub(crate) results: Results,
    /// How many results the whole search has.
    pub(crate) total_results: usize,
    /// How many lines match in the whole search.
    pub(crate) total_lines: usize,
    /// The folders whose name matches, when names are listed. Each ends in a slash.
    pub(crate) folders: Vec<String>,
    /// Whether more folders may match than are given.
    pub(crate) folders_are_partial: bool,
    /// How many files and directories could not be read.
    pub(crate) unreadable: usize,
    /// The files that had to be fetched to be searched, and were too large or too many for that.
    pub(crate) unfetched: Vec<String>,
    /// What stood in the way of a search that found nothing.
    pub(crate) leads: Vec<Lead>,
}

pub(crate) enum Results {
    Lines(Vec<LineMatch>),
    Files(Vec<String>),
    Counts(Vec<(String, usize)>),
}

impl Results {
    /// The paths of a listing of files.
    pub(super) fn into_files(self) -> Vec<String> {
        match self {
            Self::Files(paths) => paths,
            Self::Lines(_) | Self::Counts(_) => Vec::new(),
        }
    }
}

/// One matching line.
pub(crate) struct LineMatch {
    pub(crate) path: String,
    /// The line's number, from 1.
    pub(crate) number: u64,
    /// The line and its context, without the lines that the match before it has already given.
    pub(crate) lines: Vec<Line>,
}

/// A line of a file, masked and cut to a length that can be shown.
#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) text: String,
}

/// Something that kept a search from finding anything, and the first of the files that it would find otherwise.
pub(crate) struct Lead {
    pub(crate) obstacle: Obstacle,
    pub(crate) paths: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// The text is there in another letter case.
    LetterCase,
    /// The text is there with its accents composed otherwise.
    Accents,
    /// The pattern is there as plain text, but means something else as a regular expression.
    SpecialCharacters,
    /// The pattern separates its alternatives with `\|`, as `grep` does.
    GrepAlternatives,
    /// The pattern matches only if it may span lines.
    LineBreaks,
    /// The request's file glob leaves the files out.
    FileGlob,
    /// The pattern for names matches as a regular expression, but not as a glob.
    RegexForGlob,
    /// The glob matches part of a name, or in another letter case, or at another depth.
    NameDiffers,
    /// The directory that a glob starts with does not exist. The lead's one path is that directory.
    MissingDirectory,
    Hidden,
    Ignored,
    /// The files lie behind symbolic links.
    Linked,
    Binary,
    /// The files are documents, whose text a search cannot see. They need not match.
    Documents,
    /// More than one of letter case, hiding, ignoring and links.
    Several,
    /// A wider search did not finish, so any of the other obstacles may be in the way.
    Unchecked,
}

//! What `search_files` says about errors, skipped files and searches that found nothing.

use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use crate::search::{Findings, Input, Lead, Obstacle, SearchError};
use crate::tools::wording::kind_of_fault;

const UNCHECKED: &str = "Hidden and ignored files and symbolic links were not searched; give one as `path` to search it. \
                         Letter case counts, and names are matched by a glob such as *word*.";

/// Adds what to try to the cause of a failed search.
pub(super) fn error(cause: SearchError) -> ToolError {
    let (kind, advice) = match &cause {
        SearchError::UnusableInput(input) => {
            let name = match input {
                Input::Pattern => "pattern",
                Input::Path => "path",
                Input::FileGlob => "file_glob",
            };
            return tool_error(format!("`{name}` {cause}.")).with_kind(ErrorKind::InvalidArguments);
        }
        SearchError::Environment(fault) => return ToolError::from_source(kind_of_fault(fault), cause),
        SearchError::BadPattern(_) => (
            ErrorKind::InvalidArguments,
            " Escape ( [ { . * + ? with a backslash to match them as text. Look-around and backreferences are not \
             supported. To find files by name, use target \"files\".",
        ),
        SearchError::BadGlob(_) => (
            ErrorKind::InvalidArguments,
            " A glob is no regular expression: write *.py or src/**, and escape special characters with a backslash.",
        ),
        SearchError::NotFound(path) if path.contains(['*', '?']) => {
            (ErrorKind::NotFound, " Give a directory as `path` and the glob as `file_glob`.")
        }
        SearchError::NotFound(_) => (ErrorKind::NotFound, " Search a parent with target \"files\" to find it."),
        SearchError::PermissionDenied(_) => (ErrorKind::PermissionDenied, ""),
        SearchError::SpecialFile(_) => (ErrorKind::InvalidArguments, " Give a file or a directory."),
        SearchError::CredentialStore(_) => (ErrorKind::Blocked, ""),
        SearchError::PageTooDeep => {
            (ErrorKind::LimitReached, " Narrow the search, or lower `offset`, `limit` or `context`.")
        }
        SearchError::TooMuchWithoutRipgrep(_) => {
            (ErrorKind::LimitReached, " Narrow `path`, add `file_glob`, or install ripgrep where commands run.")
        }
        SearchError::TimedOut => (ErrorKind::TimedOut, " Narrow `path` or add `file_glob`."),
        SearchError::Cancelled => (ErrorKind::Cancelled, ""),
        SearchError::Garbled(_) => (ErrorKind::Failed, " Check which program has that name on the login PATH."),
        SearchError::ScriptFailed { .. } | SearchError::Matching(_) => (ErrorKind::Failed, ""),
    };
    tool_error(format!("{cause}.{advice}")).with_kind(kind).with_source(cause)
}

/// What a search could not cover, if anything.
pub(super) fn warning(findings: &Findings) -> Option<String> {
    let mut sentences = Vec::new();
    if findings.unreadable > 0 {
        sentences.push(format!("{} files or directories could not be read.", findings.unreadable));
    }
    if let Some(example) = findings.unfetched.first() {
        let count = findings.unfetched.len();
        sentences.push(format!(
            "{count} files, such as {example}, are too large to fetch, so matches in them may be missing; use grep in the \
             terminal."
        ));
    }
    if findings.folders_are_partial {
        sentences.push("More folders may match than are listed; narrow `path` or the glob.".into());
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// What kept a search from finding anything, if something did.
pub(super) fn hint(leads: &[Lead]) -> Option<String> {
    let sentences: Vec<String> = leads.iter().map(explained).collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn explained(lead: &Lead) -> String {
    const NAME_ONE: &str = "Give one, or its folder, as `path`.";
    let (finding, advice) = match lead.obstacle {
        Obstacle::LetterCase => ("The text is there in another letter case", "Start the pattern with (?i)."),
        Obstacle::Accents => {
            ("The text is there with its accents encoded otherwise", "Search for an ASCII part of it.")
        }
        Obstacle::SpecialCharacters => (
            "The pattern is a regular expression, but it is there as plain text",
            "Escape its special characters with a backslash.",
        ),
        Obstacle::GrepAlternatives => ("The pattern would match if \\| meant \"or\"", "Write a plain | for that."),
        Obstacle::LineBreaks => ("The pattern would match across lines", "Write \\n where the line breaks."),
        Obstacle::FileGlob => (
            "`file_glob` leaves out files that match",
            "It is a glob such as *.py or src/**, not a word or a regular expression, and letter case counts.",
        ),
        Obstacle::RegexForGlob => (
            "The pattern is a glob, but as a regular expression it would match",
            "Write a glob such as *.py or **/test_*.",
        ),
        Obstacle::NameDiffers => (
            "The pattern is a glob, and these names come close",
            "Write *word* for part of a name and **/ for any depth. Letter case counts.",
        ),
        Obstacle::MissingDirectory => {
            ("The glob starts with a directory that does not exist", "Write **/ for any depth.")
        }
        Obstacle::Hidden => ("Hidden files were skipped, and some match", NAME_ONE),
        Obstacle::Ignored => ("Ignored files (by .gitignore or the like) were skipped, and some match", NAME_ONE),
        Obstacle::Linked => ("Symbolic links were not followed, and some lead to a match", NAME_ONE),
        Obstacle::Binary => ("Binary files were skipped, and some match", "Use grep -a in the terminal."),
        Obstacle::Documents => ("The text of documents was not searched", "Use read_file on them."),
        Obstacle::Several => (
            "Hidden and ignored files and symbolic links were skipped, and some match, perhaps in another letter case",
            NAME_ONE,
        ),
        Obstacle::Unchecked => return UNCHECKED.into(),
    };
    format!("{finding}: {}. {advice}", lead.paths.join(", "))
}

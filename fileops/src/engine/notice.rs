//! What a caller should know about a read or an edit, beside its result.

use std::fmt;

/// Something unusual that happened on the way. Its `Display` is a sentence for a model or a person.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// No file has the path as it was typed, and one whose path looks the same was used.
    #[non_exhaustive]
    OtherSpelling {
        /// The path that was used.
        path: String,
    },
    /// An earlier edit was cut short by a crash, and has now been taken back.
    #[non_exhaustive]
    RolledBack {
        /// The first of the folders that it touched.
        folder: String,
    },
    /// A file of such an edit was not put back, because somebody has changed it since.
    #[non_exhaustive]
    NotRolledBack {
        /// The file.
        path: String,
        /// Where its content from before the edit is now, if it had any.
        kept: Option<String>,
    },
    /// An earlier edit was cut short by a crash, and cannot be taken back.
    #[non_exhaustive]
    StuckJournal {
        /// The path of its journal.
        journal: String,
        /// Why not, as a clause.
        reason: String,
    },
    /// A whole file was replaced, of which the agent had read only a part.
    ReplacedUnseen,
    /// The new text went in as it was typed, at a depth that is likely a slip.
    Misindented,
    /// The old text matched but for one misspelt word.
    #[non_exhaustive]
    ForgivenWord {
        /// The file.
        path: String,
        /// The line as the file had it, as `number|text`.
        line: String,
    },
    /// A hunk was applied, but not quite as it said.
    #[non_exhaustive]
    Hunk {
        /// The file.
        path: String,
        /// What was unusual, as a clause that names the hunk.
        warning: String,
    },
    /// Characters beyond ASCII were stored in an encoding that is only a guess.
    #[non_exhaustive]
    GuessedEncoding {
        /// The file.
        path: String,
        /// The encoding's name.
        encoding: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherSpelling { path } => {
                write!(formatter, "The path on disk has other accents or spaces that look the same: {path}.")
            }
            Self::RolledBack { folder } => {
                write!(formatter, "An earlier edit in {folder}/ was cut short by a crash, and has been undone.")
            }
            Self::NotRolledBack { path, kept } => {
                write!(formatter, "{path} has changed since that edit was cut short, and was left as it is.")?;
                match kept {
                    Some(kept) => write!(formatter, " Its older content is in {kept}."),
                    None => Ok(()),
                }
            }
            Self::StuckJournal { journal, reason } => write!(
                formatter,
                "An earlier edit was cut short and cannot be undone, because {reason}. Check the files beside \
                 {journal}, then delete that journal."
            ),
            Self::ReplacedUnseen => {
                formatter.write_str("No single read showed you all of this file, and all of it has been replaced.")
            }
            Self::Misindented => formatter.write_str(
                "The old text left out its line's indentation, and the new text went in as typed after that.",
            ),
            Self::ForgivenWord { path, .. } => {
                write!(formatter, "The old text matched {path} but for one misspelt word.")
            }
            Self::Hunk { path, warning } => write!(formatter, "In {path}, {warning}."),
            Self::GuessedEncoding { path, encoding } => {
                write!(formatter, "The new text was stored as {encoding}, which is only a guess for {path}.")
            }
        }
    }
}

/// Adds a notice to a list, unless an earlier attempt has added it already.
pub(super) fn add_once(notices: &mut Vec<Notice>, notice: Notice) {
    if !notices.contains(&notice) {
        notices.push(notice);
    }
}

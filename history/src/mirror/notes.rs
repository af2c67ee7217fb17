//! What the model is told about its copy of the project, in the result of a call.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const MOST_NAMED_PATHS: usize = 8;
const LONGEST_NAMED_PATH: usize = 200;

/// Something that happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    ConflictMarked,
    ConflictKeptBeside,
    ConflictWithDeletion,
    Merged,
    NotFetched,
    NotWritten,
    NotSent,
    PutOff,
    Largest,
    Ignored,
    Withheld,
}

impl Remark {
    fn introduction(self) -> &'static str {
        match self {
            Self::ConflictMarked => {
                "Conflict: you and the user changed the same lines. Both versions are kept, between <<<<<<< and \
                 >>>>>>> markers, in"
            }
            Self::ConflictKeptBeside => {
                "Conflict: you and the user changed the same path, and the changes cannot be merged. Both are kept: \
                 the user's version has the name, and yours is now"
            }
            Self::ConflictWithDeletion => {
                "Conflict: one of you and the user deleted what the other changed. The changed version is kept of"
            }
            Self::Merged => "The user changed other lines meanwhile, and both changes were merged in",
            Self::NotFetched => "Not yet in the user's folder, because it could not be read in the sandbox",
            Self::NotWritten => "Not yet in the user's folder, because it could not be written there",
            Self::NotSent => "Not copied to the sandbox, because it could not be read on the user's machine",
            Self::PutOff => "The user's change has not arrived yet, because the sandbox's version is still changing",
            Self::Largest => "The largest is",
            Self::Ignored => "Ignored by the project's rules, so it stays in the sandbox",
            Self::Withheld => {
                "Ignored until you changed a .gitignore, so it is not copied either way until the user saves that file"
            }
        }
    }
}

/// The notes that no result has carried yet.
#[derive(Default)]
pub(super) struct Notes {
    sentences: Vec<String>,
    paths: BTreeMap<Remark, NamedPaths>,
}

#[derive(Default)]
struct NamedPaths {
    named: BTreeSet<String>,
    others: usize,
}

impl Notes {
    pub(super) fn say(&mut self, sentence: impl Into<String>) {
        /// A job that fails in a new way every few seconds must not fill the next result.
        const MOST_SENTENCES: usize = 8;
        let sentence = sentence.into();
        if !self.sentences.contains(&sentence) && self.sentences.len() < MOST_SENTENCES {
            self.sentences.push(sentence);
        }
    }

    pub(super) fn remark(&mut self, remark: Remark, path: &Path) {
        let paths = self.paths.entry(remark).or_default();
        // The far end chooses the names, so they are cut and their control characters are escaped.
        let name: String = path.to_string_lossy().chars().take(LONGEST_NAMED_PATH).collect();
        if paths.named.len() < MOST_NAMED_PATHS {
            paths.named.insert(format!("{name:?}"));
        } else {
            paths.others += 1;
        }
    }

    /// Returns the notes as one text, if there are any, and forgets them.
    pub(super) fn take(&mut self) -> Option<String> {
        let Self { mut sentences, paths } = std::mem::take(self);
        for (remark, NamedPaths { named, others }) in paths {
            let names = named.into_iter().collect::<Vec<_>>().join(", ");
            let rest = if others > 0 { format!(" and {others} more") } else { String::new() };
            sentences.push(format!("{}: {names}{rest}.", remark.introduction()));
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

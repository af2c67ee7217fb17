//! What is compared between the two sides, and which names take no part.

use std::ffi::OsStr;
use std::path::Path;

use crate::tree::is_staging_name;

pub(super) const IGNORE_FILE: &str = ".gitignore";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Link,
    Folder,
}

/// All that counts about a path. Times, owners and the set-id bits do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct State {
    pub(super) kind: Kind,
    pub(super) mode: u32,
    /// The hash of a file's bytes or of a link's target.
    pub(super) hash: blake3::Hash,
}

impl State {
    pub(super) fn new(kind: Kind, mode: u32, hash: blake3::Hash) -> Self {
        Self { kind, mode: kind.copied_mode(mode), hash }
    }

    /// Makes the state of a folder, or of something whose content is not known.
    pub(super) fn without_content(kind: Kind, mode: u32) -> Self {
        Self::new(kind, mode, blake3::Hash::from_bytes([0; blake3::OUT_LEN]))
    }
}

impl Kind {
    /// Returns the part of a mode that is copied. A folder stays open to its owner, or nothing could be put in it.
    pub(super) fn copied_mode(self, mode: u32) -> u32 {
        match self {
            Self::File => mode & 0o777,
            Self::Folder => mode & 0o777 | 0o700,
            Self::Link => 0,
        }
    }
}

/// Whether some file system would take this name for `.git`.
///
/// macOS ignores case and certain invisible characters. Windows ignores case, trailing dots and spaces and a stream's
/// name, and knows the folder as `git~1` too.
pub(super) fn is_git_name(name: &OsStr) -> bool {
    let is_invisible = |letter: char| matches!(letter, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let visible = name.to_string_lossy().replace(is_invisible, "");
    let stem = visible.split([':', '\\']).next().unwrap_or_default().trim_end_matches(['.', ' ']);
    stem.eq_ignore_ascii_case(".git") || stem.eq_ignore_ascii_case("git~1")
}

/// Whether some file system would take the path for an ignore file.
pub(super) fn is_ignore_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(IGNORE_FILE))
}

/// Whether a path is Git's or lies in something that is.
pub(super) fn is_in_git(path: &Path) -> bool {
    path.iter().any(is_git_name)
}

/// Whether a path is, or lies in, the unfinished work of an edit.
pub(super) fn is_staged(path: &Path) -> bool {
    path.iter().any(is_staging_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_git_folder_is_known_and_its_neighbours_are_not() {
        for path in
            [".git/config", "a/b/.GIT/hooks/x", ".Git", ".git. /x", "GIT~1/x", ".g\u{200c}it/x", ".git::$INDEX/x"]
        {
            assert!(is_in_git(Path::new(path)), "{path}");
        }
        for path in [".gitignore", ".github/x", "git/x", "a.git/x"] {
            assert!(!is_in_git(Path::new(path)), "{path}");
        }
    }
}

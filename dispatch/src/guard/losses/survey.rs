//! Runs `survey.sh` where a command would run, and reads what it prints. Whatever goes wrong gives `None`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use toolyard_registry::Site;

use crate::guard::concern::{Selection, Target};

const SCRIPT: &str = include_str!("survey.sh");

/// Something that is at a path, or is not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub kind: Kind,
    /// The absolute path, with no link among its parents unless it is missing.
    pub path: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    File,
    Link,
    Folder,
}

/// What one target means.
#[derive(Debug, Default)]
pub(super) struct Resolved {
    pub entries: Vec<Entry>,
    /// The first `.git` among the entries or below them.
    pub git_store: Option<PathBuf>,
    /// Whether the target may mean more than the entries.
    pub is_unsure: bool,
}

impl Resolved {
    fn add(&mut self, letter: u8, path: PathBuf) {
        let kind = match letter {
            b'M' => Kind::Missing,
            b'F' => Kind::File,
            b'L' => Kind::Link,
            b'D' => Kind::Folder,
            b'G' => return self.git_store = Some(path),
            _ => return self.is_unsure = true,
        };
        // In a work tree or a submodule, `.git` is a file.
        if kind != Kind::Missing && path.ends_with(".git") {
            self.git_store = Some(path.clone());
        }
        self.entries.push(Entry { kind, path });
    }
}

/// The files of a Git repository that it does not ignore.
pub(super) struct Repository {
    pub top: PathBuf,
    /// Absolute paths. A repository inside this one is listed as one entry.
    pub unignored: BTreeSet<PathBuf>,
}

/// Finds out what each target means.
pub(super) async fn resolve(site: &dyn Site, targets: &[&Target]) -> Option<Vec<Resolved>> {
    let mut arguments = vec!["resolve"];
    for target in targets {
        let (selection, pattern) = match &target.selection {
            Selection::Itself => ("itself", ""),
            Selection::Named(pattern) => ("named", pattern.as_str()),
            Selection::Modified => ("modified", ""),
            Selection::Untracked => ("untracked", ""),
            Selection::Ignored => ("ignored", ""),
        };
        arguments.extend([selection, &target.directory, &target.path, pattern]);
    }
    let mut all: Vec<Resolved> = Vec::new();
    for (letter, path) in records(&run(site, &arguments).await?) {
        match letter {
            b'T' => all.push(Resolved::default()),
            _ => all.last_mut()?.add(letter, path),
        }
    }
    (all.len() == targets.len()).then_some(all)
}

/// Lists the files in some folders. A folder whose name matches one of `stop_at` is listed in place of its content.
pub(super) async fn list(site: &dyn Site, folders: &[PathBuf], stop_at: &[&str]) -> Option<Vec<Entry>> {
    let mut arguments = vec!["list"];
    arguments.extend(stop_at.iter().flat_map(|pattern| ["-o", "-name", *pattern]).skip(1));
    arguments.push("--");
    for folder in folders {
        arguments.push(folder.to_str()?);
    }
    let mut listing = Resolved::default();
    for (letter, path) in records(&run(site, &arguments).await?) {
        listing.add(letter, path);
    }
    (!listing.is_unsure).then_some(listing.entries)
}

/// Lists the repository that holds a folder, if there is one.
pub(super) async fn repository_of(site: &dyn Site, folder: &Path) -> Option<Repository> {
    let output = run(site, &["unignored", folder.to_str()?]).await?;
    let mut pieces = pieces(&output);
    let top = path_of(pieces.next()?.strip_prefix(b"R")?);
    let unignored = pieces.map(|relative| top.join(path_of(relative))).collect();
    Some(Repository { top, unignored })
}

async fn run(site: &dyn Site, arguments: &[&str]) -> Option<Vec<u8>> {
    let arguments: Vec<String> = arguments.iter().map(|argument| (*argument).to_owned()).collect();
    let looked = site.look(SCRIPT, &arguments).await;
    looked.inspect_err(|cause| tracing::debug!("the guard could not look at a command's paths: {cause}")).ok()
}

fn pieces(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|piece| !piece.is_empty())
}

fn records(output: &[u8]) -> impl Iterator<Item = (u8, PathBuf)> {
    pieces(output).filter_map(<[u8]>::split_first).map(|(letter, path)| (*letter, path_of(path)))
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

//! Sends the user's repositories over. Nothing of them ever comes back.
//!
//! A repository goes over again when the user's branches, tags or `HEAD` move, and not for a mere `git status` or
//! `git fetch`, because it resets the far end's `HEAD` and index. Objects that the far end has are not sent twice.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::far::{FileFacts, Listing, Parcel};
use super::state::Kind;
use crate::tree::{git_folder, parent_of, read_pointer, unless_absent};

/// The files and folders whose change means that the user has committed, switched branch or the like.
const WATCHED: [&str; 5] = ["HEAD", "packed-refs", "refs/heads", "refs/tags", "reftable"];
/// These tie a repository to other folders of the host. A submodule is sent as a repository of its own instead.
const HOST_ONLY: [&str; 5] = ["worktrees", "modules", "commondir", "gitdir", "config.worktree"];
/// What a linked work tree shares with the main one. All else in the main one's `.git` is about that work tree alone.
const SHARED: [&str; 9] = ["objects", "refs", "packed-refs", "reftable", "config", "info", "hooks", "shallow", "lfs"];

/// The files of a repository by their paths inside `.git`, each with where it is on the host and its metadata.
type Files = BTreeMap<PathBuf, (PathBuf, fs::Metadata)>;

pub(super) struct Repository {
    /// The path of its `.git` inside the project.
    pub(super) path: PathBuf,
    pub(super) fingerprint: String,
    /// The folder with `HEAD`.
    own: PathBuf,
    /// For a linked work tree, the main one's `.git`.
    common: Option<PathBuf>,
}

impl Repository {
    /// Finds the repository that a `.git` is or, as in a linked work tree or a submodule, points to.
    pub(super) fn find(project: &Path, path: &Path) -> Option<Self> {
        let own = git_folder(&project.join(parent_of(path)))?;
        if !own.join("HEAD").is_file() {
            return None;
        }
        let common = read_pointer(&own.join("commondir"), "").map(|common| own.join(common));
        let mut repository = Self { path: path.to_owned(), fingerprint: String::new(), own, common };
        let mut hasher = blake3::Hasher::new();
        for (name, (_, metadata)) in repository.files(&WATCHED).ok()? {
            // A folder's time also changes when Git only takes a lock in it.
            if metadata.is_file() {
                let version = (name, metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec());
                hasher.update(format!("{version:?}").as_bytes());
            }
        }
        repository.fingerprint = hasher.finalize().to_string();
        Some(repository)
    }

    /// Adds to a parcel what makes the far end's `.git`, which holds `far`, a working copy of this repository.
    pub(super) fn pack(&self, far: &Listing, parcel: &mut Parcel) -> io::Result<()> {
        let files = self.files(&[""])?;
        if far.get(&self.path).is_some_and(|entry| entry.kind != Kind::Folder) {
            parcel.remove(&self.path);
        }
        // A loose reference that is left at the far end would hide the packed one that has taken its place.
        for name in packed_references(&files).iter().filter(|name| !files.contains_key(*name)) {
            if far.contains_key(&self.path.join(name)) {
                parcel.remove(&self.path.join(name));
            }
        }
        for (name, (source, metadata)) in &files {
            let path: PathBuf = self.path.join(name).components().collect();
            let is_there = far.get(&path).is_some_and(|entry| entry.size == metadata.len());
            let is_object = name.starts_with("objects") || name.starts_with("lfs/objects");
            if metadata.is_dir() {
                parcel.add_folder(&path, Kind::Folder.copied_mode(metadata.mode()))?;
            } else if !(is_object && is_there) {
                pack_file(name, source, &path, parcel)?;
            }
        }
        Ok(())
    }

    /// Lists the files and folders at and below these paths inside `.git`.
    fn files(&self, tops: &[&str]) -> io::Result<Files> {
        let mut files = Files::new();
        for top in tops {
            if let Some(common) = &self.common {
                let shared = if top.is_empty() { &SHARED[..] } else { std::slice::from_ref(top) };
                for name in shared.iter().filter(|name| **name != "HEAD") {
                    collect(common, Path::new(name), &mut files)?;
                }
            }
            collect(&self.own, Path::new(top), &mut files)?;
        }
        Ok(files)
    }
}

/// Adds what is at and below a path. Links, locks and sockets are left out, and so is what Git removes meanwhile.
fn collect(base: &Path, name: &Path, files: &mut Files) -> io::Result<()> {
    let source = base.join(name);
    let is_wanted = name.extension() != Some("lock".as_ref()) && !HOST_ONLY.iter().any(|only| name == Path::new(only));
    let Some(metadata) = unless_absent(fs::symlink_metadata(&source))?.filter(|_| is_wanted) else { return Ok(()) };
    if metadata.is_dir() {
        for entry in unless_absent(fs::read_dir(&source))?.into_iter().flatten() {
            collect(base, &name.join(entry?.file_name()), files)?;
        }
    }
    if metadata.is_dir() || metadata.is_file() {
        files.insert(name.to_owned(), (source, metadata));
    }
    Ok(())
}

fn pack_file(name: &Path, source: &Path, path: &Path, parcel: &mut Parcel) -> io::Result<()> {
    let Some(file) = unless_absent(File::open(source))? else { return Ok(()) };
    let metadata = file.metadata()?;
    let facts = FileFacts::new(metadata.mode(), metadata.len(), metadata.mtime());
    if name == Path::new("config") {
        let config = without_host_layout(&fs::read(source)?);
        parcel.add_file(path, FileFacts { size: config.len() as u64, ..facts }, config.as_slice())?;
    } else {
        parcel.add_file(path, facts, file)?;
    }
    Ok(())
}

/// Removes the settings that say where the work tree is. At the far end it is always the folder that holds `.git`.
fn without_host_layout(config: &[u8]) -> Vec<u8> {
    let is_layout = |line: &&[u8]| {
        let key = line.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii();
        key.eq_ignore_ascii_case(b"worktree") || key.eq_ignore_ascii_case(b"bare")
    };
    config.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_layout(line)).flatten().copied().collect()
}

fn packed_references(files: &Files) -> Vec<PathBuf> {
    let packed = files.get(Path::new("packed-refs")).and_then(|(source, _)| fs::read(source).ok()).unwrap_or_default();
    let names = packed.split(|byte| *byte == b'\n').filter_map(|line| line.splitn(2, |byte| *byte == b' ').nth(1));
    names.filter(|name| name.starts_with(b"refs/")).map(|name| OsStr::from_bytes(name).into()).collect()
}

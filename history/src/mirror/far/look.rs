//! Asks the far end which copy it has, and what is in it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use toolyard_environments::{Capability, compact_script, quote};

use super::listing::{self, Clock, Listing};
use super::script::{Far, Fields, calls};
use crate::mirror::error::SyncError;

const IDENTIFY: &str = include_str!("identify.sh");
const CREATE: &str = include_str!("create.sh");
const SURVEY: &str = include_str!("survey.sh");
/// `find` tries each pruned path on every folder, so a longer list would cost more than it saves.
const MOST_PRUNED: usize = 100;

/// What the far end says of a copy as a whole.
pub(crate) struct Introduction {
    /// This changes when the copy is restored from a snapshot, which gives every file a new stamp.
    pub(crate) marker: String,
    /// The time just before anything was listed.
    pub(crate) clock: Clock,
}

pub(crate) struct Survey {
    pub(crate) introduction: Introduction,
    pub(crate) generation: i64,
    /// Whether the listing has every file, and not only those that changed.
    pub(crate) is_complete: bool,
    pub(crate) listing: Listing,
}

/// The folders that a listing does not look into.
pub(crate) struct Pruned(String);

impl Pruned {
    /// Leaves out Git's objects, and the ignored folders that are nearest to the top.
    pub(crate) fn new(mut ignored: Vec<PathBuf>) -> Self {
        ignored.sort_by_key(|folder| folder.components().count());
        let tests: String =
            ignored.iter().take(MOST_PRUNED).map(|folder| format!(" -o -path {}", pattern(folder))).collect();
        Self(format!("pruned=(-path '*/.git/objects'{tests})\n"))
    }
}

/// Returns the bash word for a pattern of `find` that matches exactly this path.
fn pattern(path: &Path) -> String {
    let mut pattern = b"./".to_vec();
    for &byte in path.as_os_str().as_bytes() {
        if matches!(byte, b'*' | b'?' | b'[' | b'\\') {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    quote(pattern)
}

impl Far {
    /// Returns the id of the copy that the sandbox has, if it has one. An id is safe as part of a file's name.
    pub(crate) fn identify(&self, host_path: &Path) -> Result<Option<String>, SyncError> {
        let is_ours = self.shell.capabilities().has(Capability::OwnSandbox);
        let host_path = if is_ours { host_path.as_os_str().as_bytes() } else { b"" };
        let output = self.run(&format!("host_path={}\n{}", quote(host_path), compact_script(IDENTIFY)), None)?;
        let id = uuid::Uuid::try_parse(&Fields::of(&output).text()?).ok();
        Ok(id.map(|id| id.simple().to_string()))
    }

    /// Makes an empty copy with a new id. Also returns where the files that were in its place are now, if any were.
    pub(crate) fn create(&mut self) -> Result<(Introduction, Option<String>), SyncError> {
        self.id = uuid::Uuid::new_v4().simple().to_string();
        let output = self.run_advancing(&compact_script(CREATE), None)?;
        let mut fields = Fields::of(&output);
        let has_moved_files = !fields.bytes()?.is_empty();
        let moved_to = has_moved_files.then(|| format!("{}.before-{}", self.folder(), self.id));
        Ok((self.read_introduction(&mut fields)?, moved_to))
    }

    /// Lists at least what has changed since this second.
    pub(crate) fn survey(&mut self, since: i64, pruned: &Pruned) -> Result<Survey, SyncError> {
        let output = self.run(&format!("since={since}\n{}{}", pruned.0, compact_script(SURVEY)), None)?;
        let mut fields = Fields::of(&output);
        Ok(Survey {
            introduction: self.read_introduction(&mut fields)?,
            generation: fields.text()?.parse().unwrap_or(0),
            is_complete: fields.text()? == "all",
            listing: listing::parse(fields.bytes()?),
        })
    }

    /// Lists `folders` with what is directly in them, and `trees` with all that is below them.
    pub(crate) fn list(
        &mut self,
        folders: &[PathBuf],
        trees: &[PathBuf],
        pruned: &Pruned,
    ) -> Result<Listing, SyncError> {
        let lists = calls("describe 1", folders) + &calls("describe_trees", trees);
        let output = self.run_advancing(&format!("{}enter\nadvance\n{lists}end_field", pruned.0), None)?;
        Ok(listing::parse(Fields::of(&output).bytes()?))
    }

    /// Lists all of a `.git` folder.
    pub(crate) fn list_repository(&self, path: &Path) -> Result<Listing, SyncError> {
        let output = self.run(&format!("enter\n{}end_field", calls("describe 100", [path])), None)?;
        Ok(listing::parse(Fields::of(&output).bytes()?))
    }

    fn read_introduction(&mut self, fields: &mut Fields<'_>) -> Result<Introduction, SyncError> {
        let marker = fields.text()?;
        let programs = fields.text()?;
        self.has_tar = programs.lines().any(|program| program.ends_with("/tar"));
        self.has_gzip = programs.lines().any(|program| program.ends_with("/gzip"));
        let clock = Clock::parse(fields.bytes()?).ok_or_else(SyncError::garbled)?;
        Ok(Introduction { marker, clock })
    }
}

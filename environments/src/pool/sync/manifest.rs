//! Lists of files, and the archive that turns one into another.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folders::Folder;
use crate::{quote, random_id};

const VERSION: u32 = 1;
const MAX_FILES: usize = 20_000;
/// The limit for one file, and for one transfer. What does not fit in a transfer follows in the next.
const MAX_BYTES: u64 = 64 << 20;

/// What tells one version of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    size: u64,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
    executable: bool,
}

/// Files by their path under the destination.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    files: BTreeMap<String, Stamp>,
}

pub(super) struct Transfer {
    pub(super) archive: Vec<u8>,
    /// Bash that defines `incoming` and `gone`.
    pub(super) variables: String,
    /// Whether every change fitted.
    pub(super) complete: bool,
}

impl Manifest {
    fn empty() -> Self {
        Self { version: VERSION, files: BTreeMap::new() }
    }

    /// Reads the far end's manifest. A damaged one counts as empty, which sends everything and deletes nothing.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        if let Some(version) = value["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
            return Err(format!("the manifest there has version {version}; update toolyard"));
        }
        let mut manifest = Self::deserialize(value).unwrap_or_else(|_| Self::empty());
        manifest.files.retain(|path, _| stays_in_a_folder(path));
        Ok(manifest)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Lists the files in the host's folders.
    ///
    /// Links are left out, as they may lead to secrets. An unreadable folder is an error, or it would look emptied.
    pub(super) fn scan(folders: &[Folder]) -> io::Result<Self> {
        let mut manifest = Self::empty();
        let mut pending: Vec<_> = folders.iter().map(|folder| (folder.path.clone(), folder.name.clone())).collect();
        while let Some((folder, prefix)) = pending.pop() {
            let entries = match fs::read_dir(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.map_err(|cause| io::Error::other(format!("{}: {cause}", folder.display())))?,
            };
            for entry in entries {
                let entry = entry?;
                let (Ok(name), Ok(found)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
                let path = format!("{prefix}/{name}");
                if found.is_dir() {
                    pending.push((entry.path(), path));
                } else if found.is_file() {
                    let modified = (found.mtime(), found.mtime_nsec());
                    let executable = found.mode() & 0o100 != 0;
                    manifest.files.insert(path, Stamp { size: found.len(), modified, executable });
                }
                if manifest.files.len() > MAX_FILES {
                    return Err(io::Error::other(format!("TERMINAL_SYNC_FOLDERS holds over {MAX_FILES} files")));
                }
            }
        }
        Ok(manifest)
    }

    /// Plans the transfer that brings a far end from `self` to `wanted`, if one is needed.
    ///
    /// Only the `folders` that are not `shared` count.
    pub(super) fn transfer_to(
        mut self,
        wanted: &Self,
        folders: &[Folder],
        shared: &[String],
    ) -> io::Result<Option<Transfer>> {
        let source_of = |path: &str| {
            let (name, rest) = path.split_once('/')?;
            let folder = folders.iter().find(|folder| folder.name == name && !shared.contains(&folder.name))?;
            Some(folder.path.join(rest))
        };
        let gone = self.files.extract_if(.., |path, _| !wanted.files.contains_key(path) && source_of(path).is_some());
        let gone: Vec<_> = gone.map(|(path, stamp)| format!("{} {}", stamp.size, quote(path))).collect();
        let mut archive = tar::Builder::new(Vec::new());
        let mut room = MAX_BYTES;
        let mut complete = true;
        for (path, stamp) in &wanted.files {
            if self.files.get(path) == Some(stamp) {
                continue;
            }
            let Some(source) = source_of(path) else { continue };
            let fits_a_later_transfer = stamp.size > room && stamp.size <= MAX_BYTES;
            if fits_a_later_transfer {
                complete = false;
                continue;
            }
            match read(&source, stamp) {
                Ok(bytes) => append(&mut archive, path, stamp, &bytes)?,
                Err(cause) => {
                    tracing::warn!("{} is not copied to the environment: {cause}", source.display());
                    continue;
                }
            }
            room -= stamp.size;
            self.files.insert(path.clone(), *stamp);
        }
        if gone.is_empty() && archive.get_ref().is_empty() {
            return Ok(None);
        }
        let incoming = format!(".sync-{}.incoming", random_id());
        let listing = serde_json::to_vec(&self)?;
        append(&mut archive, &incoming, &Stamp { size: 0, modified: (1, 0), executable: false }, &listing)?;
        let variables = format!("incoming={incoming} gone=({})\n", gone.join(" "));
        Ok(Some(Transfer { archive: archive.into_inner()?, variables, complete }))
    }
}

/// Whether a path from the far end's manifest, which anyone there may have changed, is inside a synced folder.
fn stays_in_a_folder(path: &str) -> bool {
    path.contains('/') && !path.split('/').any(|part| matches!(part, "" | "." | ".."))
}

fn read(file: &Path, stamp: &Stamp) -> io::Result<Vec<u8>> {
    if stamp.size > MAX_BYTES {
        return Err(io::Error::other("it is over the limit of 64 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(stamp.size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == stamp.size { Ok(bytes) } else { Err(io::Error::other("it is being written")) }
}

/// Adds a file to the archive. It arrives private, since the far end may have other users.
fn append(archive: &mut tar::Builder<Vec<u8>>, path: &str, stamp: &Stamp, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(if stamp.executable { 0o700 } else { 0o600 });
    let (seconds, _) = stamp.modified;
    header.set_mtime(seconds.try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, path, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_still_read_less_any_path_that_leaves_the_destination() {
        let sample = include_str!("../../../tests/samples/sync-manifest-v1.json");
        let stamp = Stamp { size: 12, modified: (1_700_000_000, 5), executable: true };
        assert_eq!(Manifest::parse(sample).unwrap().files, [("skills/a/run.sh".to_owned(), stamp)].into());
        for start in ["skills/../..", "/etc"] {
            assert!(Manifest::parse(&sample.replace("skills/a", start)).unwrap().is_empty());
        }
        assert!(Manifest::parse(&sample[..30]).unwrap().is_empty());
        assert!(Manifest::parse(r#"{"version": 2}"#).unwrap_err().contains("version 2"));
    }
}

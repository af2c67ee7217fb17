//! Lists of files, and the archive that turns one into another.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Folder;
use crate::{quote, random_id};

const VERSION: u32 = 1;
const MAX_FILES: usize = 20_000;
/// For one file, and for one transfer; what does not fit follows in the next.
const MAX_BYTES: u64 = 64 << 20;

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
    pub(super) complete: bool,
}

impl Manifest {
    fn empty() -> Self {
        Self { version: VERSION, files: BTreeMap::new() }
    }

    /// A damaged manifest counts as empty, which sends everything and deletes nothing.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let value: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        if let Some(version) = value["version"].as_u64().filter(|version| *version != u64::from(VERSION)) {
            return Err(format!("the manifest there has version {version}; update toolyard"));
        }
        let mut manifest = Self::deserialize(value).unwrap_or_else(|_| Self::empty());
        manifest
            .files
            .retain(|path, _| path.contains('/') && !path.split('/').any(|part| matches!(part, "" | "." | "..")));
        Ok(manifest)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Links are left out, as they may lead to secrets. An unreadable folder fails the scan rather than look emptied.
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
                    manifest
                        .files
                        .insert(path, Stamp { size: found.len(), modified, executable: found.mode() & 0o100 != 0 });
                }
                if manifest.files.len() > MAX_FILES {
                    return Err(io::Error::other(format!("TERMINAL_SYNC_FOLDERS holds over {MAX_FILES} files")));
                }
            }
        }
        Ok(manifest)
    }

    /// What brings a far end that has `self` to `wanted`, if anything. Only `folders` that are not `shared` count.
    pub(super) fn transfer_to(
        mut self,
        wanted: &Self,
        folders: &[Folder],
        shared: &[String],
    ) -> io::Result<Option<Transfer>> {
        let source_of = |path: &str| {
            let (name, rest) = path.split_once('/')?;
            Some(folders.iter().find(|folder| folder.name == name && !shared.contains(&folder.name))?.path.join(rest))
        };
        let gone = self.files.extract_if(.., |path, _| !wanted.files.contains_key(path) && source_of(path).is_some());
        let gone: Vec<_> = gone.map(|(path, stamp)| format!("{} {}", stamp.size, quote(path))).collect();
        let (mut archive, mut room, mut complete) = (tar::Builder::new(Vec::new()), MAX_BYTES, true);
        for (path, stamp) in &wanted.files {
            let Some(source) = source_of(path).filter(|_| self.files.get(path) != Some(stamp)) else { continue };
            if (room + 1..=MAX_BYTES).contains(&stamp.size) {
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
        let (incoming, listing) = (format!(".sync-{}.incoming", random_id()), serde_json::to_vec(&self)?);
        append(&mut archive, &incoming, &Stamp { size: 0, modified: (1, 0), executable: false }, &listing)?;
        let variables = format!("incoming={incoming} gone=({})\n", gone.join(" "));
        Ok(Some(Transfer { archive: archive.into_inner()?, variables, complete }))
    }
}

fn read(file: &Path, stamp: &Stamp) -> io::Result<Vec<u8>> {
    if stamp.size > MAX_BYTES {
        return Err(io::Error::other("it is over the limit of 64 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(stamp.size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == stamp.size { Ok(bytes) } else { Err(io::Error::other("it is being written")) }
}

/// Files arrive private, since the far end may have other users.
fn append(archive: &mut tar::Builder<Vec<u8>>, path: &str, stamp: &Stamp, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(if stamp.executable { 0o700 } else { 0o600 });
    header.set_mtime(stamp.modified.0.try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, path, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_still_read_less_any_path_that_leaves_the_destination() {
        let sample = include_str!("../../tests/samples/sync-manifest-v1.json");
        let stamp = Stamp { size: 12, modified: (1_700_000_000, 5), executable: true };
        assert_eq!(Manifest::parse(sample).unwrap().files, [("skills/a/run.sh".to_owned(), stamp)].into());
        for start in ["skills/../..", "/etc"] {
            assert!(Manifest::parse(&sample.replace("skills/a", start)).unwrap().is_empty());
        }
        assert!(Manifest::parse(&sample[..30]).unwrap().is_empty());
        assert!(Manifest::parse(r#"{"version": 2}"#).unwrap_err().contains("version 2"));
    }
}

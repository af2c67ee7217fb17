//! Unpacks an untrusted tar into a folder of this machine.
//!
//! The archive first goes into a new, private folder. There an entry's parents have to be folders that this very
//! unpacking made, so no link can lead it astray. The result is then merged into the target, without following links.
//! Every step goes through a [`Dir`], which cannot reach outside its folder even if that is changed meanwhile.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, Permissions};
use tar::{Archive, Entry, EntryType};
use tempfile::TempDir;

use super::error::{AtPath, FileError, FileFault, printable};

/// The most that may come between two entries' data. The `tar` crate holds all of it, such as a long name, in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 4_096;

/// An archive that has been unpacked beside or inside its target. Dropping it removes it.
pub(super) struct Unpacked {
    staging: TempDir,
    tree: Dir,
    target: PathBuf,
    /// The folders in `tree`, each with its mode if the archive gave one. The empty path is the top.
    folders: BTreeMap<PathBuf, Option<u32>>,
}

impl Unpacked {
    /// Reads `archive` to its end, into `staging`.
    pub(super) fn read(archive: impl Read, staging: TempDir, target: &Path) -> Result<Self, FileError> {
        let tree = Dir::open_ambient_dir(staging.path(), ambient_authority()).at(target)?;
        let folders = BTreeMap::from([(PathBuf::new(), None)]);
        let mut unpacked = Self { staging, tree, target: target.to_owned(), folders };
        let malformed = |cause: io::Error| bad_archive(target, &cause.to_string());

        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive = Archive::new(Rationed { input: archive, allowance: &allowance });
        for entry in archive.entries().map_err(malformed)? {
            allowance.set(u64::MAX);
            unpacked.add(entry.map_err(malformed)?)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        // The sender may still be writing the padding that follows the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(malformed)?;
        Ok(unpacked)
    }

    /// Moves everything into the target. If a file and a folder have the same name, nothing is moved.
    pub(super) fn commit(mut self) -> Result<(), FileError> {
        if self.target.exists() {
            self.folders.remove(Path::new(""));
        } else {
            std::fs::create_dir(&self.target).at(&self.target)?;
        }
        let target = Dir::open_ambient_dir(&self.target, ambient_authority()).at(&self.target)?;
        for path in self.plan_moves(&target)? {
            self.tree.rename(&path, &target, &path).at(self.target.join(&path))?;
        }
        // The modes come last and from the inside out, since a folder may be one that cannot be written or entered.
        for (path, mode) in self.folders.iter().rev() {
            if let Some(mode) = mode {
                target.set_permissions(Path::new(".").join(path), permissions(*mode)).at(self.target.join(path))?;
            }
        }
        self.staging.close().at(&self.target)
    }

    /// Lists what has to be renamed into the target. A folder that is on both sides is entered, and keeps its mode.
    fn plan_moves(&mut self, target: &Dir) -> Result<Vec<PathBuf>, FileError> {
        let mut moves = Vec::new();
        let mut shared_folders = vec![PathBuf::new()];
        while let Some(folder) = shared_folders.pop() {
            for entry in self.tree.read_dir(Path::new(".").join(&folder)).at(&self.target)? {
                let path = folder.join(entry.at(&self.target)?.file_name());
                let existing_is_folder = target.symlink_metadata(&path).ok().map(|existing| existing.is_dir());
                match (self.folders.contains_key(&path), existing_is_folder) {
                    (_, None) | (false, Some(false)) => moves.push(path),
                    (true, Some(true)) => {
                        self.folders.remove(&path);
                        shared_folders.push(path);
                    }
                    (true, Some(false)) => return Err(io::ErrorKind::NotADirectory.into()).at(self.target.join(path)),
                    (false, Some(true)) => return Err(io::ErrorKind::IsADirectory.into()).at(self.target.join(path)),
                }
            }
        }
        Ok(moves)
    }

    fn add(&mut self, mut entry: Entry<'_, impl Read>) -> Result<(), FileError> {
        let path = self.checked(entry.path().ok().as_deref())?;
        let mode = entry.header().mode().map_err(|cause| bad_archive(&self.target, &cause.to_string()))?;
        let link = entry.link_name().ok().flatten().map(|link| link.into_owned());
        let kind = entry.header().entry_type();
        if kind == EntryType::Directory {
            self.make_folders(&path)?;
            self.folders.insert(path, Some(mode));
            return Ok(());
        }
        self.make_folders(path.parent().unwrap_or(&path))?;
        let added = match (kind, link) {
            (EntryType::Regular | EntryType::Continuous, _) => self.add_file(&path, &mut entry, mode),
            (EntryType::Symlink, Some(link)) => self.tree.symlink_contents(link, &path),
            (EntryType::Link, Some(link)) => self.tree.hard_link(self.earlier_file(&link)?, &self.tree, &path),
            (EntryType::Fifo | EntryType::Char | EntryType::Block, _) => {
                tracing::warn!("{path:?} is left out, since it is a pipe or a device");
                Ok(())
            }
            _ => return Err(bad_archive(&self.target, &format!("{path:?} is of a kind that cannot be unpacked"))),
        };
        added.map_err(|cause| self.failure(&path, &cause))
    }

    fn add_file(&self, path: &Path, entry: &mut Entry<'_, impl Read>, mode: u32) -> io::Result<()> {
        let mut file = self.tree.open_with(path, OpenOptions::new().write(true).create_new(true))?.into_std();
        if io::copy(entry, &mut file)? != entry.size() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(time) = entry.header().mtime().ok().and_then(|at| UNIX_EPOCH.checked_add(Duration::from_secs(at))) {
            file.set_modified(time)?;
        }
        file.set_permissions(std::fs::Permissions::from_mode(mode & 0o777))
    }

    /// Makes a folder and those above it. This fails if an earlier entry, such as a link, has one of their names.
    fn make_folders(&mut self, path: &Path) -> Result<(), FileError> {
        let missing: Vec<&Path> = path.ancestors().take_while(|folder| !self.folders.contains_key(*folder)).collect();
        for folder in missing.into_iter().rev() {
            self.tree.create_dir(folder).map_err(|cause| self.failure(folder, &cause))?;
            self.folders.insert(folder.to_owned(), None);
        }
        Ok(())
    }

    /// Returns what a hard link names, which has to be a file of this archive.
    fn earlier_file(&self, link: &Path) -> Result<PathBuf, FileError> {
        let path = self.checked(Some(link))?;
        let is_in_own_folder = path.parent().is_some_and(|parent| self.folders.contains_key(parent));
        if is_in_own_folder && self.tree.symlink_metadata(&path).is_ok() {
            return Ok(path);
        }
        Err(bad_archive(&self.target, &format!("a hard link names {link:?}, which is not in it")))
    }

    /// Returns an entry's path without any `.`, if it stays inside the folder.
    fn checked(&self, path: Option<&Path>) -> Result<PathBuf, FileError> {
        let stays_inside = |path: &&Path| {
            path.components().all(|component| matches!(component, Component::Normal(_) | Component::CurDir))
        };
        match path.filter(stays_inside) {
            Some(path) if path.as_os_str().len() <= MAX_PATH_BYTES => {
                Ok(path.components().filter(|component| *component != Component::CurDir).collect())
            }
            Some(_) => Err(bad_archive(&self.target, "an entry's name is too long")),
            None => Err(bad_archive(&self.target, &format!("{:?} leads outside it", path.unwrap_or(Path::new(""))))),
        }
    }

    /// Blames the archive for a name that comes twice or a file that is cut short, and this machine for the rest.
    fn failure(&self, path: &Path, cause: &io::Error) -> FileError {
        match cause.kind() {
            io::ErrorKind::AlreadyExists => bad_archive(&self.target, &format!("it holds {path:?} twice")),
            io::ErrorKind::UnexpectedEof => bad_archive(&self.target, &format!("{path:?} is cut short")),
            _ => FileError::from_io(self.target.join(path), cause),
        }
    }
}

fn permissions(mode: u32) -> Permissions {
    Permissions::from_std(std::fs::Permissions::from_mode(mode & 0o777))
}

fn bad_archive(target: &Path, problem: &str) -> FileError {
    let reason = format!("Nothing was written, since the sandbox sent a bad archive: {}", printable(problem));
    FileError::at(target, FileFault::BadArchive, reason)
}

/// A reader that fails once it has given as many bytes as it is allowed.
struct Rationed<'a, R> {
    input: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Makes an archive of entries that are a kind, a name and a link, none of which is checked.
    fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, name, link) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(link).unwrap();
            header.set_entry_type(*kind);
            header.set_mode(0o4755);
            let content: &[u8] = if *kind == EntryType::Regular { b"new" } else { b"" };
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content).unwrap();
        }
        builder.into_inner().unwrap()
    }

    /// Makes the folders `target` and `outside`, the second with the file `kept`.
    fn site() -> TempDir {
        let site = tempfile::tempdir().unwrap();
        fs::create_dir(site.path().join("target")).unwrap();
        fs::create_dir(site.path().join("outside")).unwrap();
        fs::write(site.path().join("outside/kept"), "old").unwrap();
        site
    }

    fn unpack(site: &TempDir, archive: &[u8]) -> Result<(), FileError> {
        let target = site.path().join("target");
        Unpacked::read(archive, tempfile::tempdir_in(&target).unwrap(), &target)?.commit()
    }

    fn count(site: &TempDir, folder: &str) -> usize {
        fs::read_dir(site.path().join(folder)).unwrap().count()
    }

    #[test]
    fn an_archive_that_reaches_outside_writes_nothing() {
        use EntryType::{Directory, Link, Regular, Symlink};
        let site = site();
        let outside = site.path().join("outside").display().to_string();
        let kept = format!("{outside}/kept");
        for entries in [
            &[(Regular, "../../outside/kept", "")][..],
            &[(Regular, &kept, "")],
            &[(Symlink, "door", &outside), (Regular, "door/kept", "")],
            &[(Symlink, "door", &outside), (Directory, "door", "")],
            &[(Symlink, "door", &kept), (Regular, "door", "")],
            &[(Link, "same", &kept)],
            &[(Symlink, "door", &outside), (Link, "same", "door/kept")],
        ] {
            let archive = archive(&[&[(Regular, "innocent", "")], entries].concat());
            assert_eq!(unpack(&site, &archive).unwrap_err().fault(), Some(FileFault::BadArchive), "{entries:?}");
            assert_eq!((count(&site, "target"), count(&site, "outside")), (0, 1), "{entries:?}");
            assert_eq!(fs::read_to_string(&kept).unwrap(), "old");
        }
    }

    #[test]
    fn a_link_in_the_target_is_replaced_or_refused_and_never_followed() {
        let site = site();
        std::os::unix::fs::symlink("../outside", site.path().join("target/folder")).unwrap();
        std::os::unix::fs::symlink("../outside/kept", site.path().join("target/file")).unwrap();

        let through_folder = archive(&[(EntryType::Regular, "folder/kept", "")]);
        assert_eq!(unpack(&site, &through_folder).unwrap_err().fault(), Some(FileFault::NotDirectory));
        unpack(&site, &archive(&[(EntryType::Regular, "file", "")])).unwrap();

        let written = fs::symlink_metadata(site.path().join("target/file")).unwrap();
        assert_eq!(written.permissions().mode(), 0o100_755);
        assert_eq!(fs::read_to_string(site.path().join("outside/kept")).unwrap(), "old");
    }

    #[test]
    fn a_cut_file_and_an_endless_name_are_refused() {
        let cut = archive(&[(EntryType::Regular, "file", "")])[..514].to_vec();
        let mut endless = tar::Builder::new(Vec::new());
        endless.append_data(&mut tar::Header::new_gnu(), "n".repeat(2 << 20), io::empty()).unwrap();
        for archive in [cut, endless.into_inner().unwrap()] {
            let site = site();
            assert_eq!(unpack(&site, &archive).unwrap_err().fault(), Some(FileFault::BadArchive));
            assert_eq!(count(&site, "target"), 0);
        }
    }
}

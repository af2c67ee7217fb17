//! The single operations of an undo on a project's files. Each opens its folder name by name, so none passes a link.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Stat, Uid};
use rustix::io::Errno;

use crate::store::{Reason, State};
use crate::tree::{Kind, Stamp, Tree, name_of, parent_of, unless_absent};

pub(super) struct Disk<'a>(pub(super) &'a Tree);

impl Disk<'_> {
    /// Returns the metadata of what is at a path, if anything is.
    pub(super) fn status(&self, path: &Path) -> io::Result<Option<Stat>> {
        let look = || Ok(rustix::fs::statat(self.folder_of(path)?, name_of(path), AtFlags::SYMLINK_NOFOLLOW)?);
        unless_absent(look())
    }

    /// Whether the file or link at a path has the content of a state.
    pub(super) fn has_content(&self, path: &Path, state: State) -> io::Result<bool> {
        if !self.has_kind(path, state.kind)? {
            return Ok(false);
        }
        let hash = match (state.kind, state.unsaved) {
            (Kind::Link, _) => blake3::hash(self.0.read_link(path)?.as_os_str().as_bytes()),
            (_, None | Some(Reason::NoRoom)) => blake3::Hasher::new().update_reader(self.0.open(path)?)?.finalize(),
            (_, Some(_)) => {
                let metadata = std::fs::symlink_metadata(self.0.root().join(path))?;
                Stamp::of(&metadata).stand_in_hash(metadata.len())
            }
        };
        Ok(state.content == Some(hash))
    }

    /// Makes a file or a link that will take the place of `replaced`.
    pub(super) fn create(&self, path: &Path, state: State, content: &[u8], replaced: &Path) -> io::Result<()> {
        let folder = self.folder_of(path)?;
        if state.kind == Kind::Link {
            rustix::fs::symlinkat(content, &folder, name_of(path))?;
            return self.give_to_owner(path, replaced);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&folder, name_of(path), flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(content)?;
        self.give_to_owner(path, replaced)?;
        file.set_permissions(Permissions::from_mode(state.mode))
    }

    /// Makes a folder that only its owner can enter, until it is given its mode.
    pub(super) fn make_folder(&self, path: &Path) -> io::Result<()> {
        rustix::fs::mkdirat(self.folder_of(path)?, name_of(path), Mode::RWXU)?;
        self.give_to_owner(path, parent_of(path))
    }

    pub(super) fn remove_file(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.folder_of(path)?, name_of(path), AtFlags::empty())?)
    }

    /// Removes a folder if it is empty.
    pub(super) fn remove_folder(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.folder_of(path)?, name_of(path), AtFlags::REMOVEDIR)?)
    }

    /// Renames a file, and fails if something has the new name.
    pub(super) fn rename_to_free_name(&self, from: &Path, to: &Path) -> io::Result<()> {
        let from_folder = self.folder_of(from)?;
        let to_folder = self.folder_of(to)?;
        match rustix::fs::renameat_with(&from_folder, name_of(from), &to_folder, name_of(to), RenameFlags::NOREPLACE) {
            // Network file systems lack the flag, so there the name is checked first.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match self.status(to)? {
                Some(_) => Err(io::ErrorKind::AlreadyExists.into()),
                None => Ok(rustix::fs::renameat(&from_folder, name_of(from), &to_folder, name_of(to))?),
            },
            renamed => Ok(renamed?),
        }
    }

    /// Gives what is at a path the mode of a state, if it is of that state's kind.
    pub(super) fn change_mode(&self, path: &Path, state: State) -> io::Result<()> {
        if state.kind == Kind::Link || !self.has_kind(path, state.kind)? {
            return Ok(());
        }
        let folder = self.folder_of(path)?;
        let mode = Mode::from_raw_mode(state.mode as rustix::fs::RawMode);
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match rustix::fs::openat(&folder, name_of(path), flags, Mode::empty()) {
            Ok(file) => Ok(rustix::fs::fchmod(file, mode)?),
            // What its owner may not read cannot be opened. It was no link a moment ago, so its name has to do.
            Err(Errno::ACCESS) => Ok(rustix::fs::chmodat(&folder, name_of(path), mode, AtFlags::empty())?),
            Err(cause) => Err(cause.into()),
        }
    }

    fn has_kind(&self, path: &Path, kind: Kind) -> io::Result<bool> {
        let expected = match kind {
            Kind::File => FileType::RegularFile,
            Kind::Link => FileType::Symlink,
            Kind::Folder | Kind::Untracked => FileType::Directory,
        };
        Ok(self.status(path)?.is_some_and(|status| FileType::from_raw_mode(status.st_mode) == expected))
    }

    /// Gives a new file the owner of `model`, or else of its own folder, so that an undo by root leaves it the user's.
    fn give_to_owner(&self, path: &Path, model: &Path) -> io::Result<()> {
        let folder = self.folder_of(path)?;
        let model = match self.status(model)? {
            Some(model) => model,
            None => rustix::fs::fstat(&folder)?,
        };
        let owner = Some(Uid::from_raw(model.st_uid));
        let group = Some(Gid::from_raw(model.st_gid));
        // Only root may give a file away. For anybody else it stays their own, as it would after an editor's save.
        rustix::fs::chownat(&folder, name_of(path), owner, group, AtFlags::SYMLINK_NOFOLLOW).ok();
        Ok(())
    }

    fn folder_of(&self, path: &Path) -> io::Result<OwnedFd> {
        self.0.folder(parent_of(path))
    }
}

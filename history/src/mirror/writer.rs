//! The only code with which the far end's changes reach the host's folder.
//!
//! Every folder is opened one name at a time without following links, and every change is made relative to that
//! descriptor. So nothing is written outside the project or through a link, even one that appears meanwhile.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::tree::{STAGING_PREFIX, Tree, name_of, parent_of};

/// The mode of a folder that has to be made again because the user deleted it.
const USUAL_FOLDER_MODE: u32 = 0o755;

/// What the host's folder holds at a path, as far as `lstat` tells.
type Glimpse = Option<fs::Stat>;

/// A path that is about to be changed.
pub(super) struct Target<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
    /// What was there before the caller looked closer. Nothing is changed if that is no longer so.
    before: Glimpse,
}

impl<'a> Target<'a> {
    /// Opens the folder that holds a path. Call it before reading what is there.
    pub(super) fn open(tree: &Tree, path: &'a Path) -> io::Result<Self> {
        let folder = tree.folder(parent_of(path))?;
        let name = name_of(path);
        Ok(Self { before: glimpse(&folder, name)?, folder, name })
    }

    /// Does what [`Target::open`] does, and first makes the folders that are missing on the way.
    pub(super) fn open_or_make(tree: &Tree, path: &'a Path) -> io::Result<Self> {
        match Self::open(tree, path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && parent_of(path) != Path::new("") => {
                Self::open_or_make(tree, parent_of(path))?.put_folder(USUAL_FOLDER_MODE)?;
                Self::open(tree, path)
            }
            opened => opened,
        }
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.before.is_none()
    }

    /// Removes a file, a link or an empty folder. Returns `false` for a folder that is not empty.
    pub(super) fn remove(&mut self) -> io::Result<bool> {
        if !self.is_folder() {
            self.check_unchanged()?;
        }
        let flags = if self.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match fs::unlinkat(&self.folder, self.name, flags) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => return Ok(false),
            removed => removed?,
        }
        self.before = None;
        Ok(true)
    }

    /// Makes a folder where nothing is, or sets the mode of the one that is there.
    pub(super) fn put_folder(&self, mode: u32) -> io::Result<()> {
        if self.is_vacant() {
            fs::mkdirat(&self.folder, self.name, Mode::RWXU)?;
            self.give_to_user(self.name)?;
        }
        self.set_mode(mode)
    }

    /// Sets the permissions of a file or folder. A folder keeps its set-group-id and sticky bits.
    pub(super) fn set_mode(&self, mode: u32) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = File::from(fs::openat(&self.folder, self.name, flags, Mode::empty())?);
        let status = fs::fstat(&opened)?;
        let kept = if opened.metadata()?.is_dir() { status.st_mode & 0o3000 } else { 0 };
        Ok(fs::fchmod(&opened, Mode::from_raw_mode(kept) | Mode::from_raw_mode(mode as _))?)
    }

    /// Puts a file in place of a file, a link or nothing, in one step.
    pub(super) fn put_file(&self, mode: u32, mut content: impl Read) -> io::Result<()> {
        self.put_staged(|staged| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(&self.folder, staged, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut content, &mut file)?;
            Ok(fs::fchmod(&file, Mode::from_raw_mode(mode as _))?)
        })
    }

    /// Puts a link in place of a file, a link or nothing, in one step.
    pub(super) fn put_link(&self, mut content: impl Read) -> io::Result<()> {
        let mut target = Vec::new();
        content.read_to_end(&mut target)?;
        self.put_staged(|staged| Ok(fs::symlinkat(OsStr::from_bytes(&target), &self.folder, staged)?))
    }

    fn put_staged(&self, make: impl FnOnce(&OsStr) -> io::Result<()>) -> io::Result<()> {
        // The name depends only on the file's own, so that doing this again removes what a crash has left.
        let staged = format!("{STAGING_PREFIX}{:.16}.pulled", blake3::hash(self.name.as_bytes()).to_hex().as_str());
        let staged = OsStr::new(&staged);
        fs::unlinkat(&self.folder, staged, AtFlags::empty()).ok();
        let placed = make(staged).and_then(|()| {
            self.give_to_user(staged)?;
            self.check_unchanged()?;
            Ok(fs::renameat(&self.folder, staged, &self.folder, self.name)?)
        });
        if placed.is_err() {
            fs::unlinkat(&self.folder, staged, AtFlags::empty()).ok();
        }
        placed
    }

    /// Root works on behalf of the folder's owner, so a new file gets the owner of the old one, or else the folder's.
    fn give_to_user(&self, name: &OsStr) -> io::Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        let model = match self.before {
            Some(earlier) => earlier,
            None => fs::fstat(&self.folder)?,
        };
        let owner = Some(Uid::from_raw(model.st_uid));
        let group = Some(Gid::from_raw(model.st_gid));
        // Some file systems have no owners to give, and the content matters more.
        fs::chownat(&self.folder, name, owner, group, AtFlags::SYMLINK_NOFOLLOW).ok();
        Ok(())
    }

    fn is_folder(&self) -> bool {
        self.before.is_some_and(|status| fs::FileType::from_raw_mode(status.st_mode) == fs::FileType::Directory)
    }

    fn check_unchanged(&self) -> io::Result<()> {
        let version = |status: fs::Stat| (status.st_ino, status.st_size, status.st_ctime, status.st_ctime_nsec);
        if glimpse(&self.folder, self.name)?.map(version) == self.before.map(version) {
            return Ok(());
        }
        Err(io::Error::other("the user changed it in the same moment"))
    }
}

fn glimpse(folder: &OwnedFd, name: &OsStr) -> io::Result<Glimpse> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(status) => Ok(Some(status)),
        Err(Errno::NOENT) => Ok(None),
        Err(cause) => Err(cause.into()),
    }
}

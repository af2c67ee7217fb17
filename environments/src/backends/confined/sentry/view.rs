//! The sandbox's files and processes as it sees them itself, looked at from outside.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxAttributes, StatxFlags};

use crate::backends::confined::bubblewrap::EXCHANGE;
use crate::backends::confined::namespaces::{Cover, Masks, Namespaces};

const FILE_MASK: &str = "hidden-file";
const FOLDER_MASK: &str = "hidden-folder";
/// A hidden file cannot be opened. A hidden folder cannot be listed, and holds nothing, so a program that only looks
/// for an optional file in it carries on.
const FILE_MASK_MODE: u16 = 0;
const FOLDER_MASK_MODE: u16 = 0o111;
const PERMISSION_BITS: u16 = 0o777;

pub(in super::super) struct View {
    root: OwnedFd,
    namespaces: Arc<Namespaces>,
    masks: Masks,
    /// The arguments of process 1, which its waiters have too.
    init_arguments: Vec<u8>,
    /// The ids of the waiters that the last look for survivors found.
    waiters: Vec<String>,
}

impl View {
    /// Opens the view of a sandbox in which no command has run yet, and makes the masks there.
    pub(in super::super) fn open(init_pid: u32, namespaces: Arc<Namespaces>) -> io::Result<Self> {
        let in_exchange = |name: &str| CString::new(format!("{EXCHANGE}/{name}"));
        let view = Self {
            root: File::open(format!("/proc/{init_pid}/root"))?.into(),
            namespaces,
            masks: Masks { file: in_exchange(FILE_MASK)?, folder: in_exchange(FOLDER_MASK)? },
            init_arguments: std::fs::read(format!("/proc/{init_pid}/cmdline"))?,
            waiters: Vec::new(),
        };
        let exchange = view.open_folder(EXCHANGE)?;
        let create = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
        rustix::fs::openat(&exchange, FILE_MASK, create, Mode::from_raw_mode(FILE_MASK_MODE.into()))?;
        rustix::fs::mkdirat(&exchange, FOLDER_MASK, Mode::empty())?;
        rustix::fs::chmodat(&exchange, FOLDER_MASK, Mode::from_raw_mode(FOLDER_MASK_MODE.into()), AtFlags::empty())?;
        Ok(view)
    }

    /// Opens one of the sandbox's folders. The handle stays as it is when a cover is mounted over the folder.
    pub(in super::super) fn open_folder(&self, path: &str) -> io::Result<OwnedFd> {
        self.open_path(Path::new(path), OFlags::PATH | OFlags::DIRECTORY)
    }

    /// Mounts those of the covers that are not in place, and returns their paths.
    pub(in super::super) fn restore<'a>(
        &self,
        covers: impl IntoIterator<Item = (&'a Path, Cover)>,
    ) -> io::Result<Vec<&'a Path>> {
        let missing: Vec<_> = covers.into_iter().filter(|(path, cover)| self.lacks(path, *cover)).collect();
        if !missing.is_empty() {
            self.namespaces.cover(&missing, &self.masks)?;
        }
        Ok(missing.into_iter().map(|(path, _)| path).collect())
    }

    /// Whether a finished script may have left a process running. Process 1 inherits all of those.
    pub(super) fn may_have_survivors(&mut self) -> bool {
        let Ok(children) = self.read("/proc/1/task/1/children") else { return true };
        let known = std::mem::take(&mut self.waiters);
        for pid in String::from_utf8_lossy(&children).split_whitespace().map(str::to_owned) {
            let arguments = || self.read(&format!("/proc/{pid}/cmdline")).unwrap_or_default();
            // A process without arguments has ended.
            if !known.contains(&pid) && ![&[][..], &self.init_arguments].contains(&arguments().as_slice()) {
                return true;
            }
            self.waiters.push(pid);
        }
        false
    }

    /// Whether the sandbox has the path, and has it without the cover.
    fn lacks(&self, path: &Path, cover: Cover) -> bool {
        let Ok(file) = self.open_path(path, OFlags::PATH | OFlags::NOFOLLOW) else { return false };
        let Ok(status) = rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::MODE) else { return true };
        let is_mounted_over = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        let is_read_only = rustix::fs::fstatvfs(&file).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY));
        let has_mask_mode = matches!(status.stx_mode & PERMISSION_BITS, FILE_MASK_MODE | FOLDER_MASK_MODE);
        match cover {
            Cover::Pinned => !is_mounted_over && !is_read_only,
            Cover::ReadOnly => !is_read_only,
            Cover::Hidden => !(is_mounted_over && is_read_only && has_mask_mode),
        }
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut content = Vec::with_capacity(self.init_arguments.len() + 1);
        File::from(self.open_path(Path::new(path), OFlags::RDONLY)?).read_to_end(&mut content)?;
        Ok(content)
    }

    /// Opens a path as a command would, so that no link in it can lead back to the host's files.
    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Ok(rustix::fs::openat2(&self.root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?)
    }
}

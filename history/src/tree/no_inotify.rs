//! Stands in for `inotify.rs` on other systems than Linux, where a project is scanned and not watched.

use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

#[expect(dead_code, reason = "nothing reports here")]
pub(super) enum Report<'a> {
    Entry { watch: i32, name: &'a OsStr },
    FolderItself { watch: i32 },
    WatchEnded { watch: i32 },
    Overflow,
}

/// No value of this type exists.
pub(super) enum Inotify {}

impl Inotify {
    pub(super) fn for_folder(_folder: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn watch(&self, _folder: &Path) -> io::Result<i32> {
        match *self {}
    }

    pub(super) fn unwatch(&self, _watch: i32) {
        match *self {}
    }

    pub(super) fn signal(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub(super) fn read(&self, _hear: impl FnMut(Report<'_>)) {
        match *self {}
    }
}

//! Whose files a container makes in a mounted project.

use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::{fmt, io};

use rustix::process::{getegid, geteuid};

use crate::Setup;

/// A user and a group, by number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

impl User {
    /// Returns the user that toolyard runs as.
    pub(crate) fn current() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// Returns who should own the files that commands make in the project, unless there is no project or that is root.
    ///
    /// It is toolyard's own user, except that root works on behalf of whoever owns the folder.
    pub(crate) fn of_project(setup: &Setup) -> Option<Self> {
        let folder = setup.project.as_deref()?.metadata().ok()?;
        let user = if geteuid().is_root() { Self { uid: folder.uid(), gid: folder.gid() } } else { Self::current() };
        (user.uid != 0).then_some(user)
    }

    /// Gives this user a folder that toolyard has made for the sandbox.
    #[cfg_attr(not(feature = "docker"), expect(dead_code, reason = "only Docker runs as another user"))]
    pub(crate) fn give(self, folder: &Path) -> io::Result<()> {
        if self == Self::current() { Ok(()) } else { chown(folder, Some(self.uid), Some(self.gid)) }
    }
}

impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.uid, self.gid)
    }
}

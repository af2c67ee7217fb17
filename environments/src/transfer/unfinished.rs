//! Where a download waits on this machine until all of it is there, such that `kill -9` leaves nothing for good.
//!
//! A file has no name at all, where the file system allows that. Anything else has a temporary name, and is locked for
//! as long as its download lives. Making another such name in a folder removes those that nobody has locked.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{NamedTempFile, TempDir};

/// An upload's temporary names lack the second word. They may be on this machine too, and are never locked.
const PREFIX: &str = ".toolyard-download-";
const SUFFIX: &str = ".part";

/// A file that is being written. Dropping it removes it.
pub(super) enum UnfinishedFile {
    Nameless { file: File, parent: PathBuf },
    Named(NamedTempFile),
}

impl UnfinishedFile {
    pub(super) fn create_in(parent: &Path) -> io::Result<Self> {
        match nameless_file(parent) {
            Some(file) => Ok(Self::Nameless { file, parent: parent.to_owned() }),
            None => Self::named_in(parent),
        }
    }

    fn named_in(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent);
        loop {
            let named = temporary_name().tempfile_in(parent)?;
            if claim(named.as_file(), named.path()) {
                return Ok(Self::Named(named));
            }
        }
    }

    pub(super) fn file(&self) -> &File {
        match self {
            Self::Nameless { file, .. } => file,
            Self::Named(named) => named.as_file(),
        }
    }

    /// Puts the file in the place of `target`, in one step.
    pub(super) fn finish(self, target: &Path) -> io::Result<()> {
        match self {
            Self::Named(named) => Ok(named.persist(target).map(drop)?),
            // A link cannot replace a file, so the file has a temporary name for a moment after all.
            Self::Nameless { file, parent } => {
                _ = file.try_lock();
                let linked = temporary_name().make_in(parent, |name| {
                    Ok(rustix::fs::linkat(CWD, path_of_descriptor(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
                })?;
                Ok(linked.persist(target)?)
            }
        }
    }
}

/// Makes a private folder, and returns it with the lock that has to be kept for as long as it is used.
pub(super) fn folder_in(parent: &Path) -> io::Result<(TempDir, File)> {
    remove_abandoned(parent);
    loop {
        let folder = temporary_name().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        match File::open(folder.path()) {
            Ok(lock) if claim(&lock, folder.path()) => return Ok((folder, lock)),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            Ok(_) | Err(_) => {}
        }
    }
}

fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).suffix(SUFFIX);
    builder
}

fn path_of_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// Opens a new file without a name, if it can be given one later.
#[cfg(target_os = "linux")]
fn nameless_file(parent: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(parent, flags, Mode::RUSR | Mode::WUSR).ok()?);
    path_of_descriptor(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn nameless_file(_parent: &Path) -> Option<File> {
    None
}

/// Locks what has just been made, and fails if another download has taken it for abandoned first. Where the file
/// system has no locks, nothing is ever taken for abandoned.
fn claim(made: &File, path: &Path) -> bool {
    !matches!(made.try_lock(), Err(fs::TryLockError::WouldBlock)) && path.exists()
}

/// Removes what this user's dead downloads have left in a folder. A failure only leaves it for the next time.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_temporary =
            entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX));
        if is_temporary && let Err(cause) = remove_if_abandoned(&entry.path()) {
            tracing::debug!("{} is left where it is: {cause}", entry.path().display());
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    // An earlier download may have brought a link of such a name, which must not be followed.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let found = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = found.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    found.try_lock()?;
    if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;

    use super::*;

    fn paths_in(folder: &Path) -> BTreeSet<PathBuf> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn only_what_a_dead_download_has_left_is_removed() {
        let site = tempfile::tempdir().unwrap();
        let at = |name: &str| site.path().join(name);
        let (living_folder, _lock) = folder_in(site.path()).unwrap();
        let _living_file = UnfinishedFile::named_in(site.path()).unwrap();
        fs::write(at(".toolyard-upload.part"), "").unwrap();
        std::os::unix::fs::symlink(".toolyard-upload.part", at(".toolyard-download-link.part")).unwrap();
        let spared = paths_in(site.path());
        assert!(spared.len() == 4 && spared.contains(living_folder.path()));

        fs::write(at(".toolyard-download-file.part"), "half").unwrap();
        fs::create_dir_all(at(".toolyard-download-folder.part/inner")).unwrap();
        drop(folder_in(site.path()).unwrap());
        assert_eq!(paths_in(site.path()), spared);
    }

    #[test]
    fn a_file_of_either_kind_replaces_its_target_and_leaves_nothing_else() {
        let site = tempfile::tempdir().unwrap();
        let target = site.path().join("target");
        fs::write(&target, "old").unwrap();
        let first = UnfinishedFile::create_in(site.path()).unwrap();
        let second = UnfinishedFile::named_in(site.path()).unwrap();
        for (unfinished, text) in [(first, "first"), (second, "second")] {
            unfinished.file().write_all(text.as_bytes()).unwrap();
            unfinished.finish(&target).unwrap();
            assert_eq!(fs::read_to_string(&target).unwrap(), text);
        }
        assert_eq!(paths_in(site.path()), [target].into());
    }
}

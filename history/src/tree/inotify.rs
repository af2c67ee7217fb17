//! The kernel's reports of changes in folders, on Linux.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// The file systems that other machines can change without a report here: NFS, SMB in three versions, 9P, FUSE, Ceph,
/// Lustre and VirtualBox's shared folders.
const SHARED_FILE_SYSTEMS: [u32; 9] =
    [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x0102_1997, 0x6573_5546, 0x00C3_6400, 0x0BD0_0BD0, 0x786F_4256];
/// A program that writes without a pause could keep the queue from ever being empty. A reader that has had this many
/// reports stops, and counts that as an overflow.
const MAX_REPORTS_AT_ONCE: usize = 100_000;

/// One report of the kernel's.
pub(super) enum Report<'a> {
    /// An entry of a watched folder has changed.
    Entry {
        watch: i32,
        name: &'a OsStr,
    },
    /// A watched folder has been moved or deleted.
    FolderItself {
        watch: i32,
    },
    WatchEnded {
        watch: i32,
    },
    /// Reports were lost.
    Overflow,
}

pub(super) struct Inotify(OwnedFd);

impl Inotify {
    /// Fails if the user has no queue left, or if not every change in the folder would be reported.
    pub(super) fn for_folder(folder: &Path) -> io::Result<Self> {
        let is_shared = |system: rustix::fs::StatFs| SHARED_FILE_SYSTEMS.contains(&(system.f_type as u32));
        if rustix::fs::statfs(folder).is_ok_and(is_shared) {
            return Err(io::Error::other("it is on a network file system"));
        }
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Watches a folder, and returns the number that its reports carry. A folder keeps its number when it is moved.
    pub(super) fn watch(&self, folder: &Path) -> io::Result<i32> {
        // A write through a memory map is reported only when the file is closed.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        let options = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        Ok(inotify::add_watch(&self.0, folder, writes | names | itself | options)?)
    }

    pub(super) fn unwatch(&self, watch: i32) {
        // It fails only if the folder has been deleted, which has ended the watch.
        inotify::remove_watch(&self.0, watch).ok();
    }

    pub(super) fn signal(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Passes on every report that is waiting.
    pub(super) fn read(&self, mut hear: impl FnMut(Report<'_>)) {
        let mut buffer = [MaybeUninit::uninit(); 8_192];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        for _ in 0..MAX_REPORTS_AT_ONCE {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return,
                Err(Errno::INTR) => continue,
                Err(_) => break,
            };
            let watch = event.wd();
            match event.file_name() {
                Some(name) => hear(Report::Entry { watch, name: OsStr::from_bytes(name.to_bytes()) }),
                None if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => hear(Report::Overflow),
                None if event.events().contains(ReadFlags::IGNORED) => hear(Report::WatchEnded { watch }),
                None => hear(Report::FolderItself { watch }),
            }
        }
        hear(Report::Overflow);
    }
}

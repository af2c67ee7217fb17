//! Adds mounts to the running sandbox and makes sockets in it, from outside.
//!
//! Only a process with one thread may join a user namespace, so each piece of work is done by a short-lived fork of
//! this one. The fork does not join the sandbox's process namespace, so commands cannot see it, and it starts no
//! program. Another thread may have held the allocator's lock at the fork, so it makes system calls and nothing else.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::move_into_link_name_space;

/// How many sockets one fork makes.
const SOCKETS_AT_ONCE: usize = 16;

/// What a mount over a path does to it. Whatever has a mount over it can be neither removed nor renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    /// The folder stays writable, and only keeps its place.
    Pinned,
    ReadOnly,
    /// A mask takes its place, which nobody can read.
    Hidden,
}

/// The paths in the sandbox of the empty file and the empty folder that hidden things are covered with.
pub(super) struct Masks {
    pub(super) file: CString,
    pub(super) folder: CString,
}

/// The namespaces of a running sandbox.
pub(super) struct Namespaces {
    /// The user namespace that owns the other two. The sandbox's processes are in a child of it, where they have no
    /// power over its mounts.
    owner: OwnedFd,
    mounts: OwnedFd,
    network: OwnedFd,
}

impl Namespaces {
    pub(super) fn of_process(pid: u32) -> io::Result<Self> {
        let open = |kind: &str| File::open(format!("/proc/{pid}/ns/{kind}")).map(OwnedFd::from);
        let mounts = open("mnt")?;
        Ok(Self { owner: owner_of(mounts.as_fd())?, mounts, network: open("net")? })
    }

    /// Covers each path, in order. A link is covered itself and not followed, and a path that is missing is skipped.
    pub(super) fn cover(&self, covers: &[(&Path, Cover)], masks: &Masks) -> io::Result<()> {
        let covers = covers.iter().map(|(path, cover)| Ok((c_string(path.as_os_str().as_bytes())?, *cover)));
        let covers: Vec<(CString, Cover)> = covers.collect::<io::Result<_>>()?;
        self.inside(self.mounts.as_fd(), || {
            for (path, cover) in &covers {
                match mount_cover(path, *cover, masks) {
                    Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => {}
                    Err(cause) => return Err(cause),
                }
            }
            Ok(())
        })
    }

    /// Mounts an overlay over a folder. All three paths are as the sandbox sees them.
    #[expect(unsafe_code, reason = "rustix is built without its mount calls")]
    pub(super) fn mount_overlay(&self, folder: &Path, changes: &Path, scratch: &Path) -> io::Result<()> {
        let target = c_string(folder.as_os_str().as_bytes())?;
        // The folder is named as the current directory, since a comma or a colon in its path would split the options.
        let options = format!("lowerdir=.,upperdir={},workdir={},userxattr", changes.display(), scratch.display());
        let options = c_string(options.as_bytes())?;
        self.inside(self.mounts.as_fd(), || {
            rustix::process::chdir(target.as_c_str())?;
            let kind = c"overlay".as_ptr();
            let flags = libc::MS_NOSUID | libc::MS_NODEV;
            // SAFETY: every pointer is to a C string that outlives the call.
            checked(unsafe { libc::mount(kind, target.as_ptr(), kind, flags, options.as_ptr().cast()) }.into())
                .map(drop)
        })
    }

    /// Makes a few TCP sockets that belong to the sandbox's network. This process can then bind or connect them as if
    /// it were inside, which is why the sandbox needs no relay.
    pub(super) fn tcp_sockets(&self, family: AddressFamily) -> io::Result<Vec<OwnedFd>> {
        let (receiver, sender) = UnixStream::pair()?;
        self.inside(self.network.as_fd(), || (0..SOCKETS_AT_ONCE).try_for_each(|_| send_new_socket(family, &sender)))?;
        (0..SOCKETS_AT_ONCE).map(|_| receive_socket(&receiver)).collect()
    }

    /// Does the work in a fork that has joined the namespace, and waits for it. The work must not allocate.
    #[expect(unsafe_code, reason = "only libc can fork")]
    fn inside(&self, namespace: BorrowedFd<'_>, work: impl FnOnce() -> rustix::io::Result<()>) -> io::Result<()> {
        // SAFETY: the child makes only system calls, and leaves through `_exit`.
        let forked = checked(unsafe { libc::fork() }.into())?;
        let Some(child) = Pid::from_raw(forked) else {
            let outcome = move_into_link_name_space(self.owner.as_fd(), None)
                .and_then(|()| move_into_link_name_space(namespace, None))
                .and_then(|()| work());
            // SAFETY: `_exit` runs none of this process's destructors or handlers.
            unsafe { libc::_exit(outcome.err().map_or(0, Errno::raw_os_error)) }
        };
        let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
        match ended.and_then(|(_, status)| status.exit_status()) {
            Some(0) => Ok(()),
            Some(code) => Err(io::Error::from_raw_os_error(code)),
            None => Err(io::Error::other("the process that entered the sandbox was killed")),
        }
    }
}

fn c_string(bytes: &[u8]) -> io::Result<CString> {
    Ok(CString::new(bytes)?)
}

/// Turns the result of a system call into its error, if it stands for one.
fn checked(result: libc::c_long) -> rustix::io::Result<libc::c_int> {
    if result < 0 {
        return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
    }
    libc::c_int::try_from(result).map_err(|_| Errno::OVERFLOW)
}

#[expect(unsafe_code, reason = "only libc has this ioctl")]
fn owner_of(namespace: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // SAFETY: the ioctl takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        let owner = checked(libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS).into())?;
        Ok(OwnedFd::from_raw_fd(owner))
    }
}

fn mount_cover(path: &CStr, cover: Cover, masks: &Masks) -> rustix::io::Result<()> {
    let open = |path: &CStr| rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let target = open(path)?;
    if cover != Cover::Hidden {
        return bind(target.as_fd(), target.as_fd(), cover);
    }
    let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&target)?.st_mode) == FileType::Directory;
    let mask = open(if is_folder { &masks.folder } else { &masks.file })?;
    bind(mask.as_fd(), target.as_fd(), cover)
}

/// Mounts `source`, with all that is mounted below it, over `target`. It is never writable in between.
#[expect(unsafe_code, reason = "rustix is built without its mount calls")]
fn bind(source: BorrowedFd<'_>, target: BorrowedFd<'_>, cover: Cover) -> rustix::io::Result<()> {
    let no_path = c"".as_ptr();
    let whole_tree = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as libc::c_uint;
    let read_only = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the descriptors are open, the pointers are to values that outlive the calls, and `open_tree` returns a
    // new descriptor that nothing else owns.
    unsafe {
        let flags = whole_tree | libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;
        let tree = checked(libc::syscall(libc::SYS_open_tree, source.as_raw_fd(), no_path, flags))?;
        let _tree_closes = OwnedFd::from_raw_fd(tree);
        if cover != Cover::Pinned {
            let size = size_of_val(&read_only);
            checked(libc::syscall(libc::SYS_mount_setattr, tree, no_path, whole_tree, &raw const read_only, size))?;
        }
        let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
        checked(libc::syscall(libc::SYS_move_mount, tree, no_path, target.as_raw_fd(), no_path, flags))?;
    }
    Ok(())
}

fn send_new_socket(family: AddressFamily, sender: &UnixStream) -> rustix::io::Result<()> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    let descriptors = [socket.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attachment = SendAncillaryBuffer::new(&mut space);
    attachment.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(sender, &[IoSlice::new(&[0])], &mut attachment, SendFlags::empty())?;
    Ok(())
}

fn receive_socket(receiver: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attachment = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(receiver, &mut [IoSliceMut::new(&mut [0])], &mut attachment, RecvFlags::CMSG_CLOEXEC)?;
    let socket = match attachment.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => descriptors.next(),
        _ => None,
    };
    // The kernel drops a descriptor that this process has no room for.
    socket.ok_or_else(|| Errno::MFILE.into())
}

//! Starts bubblewrap, and explains why a machine refuses it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::io::{FdFlags, fcntl_setfd};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::layout::{Layout, real};
use super::storage::Storage;
use super::system_calls::filter_pipe;
use crate::backend::child::start_own_session;
use crate::backend::stub::{BASH, STUB};
use crate::{ChannelKind, Error, Setup, compact_script, quote};

const INIT: &str = include_str!("init.sh");
const READY: &[u8; 6] = b"ready\n";
const MAX_REPORT_BYTES: u64 = 4_096;
/// A folder in the sandbox that the host can write to and commands can only read.
pub(super) const EXCHANGE: &str = "/run/toolyard/exchange";
/// NixOS keeps its programs and its graphics drivers under `/run`.
const NEEDED_IN_RUN: [&str; 2] = ["/run/current-system", "/run/opengl-driver"];

const NOT_INSTALLED: &str = "The confined backend needs bubblewrap, and `bwrap` is not on PATH, so nothing was run. \
    Install it with `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or `sudo pacman -S bubblewrap`, or \
    choose another --backend.";
const FIX_FOR_APPARMOR: &str = "On Ubuntu 24.04 and later, AppArmor restricts them: put `profile bwrap /usr/bin/bwrap \
    flags=(unconfined) { userns, }` after the line `abi <abi/4.0>,` in /etc/apparmor.d/bwrap, and run `sudo \
    apparmor_parser -r /etc/apparmor.d/bwrap`.";
const FIX_FOR_CONTAINERS: &str = "In a container, start it with `--security-opt seccomp=unconfined --security-opt \
    apparmor=unconfined --security-opt systempaths=unconfined`, or let the container be the boundary and use \
    `--backend local`.";
const FIX_FOR_KERNELS: &str = "Elsewhere, have `sysctl user.max_user_namespaces` above 0, and \
    `kernel.unprivileged_userns_clone` at 1 where it exists.";

/// The programs that the backend runs outside the sandbox.
pub(super) struct Programs {
    pub(super) bwrap: PathBuf,
    pub(super) bash: PathBuf,
}

impl Programs {
    pub(super) fn find(setup: &Setup, layout: &Layout) -> Result<Self, Error> {
        let bwrap = layout.find_program(setup, "bwrap").ok_or_else(|| Error::Unavailable(NOT_INSTALLED.into()))?;
        let bash = layout.find_program(setup, "bash").unwrap_or_else(|| "/bin/bash".into());
        Ok(Self { bwrap, bash })
    }
}

/// A sandbox whose process 1 waits for orders.
pub(super) struct Started {
    /// The bubblewrap that stays outside. It ends after every process of the sandbox has.
    pub(super) monitor: Child,
    /// The id that process 1 has on the host.
    pub(super) init_pid: u32,
    /// The stdin of process 1. Closing it ends the sandbox.
    pub(super) orders: UnixStream,
}

/// Starts the sandbox. It is not safe to run a command in it until the sentry has covered what it guards.
pub(super) async fn start(
    programs: &Programs,
    layout: &Layout,
    storage: &Storage,
    variables: &BTreeMap<String, String>,
) -> Result<Started, Error> {
    let cannot_run = |cause| Error::Unavailable(format!("Cannot run {}: {cause}", programs.bwrap.display()));
    let mut command = Command::new(&programs.bwrap);
    command.args(["--unshare-all", "--unshare-user", "--new-session", "--as-pid-1", "--info-fd", "1"]);
    // Root would otherwise keep its capabilities, and could take the protecting mounts away.
    command.args(["--cap-drop", "ALL"]);
    // A namespace that a command made for itself would not get the mounts that are added later.
    if knows_flag(&programs.bwrap, "--disable-userns").await.map_err(cannot_run)? {
        command.arg("--disable-userns");
    }
    let filter = filter_pipe().map_err(cannot_run)?;
    command.arg("--seccomp").arg(filter.as_raw_fd().to_string());
    command.args(mount_arguments(layout, storage));
    let init = format!("pipes={EXCHANGE} stub={}\n{}", quote(STUB.as_str()), compact_script(INIT));
    command.args(["--chdir", "/", "--"]).arg(&programs.bash).args(&BASH[1..]).args(["-c", &init, "toolyard-init"]);
    command.env_clear().envs(variables).current_dir("/");

    let (mut monitor, mut orders) = spawn(command, filter.as_raw_fd()).map_err(cannot_run)?;
    let mut greeting = [0; READY.len()];
    if orders.read_exact(&mut greeting).await.is_err() {
        return Err(explain_failure(read_report(monitor.stderr.take()).await.trim()));
    }
    let info: serde_json::Value = serde_json::from_str(&read_report(monitor.stdout.take()).await).unwrap_or_default();
    let init_pid = info["child-pid"].as_u64().and_then(|pid| pid.try_into().ok());
    let init_pid = init_pid.ok_or_else(|| explain_failure("it did not name the sandbox's first process"))?;
    Ok(Started { monitor, init_pid, orders })
}

async fn knows_flag(bwrap: &Path, flag: &str) -> io::Result<bool> {
    let help = Command::new(bwrap).arg("--help").stdin(Stdio::null()).kill_on_drop(true).output().await?;
    Ok(String::from_utf8_lossy(&help.stdout).contains(flag))
}

/// Starts the command with a socket as its stdin. Of this process's other descriptors, it gets only `filter`.
#[expect(unsafe_code, reason = "which descriptors a child keeps can only be chosen between fork and exec")]
fn spawn(mut command: Command, filter: RawFd) -> io::Result<(Child, UnixStream)> {
    let (orders, stdin) = std::os::unix::net::UnixStream::pair()?;
    orders.set_nonblocking(true)?;
    command.stdin(OwnedFd::from(stdin)).stdout(Stdio::piped()).stderr(Stdio::piped());
    start_own_session(&mut command, ChannelKind::Pipes);
    toolyard_protocol::restore_open_file_limit(command.as_std_mut());
    // SAFETY: the closure makes only system calls and allocates nothing, and the caller keeps `filter` open.
    unsafe {
        command.pre_exec(move || {
            // Whoever started toolyard may have left it a folder or a socket, which would be a way out.
            if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(fcntl_setfd(BorrowedFd::borrow_raw(filter), FdFlags::empty())?)
        });
    }
    Ok((command.spawn()?, UnixStream::from_std(orders)?))
}

async fn read_report(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        _ = pipe.take(MAX_REPORT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// One mount, as bubblewrap's words before its target and then the target.
type Mount = (Vec<OsString>, PathBuf);

fn mount_arguments(layout: &Layout, storage: &Storage) -> Vec<OsString> {
    let fresh = |flag: &str, target: &str| -> Mount { (vec![flag.into()], target.into()) };
    let bind = |flag: &str, path: &Path| -> Mount { (vec![flag.into(), path.into()], path.into()) };
    let mut mounts = vec![
        bind("--ro-bind", Path::new("/")),
        fresh("--dev", "/dev"),
        fresh("--proc", "/proc"),
        // Root could otherwise change the kernel's settings, even without capabilities.
        bind("--ro-bind", Path::new("/proc/sys")),
        fresh("--tmpfs", "/run"),
        fresh("--tmpfs", EXCHANGE),
    ];
    mounts.extend(NEEDED_IN_RUN.map(|path| bind("--ro-bind-try", Path::new(path))));
    for (source, target) in storage.mounts(layout) {
        mounts.push((vec!["--bind".into(), source.into()], target));
    }
    let partly_hidden = partly_hidden_folders(layout);
    for folder in &partly_hidden {
        mounts.push((["--perms", "0111", "--tmpfs"].map(OsString::from).into(), folder.clone()));
    }
    mounts.extend(layout.shown.iter().map(|path| bind("--ro-bind", path)));
    mounts.extend(layout.writable.iter().map(|path| bind("--bind", path)));
    mounts.extend(layout.devices.iter().map(|path| bind("--dev-bind", path)));
    // A mount buries those below it, so the longer paths come later. Equally long ones keep their order.
    mounts.sort_by_key(|(_, target)| target.components().count());
    mounts.extend(partly_hidden.into_iter().map(|folder| (vec!["--remount-ro".into()], folder)));
    mounts.into_iter().flat_map(|(words, target)| words.into_iter().chain([target.into()])).collect()
}

/// Lists the hidden folders that hold something visible. The sentry hides all the others.
fn partly_hidden_folders(layout: &Layout) -> Vec<PathBuf> {
    let holds_something =
        |folder: &PathBuf| layout.shown.iter().chain(&layout.writable).any(|it| it.starts_with(folder));
    let mut folders: Vec<PathBuf> = layout.hidden.iter().map(|path| real(path)).filter(holds_something).collect();
    folders.sort();
    folders.dedup();
    folders
}

/// Words what bubblewrap printed when it gave up.
pub(super) fn explain_failure(complaint: &str) -> Error {
    const SIGNS_OF_REFUSAL: [&str; 8] =
        ["namespace", "uid map", "gid map", "setgroups", "RTM_NEW", "mount proc", "make / slave", "pivot_root"];
    if SIGNS_OF_REFUSAL.iter().any(|sign| complaint.contains(sign)) {
        return Error::Unavailable(format!(
            "This machine refuses the user namespaces that bubblewrap needs, so nothing was run ({complaint}). \
             {FIX_FOR_APPARMOR} {FIX_FOR_CONTAINERS} {FIX_FOR_KERNELS}"
        ));
    }
    Error::Unavailable(format!(
        "The sandbox did not start, so nothing was run ({complaint}). The confined backend needs bubblewrap 0.5 or \
         later, on Linux 5.12 or later with user namespaces."
    ))
}

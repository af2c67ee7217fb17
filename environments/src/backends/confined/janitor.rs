//! The host's side of `janitor.sh`, which tidies up after a shutdown and after a crash alike.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use crate::backend::child::start_own_session;
use crate::backend::stub::BASH;
use crate::{ChannelKind, compact_script};

const JANITOR: &str = include_str!("janitor.sh");
/// How long a shutdown waits for the janitor, which goes on by itself afterwards.
const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping this sets the janitor to work, without waiting for it.
pub(super) struct Janitor {
    /// `None` once the janitor has been set to work.
    orders: Mutex<Option<PipeWriter>>,
    process: tokio::sync::Mutex<Child>,
}

impl Janitor {
    /// Starts the janitor, which finds its programs in the folders of `path`.
    pub(super) fn start(bash: &Path, path: &[PathBuf]) -> io::Result<Self> {
        let (stdin, orders) = io::pipe()?;
        let mut command = Command::new(bash);
        command.args(&BASH[1..]).args(["-c", &compact_script(JANITOR), "toolyard-janitor"]);
        command.env_clear().env("PATH", std::env::join_paths(path).map_err(io::Error::other)?);
        command.current_dir("/").stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
        // A signal to toolyard's whole process group must not reach the janitor.
        start_own_session(&mut command, ChannelKind::Pipes);
        Ok(Self { orders: Mutex::new(Some(orders)), process: command.spawn()?.into() })
    }

    /// Names the process 1 of the sandbox, in place of any earlier one.
    pub(super) fn end_sandbox_later(&self, pid: u32) -> io::Result<()> {
        let namespace = std::fs::read_link(format!("/proc/{pid}/ns/pid"))?;
        self.order("sandbox", pid.to_string().as_ref(), namespace.as_os_str())
    }

    pub(super) fn remove_folder_later(&self, folder: &Path) -> io::Result<()> {
        self.order("folder", folder.as_os_str(), "".as_ref())
    }

    /// Has a file removed if it still holds this line, or a folder if `line` is empty and so is the folder.
    pub(super) fn remove_placeholder_later(&self, path: &Path, line: &str) -> io::Result<()> {
        self.order("placeholder", path.as_os_str(), line.as_ref())
    }

    /// Sets the janitor to work, and waits until it has finished.
    pub(super) async fn finish(&self) {
        drop(self.orders.lock().take());
        if tokio::time::timeout(PATIENCE, self.process.lock().await.wait()).await.is_err() {
            tracing::warn!("the sandbox's temporary folder is still being removed");
        }
    }

    fn order(&self, order: &str, subject: &OsStr, detail: &OsStr) -> io::Result<()> {
        let fields = [order.as_bytes(), subject.as_encoded_bytes(), detail.as_encoded_bytes(), b""];
        self.orders.lock().as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&fields.join(&0))
    }
}

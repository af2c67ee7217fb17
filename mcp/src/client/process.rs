//! A stdio server's process, which gets few of our variables and never outlives us.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolyard_registry::Host;

use super::scan;
use crate::{ServerSettings, lock};

const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR"];
/// Set for a server that is toolyard itself. It may read the same settings, and would start itself without end.
pub(super) const NESTED: &str = "TOOLYARD_MCP_NESTED";
const GRACE: Duration = Duration::from_secs(1);
const KEPT_STDERR_BYTES: usize = 1_000;

/// Leads the server's process group, and ends it when its input closes, as it does even if we are killed.
const WATCHDOG: &str = "trap '' TERM HUP INT; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub(super) struct Process {
    server: Child,
    watchdog: Child,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl Process {
    pub(super) fn spawn(settings: &ServerSettings, host: &Host) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let inherited = host.variables().iter();
        let mut command = Command::new(settings.command.as_deref().unwrap_or_default());
        command.args(&settings.args).env_clear();
        command.envs(inherited.filter(|(name, _)| INHERITED.contains(&name.as_str()) || name.starts_with("XDG_")));
        command.envs(settings.runs_toolyard().then_some((NESTED, "1")));
        command.envs(&settings.env).process_group(group_of(&watchdog).ok_or(io::ErrorKind::NotFound)?);
        if let Some(directory) = &settings.cwd {
            command.current_dir(directory);
        }
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(errors)) =
            (server.stdin.take(), server.stdout.take(), server.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let stderr = Arc::default();
        let reader = AbortOnDropHandle::new(tokio::spawn(keep_tail(errors, Arc::clone(&stderr))));
        Ok((Self { server, watchdog, stderr, reader }, output, input))
    }

    /// The server's output can stay open after it has died, if it left a child behind.
    pub(super) async fn exited(&mut self) {
        self.server.wait().await.ok();
        // Its last answer may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    /// Ends the whole group, after a moment for the server to leave by itself. Says what is known of its end.
    pub(super) async fn end(mut self) -> String {
        let status = timeout(GRACE, self.server.wait()).await.ok().and_then(Result::ok);
        if status.is_none() {
            self.signal(libc::SIGTERM);
            timeout(GRACE, self.server.wait()).await.ok();
        }
        self.signal(libc::SIGKILL);
        self.server.start_kill().ok();
        timeout(GRACE, async { tokio::join!(self.server.wait(), self.watchdog.wait(), &mut self.reader) }).await.ok();
        let stderr = scan::visible(String::from_utf8_lossy(lock(&self.stderr).make_contiguous()).trim());
        // These two are how a server answers our hanging up.
        let status = status.filter(|status| !status.success() && status.signal() != Some(libc::SIGPIPE));
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        if stderr.is_empty() { status } else { format!("{status}; its last words: {stderr}") }
    }

    #[expect(unsafe_code)]
    fn signal(&self, signal: libc::c_int) {
        if let Some(group) = group_of(&self.watchdog) {
            // SAFETY: killpg takes no pointers. The leader is our child and not yet reaped, so the group is ours.
            unsafe { libc::killpg(group, signal) };
        }
    }
}

fn group_of(leader: &Child) -> Option<libc::pid_t> {
    leader.id()?.try_into().ok()
}

async fn keep_tail(mut stream: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; 4_096];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        tracing::debug!("an MCP server says: {}", String::from_utf8_lossy(&chunk[..length]).trim_end());
        let mut tail = lock(&tail);
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(KEPT_STDERR_BYTES);
        tail.drain(..excess);
    }
}

//! A stdio server's process, which gets few of our variables and never outlives us.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolyard_protocol::{Secrets, restore_open_file_limit};
use toolyard_registry::{Host, is_network_variable};

use super::scan;
use crate::settings::ServerSettings;

const INHERITED: [&str; 8] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR"];
/// Set for a server that is toolyard itself. It may read the same settings, and would start itself without end.
pub(super) const NESTED: &str = "TOOLYARD_MCP_NESTED";
const GRACE: Duration = Duration::from_secs(1);
const KEPT_STDERR_BYTES: usize = 1_000;

/// A shell script that leads the server's process group. It waits for its stdin to close, as that does even if we are
/// killed, and then ends the group.
const WATCHDOG: &str = "trap '' TERM HUP INT; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub(super) struct Process {
    server: Child,
    watchdog: Child,
    /// The end of what the server has written to stderr.
    stderr: Arc<Mutex<VecDeque<u8>>>,
    stderr_reader: AbortOnDropHandle<()>,
}

impl Process {
    /// Starts a server, and returns it with its stdout and stdin.
    pub(super) fn spawn(settings: &ServerSettings, host: &Host) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let watchdog = spawn_watchdog()?;
        let group = group_of(&watchdog).ok_or(io::ErrorKind::NotFound)?;
        let mut command = server_command(settings, host);
        command.process_group(group.as_raw_nonzero().get());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

        let input = server.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = server.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let errors = server.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = Arc::default();
        let stderr_reader = AbortOnDropHandle::new(tokio::spawn(keep_tail(errors, Arc::clone(&stderr))));
        Ok((Self { server, watchdog, stderr, stderr_reader }, output, input))
    }

    /// Waits for the server to exit. Its stdout is no sign of that, since a child that it left may keep that open.
    pub(super) async fn exited(&mut self) {
        self.server.wait().await.ok();
        // Its last answer may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    /// Ends the whole group, after a moment for the server to leave by itself.
    /// Returns what is known of its end, to be appended to a reason.
    pub(super) async fn end(mut self, secrets: &Secrets) -> String {
        let own_exit = timeout(GRACE, self.server.wait()).await.ok().and_then(Result::ok);
        if own_exit.is_none() {
            self.signal_group(Signal::TERM);
            timeout(GRACE, self.server.wait()).await.ok();
        }
        self.signal_group(Signal::KILL);
        // The server may have left the group.
        self.server.start_kill().ok();
        let all_ended = async { tokio::join!(self.server.wait(), self.watchdog.wait(), &mut self.stderr_reader) };
        timeout(GRACE, all_ended).await.ok();

        let mut account = String::new();
        if let Some(status) = own_exit.filter(is_abnormal) {
            account += &format!(" ({status})");
        }
        let stderr = last_words(self.stderr.lock().make_contiguous(), secrets);
        if !stderr.is_empty() {
            account += &format!("; its last words: {stderr}");
        }
        account
    }

    /// Signals the server's group. Its leader is our child and not yet reaped, so the id cannot be another's.
    fn signal_group(&self, signal: Signal) {
        if let Some(group) = group_of(&self.watchdog) {
            kill_process_group(group, signal).ok();
        }
    }
}

/// Makes the kept end of a server's stderr fit to show. Its start may be the end of a secret, which is dropped.
fn last_words(tail: &[u8], secrets: &Secrets) -> String {
    let text = String::from_utf8_lossy(tail);
    let was_cut = tail.len() == KEPT_STDERR_BYTES;
    let text = if was_cut { secrets.trim_cut_start(text.trim_start_matches('\u{fffd}')) } else { &text };
    scan::visible(secrets.masked(text).trim())
}

fn spawn_watchdog() -> io::Result<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG]).env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
    watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Prepares the server's command line, directory and variables, and has the password of any proxy among them masked.
fn server_command(settings: &ServerSettings, host: &Host) -> Command {
    let is_inherited = |name: &str| INHERITED.contains(&name) || name.starts_with("XDG_") || is_network_variable(name);
    let mut variables = host.variables().clone();
    variables.retain(|name, _| is_inherited(name));
    if settings.runs_toolyard() {
        variables.insert(NESTED.into(), "1".into());
    }
    variables.extend(settings.env.clone());
    host.mask_proxy_passwords(&variables);

    let mut command = Command::new(settings.command.as_deref().unwrap_or_default());
    command.args(&settings.args).env_clear().envs(variables);
    restore_open_file_limit(command.as_std_mut());
    if let Some(directory) = &settings.cwd {
        command.current_dir(directory);
    }
    command
}

fn group_of(leader: &Child) -> Option<Pid> {
    Pid::from_raw(leader.id()?.try_into().ok()?)
}

/// Whether an exit says something. Success and SIGPIPE are how a server answers our hanging up.
fn is_abnormal(status: &ExitStatus) -> bool {
    !status.success() && status.signal() != Some(Signal::PIPE.as_raw())
}

async fn keep_tail(mut stream: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; 4_096];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        tracing::debug!("an MCP server says: {}", String::from_utf8_lossy(&chunk[..length]).trim_end());
        let mut tail = tail.lock();
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(KEPT_STDERR_BYTES);
        tail.drain(..excess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_words_hold_no_part_of_a_secret() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "made-up-0123456789");
        let tail = format!("{:.<1$}made-up-0123456789", "456789 ", KEPT_STDERR_BYTES - 18);
        assert_eq!(last_words(tail.as_bytes(), &secrets).replace('.', ""), "[masked KEY]");
    }
}

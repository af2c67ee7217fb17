//! Running programs so that an interruption still ends in a tear-down.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result, bail, ensure};

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static FOREGROUND: AtomicI32 = AtomicI32::new(0);

/// Sends a signal to a process, or to a group if `target` is negative.
#[allow(unsafe_code)]
pub(crate) fn signal(target: i32, number: i32) {
    // SAFETY: `kill` touches no memory, and may be called from a signal handler.
    unsafe { libc::kill(target, number) };
}

extern "C" fn pass_on(number: i32) {
    RECEIVED.store(number, Ordering::SeqCst);
    match FOREGROUND.load(Ordering::SeqCst) {
        0 => {}
        child => signal(child, number),
    }
}

/// From now on Ctrl-C, TERM and HUP end the program being waited for instead of this one.
#[allow(unsafe_code)]
pub(crate) fn survive_interruptions() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only uses atomics and `kill`.
        unsafe { libc::signal(number, pass_on as extern "C" fn(i32) as libc::sighandler_t) };
    }
}

/// Fails once an interruption has arrived.
pub(crate) fn check_interruption() -> Result<()> {
    ensure!(RECEIVED.load(Ordering::SeqCst) == 0, "interrupted");
    Ok(())
}

/// Runs a command to its end, passing interruptions on to it.
pub(crate) fn foreground(command: &mut Command) -> Result<ExitStatus> {
    supervise(command, |_| Ok(())).map(|(status, ())| status)
}

/// The same, while `watch` reads the command's pipes.
pub(crate) fn supervise<T>(
    command: &mut Command,
    watch: impl FnOnce(&mut Child) -> Result<T>,
) -> Result<(ExitStatus, T)> {
    check_interruption()?;
    let mut child = command.spawn().with_context(|| cannot_run(command))?;
    FOREGROUND.store(child.id().cast_signed(), Ordering::SeqCst);
    let watched = watch(&mut child);
    let status = child.wait();
    FOREGROUND.store(0, Ordering::SeqCst);
    Ok((status?, watched?))
}

/// The standard output of a command that has to succeed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::piped()).output().with_context(|| cannot_run(command))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        let last_lines: Vec<_> = complaint.lines().rev().take(4).collect();
        let last_lines: Vec<_> = last_lines.into_iter().rev().collect();
        bail!("`{}` failed: {}", command.get_program().display(), last_lines.join("; "));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The exit code that a shell would report.
pub(crate) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|number| 128 + number));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// The cargo that started this program.
pub(crate) fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(crate::root());
    // Build scripts watch some of the variables that `cargo run` sets, and would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

/// A path as one word for a shell.
pub(crate) fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run `{}`", command.get_program().display())
}

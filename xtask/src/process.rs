//! Running programs so that an interruption still ends in a tear-down.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{MetadataCommand, Package};
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;

use crate::folders;

/// The signal that interrupted this program, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);
/// The process id of the program being waited for, or 0.
static FOREGROUND: AtomicI32 = AtomicI32::new(0);

/// The signal handler. It may only use atomics and `kill`.
extern "C" fn pass_on(number: i32) {
    RECEIVED.store(number, Ordering::SeqCst);
    let child = Pid::from_raw(FOREGROUND.load(Ordering::SeqCst));
    if let (Some(child), Some(signal)) = (child, Signal::from_named_raw(number)) {
        _ = kill_process(child, signal);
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

/// Runs a command to its end while `watch` reads its pipes, passing interruptions on to it.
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
        let lines: Vec<&str> = complaint.lines().collect();
        let last_lines = &lines[lines.len().saturating_sub(4)..];
        bail!("`{}` failed: {}", command.get_program().display(), last_lines.join("; "));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The JSON that a command prints. The command has to succeed.
pub(crate) fn json_output<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    Ok(serde_json::from_str(&output(command)?)?)
}

/// The exit code that a shell would report.
pub(crate) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|number| 128 + number));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// The exit code of a task that checks something.
pub(crate) fn verdict(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The crates of this workspace, without their dependencies.
pub(crate) fn workspace_packages() -> Result<Vec<Package>> {
    let metadata = MetadataCommand::new().current_dir(folders::root()).no_deps().exec()?;
    Ok(metadata.packages)
}

/// The cargo that started this program.
pub(crate) fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(folders::root());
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

/// The command line that makes this toolyard serve its tools over MCP stdio.
pub(crate) fn serve_command(program: &Path) -> String {
    format!("{} mcp serve", quoted(program))
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run `{}`", command.get_program().display())
}

/// Finds the first of these programs on `PATH` or in the system's `sbin` folders.
pub(crate) fn find_program(names: &[&str]) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places: Vec<PathBuf> = std::env::split_paths(&path).collect();
    places.extend(["/usr/sbin".into(), "/sbin".into()]);
    for name in names {
        let mut candidates = places.iter().map(|place| place.join(name));
        if let Some(program) = candidates.find(|candidate| candidate.is_file()) {
            return Ok(std::path::absolute(program)?);
        }
    }
    bail!("`{}` is not installed", names.join("` or `"))
}

//! Reads an environment's login files once, and keeps the shell state that they leave.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::pool::environment::Lease;
use crate::pool::project;
use crate::shell::credentials;
use crate::shell::login_script::{Depth, login_script};
use crate::shell::login_state::Login;
use crate::shell::path::resolve;
use crate::shell::state::wrapper::STANDARD_PATH;
use crate::shell::state::{MAX_STATE_BYTES, ShellState, parse_reports};
use crate::{Capability, Ending, Error, Running, Script, quote, random_id};

const LOGIN_DEADLINE: Duration = Duration::from_secs(15);

/// Logs in to a newly opened environment. If the login files hang or replace the shell, it logs in without them.
pub(crate) async fn log_in(lease: &Lease) -> Result<Login, Error> {
    let setup = &lease.setup;
    let mut reports = Vec::new();
    for depth in [Depth::Interactive, Depth::Batch, Depth::Bare] {
        reports = capture(lease, login_script(setup, depth)).await?;
        if reports.len() >= 2 {
            break;
        }
        tracing::warn!("the login files hung or replaced the shell, so less of them is read");
    }
    let mut reports = reports.into_iter();
    let (Some(mut fresh), Some(mut state)) = (reports.next(), reports.last()) else {
        return Err(Error::Unavailable(
            "The environment's shell gave no report; it needs a recent bash, and `ulimit -n` of 256 or more.".into(),
        ));
    };
    fresh.remove_variables(|name| name == "OLDPWD");
    state.remove_variables(|name| name == "OLDPWD");
    if lease.capabilities.has(Capability::HostVariables) {
        state.remove_variables(|name| credentials::is_withheld(name, setup));
    }
    let home = state.variable("HOME").unwrap_or_else(|| "/".into());
    let project = project::folder_in_sandbox(setup, lease.capabilities, &lease.spec, &home);
    state.set_directory(prepare_start_directory(lease, &home, project.as_deref()).await?.as_bytes());
    for (name, value) in &lease.spec.env {
        state.set_variable(name, value);
    }
    let temp_dir = state.variable("TMPDIR").filter(|path| path.starts_with('/')).unwrap_or_else(|| "/tmp".into());
    let path = state.variable("PATH").unwrap_or_else(|| STANDARD_PATH.into());
    Ok(Login { fresh, state: Arc::new(state), home, temp_dir, path, project, id: random_id() })
}

/// Works out where the environment's shells start, and creates that directory in a sandbox of our own.
async fn prepare_start_directory(lease: &Lease, home: &str, project: Option<&str>) -> Result<String, Error> {
    let configured = lease.backend.start_directory().or_else(|| lease.setup.settings.cwd.clone());
    let configured = resolve(project.or(configured.as_deref()).unwrap_or_default(), home, home);
    let mut directory = resolve(lease.spec.directory.as_deref().unwrap_or_default(), &configured, home);
    if let (Some(on_host), Some(copy)) = (&lease.setup.project, project)
        && project::is_copied(&lease.setup, lease.capabilities)
    {
        directory = project::path_in_copy(&directory, on_host, copy).unwrap_or(directory);
        // Only the copier makes folders in a copy. An empty folder in place of a lost copy would read as a deletion.
        if Path::new(&directory).starts_with(copy) {
            return Ok(directory);
        }
    }
    if lease.capabilities.has(Capability::OwnSandbox) && directory != home {
        capture(lease, format!("mkdir -p -- {}", quote(&directory))).await?;
    }
    if lease.capabilities.has(Capability::HostFiles) && !Path::new(&directory).is_dir() {
        tracing::warn!("the starting directory {directory} does not exist; check TERMINAL_CWD or terminal.cwd");
    }
    Ok(directory)
}

/// Runs a script and returns the states that it reported, or none if it had to be killed.
async fn capture(lease: &Lease, source: String) -> Result<Vec<ShellState>, Error> {
    let running = Running::start(lease.clone(), &source, Script::new("").timeout(LOGIN_DEADLINE)).await?;
    let output = running.collect(2 * MAX_STATE_BYTES).await?;
    Ok(if matches!(output.ending, Ending::Exited(_)) { parse_reports(&output.stderr) } else { Vec::new() })
}

//! Running the `apptainer` program.

use std::fs;
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use crate::{Error, Setup};

/// The only variables that `apptainer` gets. Any other could reach the container or mount a host folder in it.
const PASSED: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
/// These are passed too, after `APPTAINER_` or `SINGULARITY_`.
const PASSED_SETTINGS: [&str; 4] = ["CONFIGDIR", "CACHEDIR", "TMPDIR", "NV"];
pub(super) const STEP_DEADLINE: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const COMPLAINT_LINES: usize = 5;

#[derive(Clone)]
pub(super) struct Cli {
    program: PathBuf,
    pub(super) setup: Arc<Setup>,
}

impl Cli {
    pub(super) fn find(setup: &Arc<Setup>) -> Result<Self, Error> {
        let path = setup.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin");
        for name in ["apptainer", "singularity"] {
            let mut candidates = std::env::split_paths(path).map(|folder| folder.join(name));
            if let Some(program) = candidates.find(|candidate| is_program(candidate)) {
                return Ok(Self { program: setup.host_path(program), setup: Arc::clone(setup) });
            }
        }
        Err(Error::Unavailable(
            "Neither `apptainer` nor `singularity` is on PATH. Install Apptainer, or load its module.".into(),
        ))
    }

    pub(super) fn command(&self) -> Command {
        let is_passed = |name: &str| {
            let setting = name.strip_prefix("APPTAINER_").or_else(|| name.strip_prefix("SINGULARITY_"));
            PASSED.contains(&name) || setting.is_some_and(|setting| PASSED_SETTINGS.contains(&setting))
        };
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.setup.variables.iter().filter(|(name, _)| is_passed(name)));
        command.current_dir("/").arg("--quiet");
        command
    }

    /// Lists the names of this user's running instances.
    pub(super) async fn instances(&self) -> Result<Vec<String>, Error> {
        let failed = |cause: String| Error::Unavailable(format!("Apptainer cannot list its instances: {cause}"));
        let text = run(self.command().args(["instance", "list", "--json"]), STEP_DEADLINE).await.map_err(failed)?;
        let listed: Value = serde_json::from_str(&text).map_err(|cause| failed(cause.to_string()))?;
        let instances = listed["instances"].as_array().into_iter().flatten();
        Ok(instances.filter_map(|entry| entry["instance"].as_str().map(str::to_owned)).collect())
    }

    pub(super) async fn is_running(&self, name: &str) -> Result<bool, Error> {
        Ok(self.instances().await?.iter().any(|running| running == name))
    }

    /// Stops an instance, which may be gone already.
    pub(super) async fn stop(&self, name: &str) -> Result<(), Error> {
        match run(self.command().args(["instance", "stop", "--timeout", "2", name]), STEP_DEADLINE).await {
            Err(cause) if self.is_running(name).await? => {
                Err(Error::Unavailable(format!("Apptainer cannot stop {name}: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Runs a command to its end, and returns its stdout, or else the last lines of its stderr.
pub(super) async fn run(command: &mut Command, deadline: Duration) -> Result<String, String> {
    match timeout(deadline, run_into_files(command)).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(cause)) => Err(cause.to_string()),
        Err(_) => Err(format!("no answer in {} s", deadline.as_secs())),
    }
}

/// The output goes to files, because an instance that the command starts would keep a pipe open.
async fn run_into_files(command: &mut Command) -> io::Result<Result<String, String>> {
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    if command.process_group(0).kill_on_drop(true).status().await?.success() {
        return Ok(Ok(read_from_start(stdout)?));
    }
    let complaint = read_from_start(stderr)?;
    let lines: Vec<_> = complaint.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let first_kept = lines.len().saturating_sub(COMPLAINT_LINES);
    Ok(Err(lines[first_kept..].join(" ")))
}

fn read_from_start(mut file: fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

//! Running the `apptainer` program.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use crate::Setup;

/// Beyond these, a variable could reach the container or mount a host folder in it.
const PASSED: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
const PASSED_SETTINGS: [&str; 4] = ["CONFIGDIR", "CACHEDIR", "TMPDIR", "NV"];
pub(super) const STEP_DEADLINE: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(super) struct Cli {
    program: PathBuf,
    pub(super) setup: Arc<Setup>,
}

impl Cli {
    pub(super) fn find(setup: &Arc<Setup>) -> Result<Self, String> {
        let folders = || std::env::split_paths(setup.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin"));
        let is_program = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let mut candidates =
            ["apptainer", "singularity"].into_iter().flat_map(|name| folders().map(move |folder| folder.join(name)));
        let missing = "Neither `apptainer` nor `singularity` is on PATH. Install Apptainer, or load its module.";
        Ok(Self { program: setup.host_path(candidates.find(is_program).ok_or(missing)?), setup: Arc::clone(setup) })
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

    /// The names of this user's running instances.
    pub(super) async fn instances(&self) -> Result<Vec<String>, String> {
        let listed = run(self.command().args(["instance", "list", "--json"]), STEP_DEADLINE).await;
        let listed: Value = listed
            .and_then(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string()))
            .map_err(|cause| format!("Apptainer cannot list its instances: {cause}"))?;
        let instances = listed["instances"].as_array().into_iter().flatten();
        Ok(instances.filter_map(|entry| entry["instance"].as_str().map(str::to_owned)).collect())
    }

    /// Stops an instance, which may be gone already.
    pub(super) async fn stop(&self, name: &str) -> Result<(), String> {
        match run(self.command().args(["instance", "stop", "--timeout", "2", name]), STEP_DEADLINE).await {
            Err(cause) if self.instances().await?.iter().any(|running| running == name) => {
                Err(format!("Apptainer cannot stop {name}: {cause}"))
            }
            _ => Ok(()),
        }
    }
}

/// Returns stdout, or else the last of stderr. They go to files, since an instance may keep a pipe open.
pub(super) async fn run(command: &mut Command, deadline: Duration) -> Result<String, String> {
    let attempt = async {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let succeeded = command.process_group(0).kill_on_drop(true).status().await?.success();
        let (mut file, mut bytes) = (if succeeded { stdout } else { stderr }, Vec::new());
        file.rewind()?;
        file.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes)?;
        Ok::<_, std::io::Error>((succeeded, String::from_utf8_lossy(&bytes).into_owned()))
    };
    match timeout(deadline, attempt).await {
        Ok(Ok((true, output))) => Ok(output),
        Ok(Ok((false, complaint))) => {
            let lines: Vec<_> = complaint.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            Err(lines[lines.len().saturating_sub(5)..].join(" "))
        }
        Ok(Err(cause)) => Err(cause.to_string()),
        Err(_) => Err(format!("no answer in {} s", deadline.as_secs())),
    }
}

//! Finds an interpreter.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::shell::credentials;
use crate::{Error, Setup};

const VARIABLE: &str = "TOOLYARD_PYTHON";
const NAMES: [&str; 6] = ["python3", "python3.15", "python3.14", "python3.13", "python3.12", "python3.11"];
const DEADLINE: Duration = Duration::from_secs(8);
const DESCRIBE: &str = "import sys, sysconfig; assert (3, 11) <= sys.version_info < (3, 16); \
    print(sysconfig.get_config_var('SOABI'), sys.executable)";

pub(super) struct Python {
    pub(super) program: PathBuf,
    /// Its version and platform, such as `cpython-311-x86_64-linux-gnu`.
    pub(super) tag: String,
}

/// Returns a command for a Python program.
///
/// It gets no credential and no `PYTHONPATH`, is out of reach of Ctrl-C, and ends when it is dropped.
pub(super) fn command(program: &Path, setup: &Setup) -> Command {
    let passed = setup.variables.iter().filter(|(name, _)| *name != "PYTHONPATH" && !credentials::is_secret(name));
    let mut command = Command::new(program);
    command.env_clear().envs(passed).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

impl Python {
    pub(super) async fn find(setup: &Setup) -> Result<Self, Error> {
        let given = setup.variable(VARIABLE);
        for name in given.map_or(NAMES.to_vec(), |name| vec![name]) {
            if let Some(python) = Self::describe(name, setup).await {
                return Ok(python);
            }
        }
        Err(Error::Unavailable(match given {
            Some(name) => format!("{VARIABLE} is `{name}`, which is not a working Python 3.11 to 3.15."),
            None => {
                format!("This backend needs Python 3.11 to 3.15 on PATH. Install it, or set {VARIABLE} to its path.")
            }
        }))
    }

    async fn describe(name: &str, setup: &Setup) -> Option<Self> {
        let mut command = command(Path::new(name), setup);
        command.args(["-I", "-c", DESCRIBE]);
        let Ok(Ok(output)) = tokio::time::timeout(DEADLINE, command.output()).await else { return None };
        let (tag, program) = str::from_utf8(&output.stdout).ok()?.trim_end().split_once(' ')?;
        output.status.success().then(|| Self { program: program.into(), tag: tag.into() })
    }
}

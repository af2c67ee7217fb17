//! Python packages that a backend needs, installed on first use into a private folder.
//!
//! Only a fixed list of exact versions is installed, as wheels and without their own choice of
//! dependencies. The folder appears whole or not at all, and no other Python program sees it.

mod python;

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::OnceCell;

use self::python::Python;
use crate::sandbox::cloud::digest;
use crate::sandbox::locks::Gate;
use crate::{Error, Progress, Setup};

const INSTALL_DEADLINE: Duration = Duration::from_secs(600);
/// For this long a failed install is reported without another attempt.
const FAILURE_MEMORY: Duration = Duration::from_secs(300);
const STAGING_PREFIX: &str = "partial-";
const PIP_INSTALL: [&str; 7] = ["-m", "pip", "install", "--no-deps", "--only-binary", ":all:", "--target"];
/// Puts the folder last on the module path, so that it cannot shadow the standard library, and runs the program.
const BOOTSTRAP: &str =
    "import sys; sys.path.append(sys.argv.pop(1)); exec(compile(sys.argv.pop(1), 'sidecar', 'exec'))";

/// A fixed list of packages.
pub(crate) struct Bundle {
    pub(crate) name: &'static str,
    /// One `name==version` a line.
    pub(crate) pins: &'static str,
    /// The variable that names a folder where they are installed already.
    pub(crate) folder_variable: &'static str,
}

pub(crate) struct Packages {
    setup: Arc<Setup>,
    bundle: Bundle,
    python: OnceCell<Python>,
    last_failure: Mutex<Option<FailedInstall>>,
}

struct FailedInstall {
    at: Instant,
    error: Error,
}

/// Quotes a word of a command that a person is to run.
fn shown(word: &Path) -> String {
    format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"))
}

impl Packages {
    pub(crate) fn new(setup: &Arc<Setup>, bundle: Bundle) -> Self {
        Self { setup: Arc::clone(setup), bundle, python: OnceCell::new(), last_failure: Mutex::default() }
    }

    fn parent(&self) -> PathBuf {
        self.setup.home.join("packages")
    }

    /// Returns the interpreter and the packages' folder for it. Wheels suit one version of Python on one platform.
    async fn locate(&self) -> Result<(&Python, PathBuf), Error> {
        let python = self.python.get_or_try_init(|| Python::find(&self.setup)).await?;
        let name = format!("{}-{}-{}", self.bundle.name, python.tag, digest(&[self.bundle.pins]));
        let given = self.setup.variable(self.bundle.folder_variable);
        Ok((python, given.map_or_else(|| self.parent().join(name), PathBuf::from)))
    }

    fn is_complete(&self, folder: &Path) -> bool {
        let normal = |name: &str| name.to_lowercase().replace('-', "_");
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let present: Vec<_> = entries.map(|entry| normal(&entry.file_name().to_string_lossy())).collect();
        self.bundle.pins.lines().all(|pin| present.contains(&normal(&format!("{}.dist-info", pin.replace("==", "-")))))
    }

    /// Words a problem, with the command that installs the packages by hand.
    fn by_hand(&self, problem: &str, python: &Python, folder: &Path) -> Error {
        let pins: Vec<_> = self.bundle.pins.lines().collect();
        Error::Unavailable(format!(
            "The {} backend needs Python packages, and {problem}. To install them by hand, run: {} {} {} {}",
            self.bundle.name,
            shown(&python.program),
            PIP_INSTALL.join(" "),
            shown(folder),
            pins.join(" ")
        ))
    }

    /// Checks that the packages are there or could be installed. This installs nothing.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        let (python, folder) = self.locate().await?;
        if self.is_complete(&folder) {
            return Ok(());
        }
        if self.setup.variable(self.bundle.folder_variable).is_some() {
            return Err(self.by_hand(&format!("{} lacks some", self.bundle.folder_variable), python, &folder));
        }
        if !self.setup.settings.allow_lazy_installs {
            return Err(self.by_hand("terminal.allow_lazy_installs is false", python, &folder));
        }
        match &*self.last_failure.lock() {
            Some(failure) if failure.at.elapsed() < FAILURE_MEMORY => Err(failure.error.clone()),
            _ => Ok(()),
        }
    }

    /// Returns a command that runs `source` with the standard library and these packages, installed first if need be.
    pub(crate) async fn command(&self, source: &str, progress: &Progress) -> Result<Command, Error> {
        self.check().await?;
        let (python, folder) = self.locate().await?;
        if !self.is_complete(&folder) {
            progress(&format!("Installing the Python packages of the {} backend", self.bundle.name));
            let _gate =
                Gate::enter(self.parent()).await.map_err(|cause| self.by_hand(&cause.to_string(), python, &folder))?;
            // Another process may have installed them, or failed to, while this one waited.
            self.check().await?;
            if !self.is_complete(&folder)
                && let Err(cause) = self.install(python, &folder).await
            {
                let error = self.by_hand(&format!("installing them failed ({cause})"), python, &folder);
                *self.last_failure.lock() = Some(FailedInstall { at: Instant::now(), error: error.clone() });
                return Err(error);
            }
        }
        // Without -S, a copy in the system's site-packages would come before the pinned one.
        let mut command = python::command(&python.program, &self.setup);
        command.args(["-I", "-S", "-c", BOOTSTRAP]).arg(folder).arg(source);
        Ok(command)
    }

    async fn install(&self, python: &Python, folder: &Path) -> std::io::Result<()> {
        for entry in std::fs::read_dir(self.parent())?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX) {
                _ = tokio::fs::remove_dir_all(entry.path()).await;
            }
        }
        let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(self.parent())?;
        let target = staging.path().join("new");
        let mut pip = python::command(&self.python_with_pip(python, staging.path()).await?, &self.setup);
        pip.arg("-P").args(PIP_INSTALL).arg(&target).args(self.bundle.pins.lines()).env("TMPDIR", staging.path());
        pip.args(["--quiet", "--no-input", "--no-compile", "--disable-pip-version-check"]).stdout(Stdio::null());
        pip.env("PIP_USER", "0").env("PIP_REQUIRE_VIRTUALENV", "0");
        let output = finish(&mut pip).await?;
        if !output.status.success() || !self.is_complete(&target) {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(std::io::Error::other(complaint.trim().lines().last().unwrap_or("pip gave no reason")));
        }
        _ = std::fs::rename(folder, staging.path().join("old"));
        std::fs::rename(target, folder)
    }

    /// Returns a Python that has pip. A virtual environment often has none, though it can make another that does.
    async fn python_with_pip(&self, python: &Python, staging: &Path) -> std::io::Result<PathBuf> {
        let run = || python::command(&python.program, &self.setup);
        if finish(run().args(["-P", "-c", "import pip"])).await?.status.success() {
            return Ok(python.program.clone());
        }
        let venv = staging.join("venv");
        if finish(run().args(["-I", "-m", "venv"]).arg(&venv)).await?.status.success() {
            return Ok(venv.join("bin/python"));
        }
        Err(std::io::Error::other("this Python has no pip; install that first, on Debian as python3-pip"))
    }
}

async fn finish(command: &mut Command) -> std::io::Result<Output> {
    let late = |_| std::io::Error::other(format!("it took more than {} s", INSTALL_DEADLINE.as_secs()));
    tokio::time::timeout(INSTALL_DEADLINE, command.output()).await.map_err(late)?
}

#[cfg(test)]
mod tests;

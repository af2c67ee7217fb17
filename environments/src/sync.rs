//! Copies host folders to backends that have no bind mounts.
//!
//! The far end keeps a manifest of what this host has put there. It is replaced last, so a transfer that
//! fails is planned again in full, and only files that it lists are ever deleted.

mod manifest;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use self::manifest::Manifest;
use crate::{Ending, Script, Setup, Shell, quote, random_id};

/// Where the folders appear, under the far end's home.
pub(crate) const DESTINATION: &str = ".toolyard";
const INTERVAL: Duration = Duration::from_secs(5);
/// With no change on the host, the far end is still asked this often, since a sandbox may have been replaced.
const RECHECK: Duration = Duration::from_secs(60);
const TRANSFER_DEADLINE: Duration = Duration::from_secs(120);
const UNPACK: &str = include_str!("sync/unpack.sh");

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A host folder and its name at the far end.
#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
}

fn folders(setup: &Setup) -> Vec<Folder> {
    let mut folders: Vec<Folder> = Vec::new();
    for setting in &setup.settings.sync_folders {
        let path = setup.host_path(if setting.starts_with("~") { setting.clone() } else { setup.home.join(setting) });
        match path.file_name().and_then(|name| name.to_str()).map(str::to_owned) {
            Some(name) if folders.iter().all(|earlier| earlier.name != name) => folders.push(Folder { path, name }),
            _ => tracing::warn!("TERMINAL_SYNC_FOLDERS: {} has no name of its own and is left out", path.display()),
        }
    }
    folders
}

/// The folders for a backend that mounts them. Ours are created, since a mount cannot be added later.
#[cfg(any(feature = "apptainer", feature = "docker"))]
pub(crate) fn mountable_folders(setup: &Setup) -> impl Iterator<Item = Folder> {
    let home = setup.host_path(&setup.home);
    let exists = move |path: &Path| path.is_dir() || (path.starts_with(&home) && fs::create_dir_all(path).is_ok());
    folders(setup).into_iter().filter(move |folder| exists(&folder.path))
}

#[derive(Default)]
struct History {
    attempted: Option<Instant>,
    /// When the far end last had exactly these files.
    settled: Option<(Instant, Manifest)>,
}

/// One environment's record of what has been copied.
pub(crate) struct FileSync {
    folders: Vec<Folder>,
    /// Holds a random name for this host's manifests, so that it never takes another host's files for its own.
    id_file: PathBuf,
    history: Mutex<History>,
}

impl FileSync {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self { folders: folders(setup), id_file: setup.sandbox_dir().join("sync-id"), history: Mutex::default() }
    }

    /// Runs whenever an agent takes its shell, on backends that declare `file_sync`. A failure stops no command.
    pub(crate) async fn before_command(&self, shell: &Shell) {
        let mut history = self.history.lock().await;
        if history.attempted.is_some_and(|at| at.elapsed() < INTERVAL) {
            return;
        }
        if let Err(cause) = self.synchronise(shell, &mut history).await {
            tracing::warn!("files were not copied to the environment, which will be tried again: {cause}");
        }
        history.attempted = Some(Instant::now());
    }

    async fn synchronise(&self, shell: &Shell, history: &mut History) -> Result<(), Failure> {
        let folders = self.folders.clone();
        let present = spawn_blocking(move || Manifest::scan(&folders)).await??;
        let is_settled = |(at, files): &(Instant, Manifest)| at.elapsed() < RECHECK && *files == present;
        if history.settled.as_ref().is_some_and(is_settled) || (present.is_empty() && !self.id_file.exists()) {
            return Ok(());
        }
        history.settled = None;
        let destination = format!("{}/{DESTINATION}", shell.home().trim_end_matches('/'));
        let names =
            format!("destination={} manifest={}\n", quote(&destination), quote(format!(".sync-{}.json", self.id()?)));
        let (sent, shared) = self.survey(shell, &names, Path::new(&destination)).await?;
        let (folders, wanted) = (self.folders.clone(), present.clone());
        let transfer = spawn_blocking(move || sent.transfer_to(&wanted, &folders, &shared)).await??;
        let complete = transfer.as_ref().is_none_or(|transfer| transfer.complete);
        if let Some(transfer) = transfer {
            let script = format!("{names}size={}\n{}{UNPACK}", transfer.archive.len(), transfer.variables);
            run(shell, Script::new(script).stdin(transfer.archive)).await?;
        }
        history.settled = complete.then(|| (Instant::now(), present));
        Ok(())
    }

    /// What was sent before, and the names of folders that are the very same at both ends, as with a shared home.
    async fn survey(&self, shell: &Shell, names: &str, destination: &Path) -> Result<(Manifest, Vec<String>), Failure> {
        let mut script = format!(
            "{names}same() {{ set -- \"$1\" \"$2\" $(ls -diL \"$destination/$1\"); [ \"$2\" = \"$3\" ] && printf '%s/' \"$1\"; }}\n"
        );
        for folder in self.folders.iter().filter(|folder| folder.path == destination.join(&folder.name)) {
            script.extend(
                fs::metadata(&folder.path).map(|found| format!("same {} {}\n", quote(&folder.name), found.ino())),
            );
        }
        script += "printf '\\0'; [ ! -e \"$destination/$manifest\" ] || cat \"$destination/$manifest\"";
        let answer = String::from_utf8_lossy(&run(shell, Script::new(script)).await?).into_owned();
        let (shared, manifest) = answer.split_once('\0').ok_or("the answer was cut short")?;
        Ok((Manifest::parse(manifest)?, shared.split_terminator('/').map(str::to_owned).collect()))
    }

    fn id(&self) -> io::Result<String> {
        if let (false, Some(folder)) = (self.id_file.exists(), self.id_file.parent()) {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(random_id().as_bytes())?;
            // If another process was first, its id stands.
            let _ = file.persist_noclobber(&self.id_file);
        }
        Ok(fs::read_to_string(&self.id_file)?.chars().filter(char::is_ascii_alphanumeric).collect())
    }
}

async fn run(shell: &Shell, script: Script) -> Result<Vec<u8>, Failure> {
    let output = shell.raw(script.timeout(TRANSFER_DEADLINE)).await?;
    match output.ending {
        Ending::Exited(0) => Ok(output.stdout),
        ending => {
            Err(format!("status {}: {:.500}", ending.code(), String::from_utf8_lossy(&output.stderr).trim()).into())
        }
    }
}

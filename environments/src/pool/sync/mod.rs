//! Copies host folders to backends that have no bind mounts.
//!
//! The far end keeps a manifest of what this host has put there. It is replaced last, so a transfer that
//! fails is planned again in full, and only files that it lists are ever deleted.

pub(crate) mod folders;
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

use self::folders::{DESTINATION, Folder, configured_folders};
use self::manifest::Manifest;
use crate::{Ending, Script, Setup, Shell, compact_script, quote, random_id};

/// The shortest time between two looks at the host's folders.
const INTERVAL: Duration = Duration::from_secs(5);
/// With no change on the host, the far end is still asked this often, since a sandbox may have been replaced.
const RECHECK: Duration = Duration::from_secs(60);
const TRANSFER_DEADLINE: Duration = Duration::from_secs(120);
const SURVEY: &str = include_str!("survey.sh");
const UNPACK: &str = include_str!("unpack.sh");

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Default)]
struct History {
    attempted: Option<Instant>,
    settled: Option<Settled>,
}

/// The files that the far end last had exactly, and when.
struct Settled {
    files: Manifest,
    at: Instant,
}

/// What the far end has.
struct Survey {
    /// What this host sent before.
    sent: Manifest,
    /// The names of the folders that are the very same at both ends, as with a shared home.
    shared: Vec<String>,
}

/// One environment's record of what has been copied.
pub(crate) struct FileSync {
    folders: Vec<Folder>,
    /// This file holds a random name for this host's manifests, so that it never takes another host's files for its own.
    id_file: PathBuf,
    history: Mutex<History>,
}

impl FileSync {
    pub(crate) fn new(setup: &Setup) -> Self {
        Self {
            folders: configured_folders(setup),
            id_file: setup.sandbox_dir().join("sync-id"),
            history: Mutex::default(),
        }
    }

    /// Copies what has changed. This runs whenever an agent takes its shell, and a failure stops no command.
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
        let is_settled = |settled: &Settled| settled.at.elapsed() < RECHECK && settled.files == present;
        let never_had_files = present.is_empty() && !self.id_file.exists();
        if never_had_files || history.settled.as_ref().is_some_and(is_settled) {
            return Ok(());
        }
        history.settled = None;

        let destination = format!("{}/{DESTINATION}", shell.home().trim_end_matches('/'));
        let manifest_name = format!(".sync-{}.json", self.id()?);
        let names = format!("destination={} manifest={}\n", quote(&destination), quote(manifest_name));
        let Survey { sent, shared } = self.survey(shell, &names, Path::new(&destination)).await?;
        let folders = self.folders.clone();
        let wanted = present.clone();
        let transfer = spawn_blocking(move || sent.transfer_to(&wanted, &folders, &shared)).await??;
        let complete = transfer.as_ref().is_none_or(|transfer| transfer.complete);
        if let Some(transfer) = transfer {
            let size = transfer.archive.len();
            let script = format!("{names}size={size}\n{}{}", transfer.variables, compact_script(UNPACK));
            run(shell, Script::new(script).stdin(transfer.archive)).await?;
        }
        if complete {
            history.settled = Some(Settled { files: present, at: Instant::now() });
        }
        Ok(())
    }

    /// Asks the far end what it has. `names` is bash that sets `destination` and `manifest`.
    async fn survey(&self, shell: &Shell, names: &str, destination: &Path) -> Result<Survey, Failure> {
        let mut candidates = Vec::new();
        for folder in self.folders.iter().filter(|folder| folder.path == destination.join(&folder.name)) {
            if let Ok(found) = fs::metadata(&folder.path) {
                candidates.push(format!("{} {}", found.ino(), quote(&folder.name)));
            }
        }
        let script = format!("{names}candidates=({})\n{}", candidates.join(" "), compact_script(SURVEY));
        let answer = run(shell, Script::new(script)).await?;
        let answer = String::from_utf8_lossy(&answer);
        let (shared, manifest) = answer.split_once('\0').ok_or("the answer was cut short")?;
        let shared = shared.split_terminator('/').map(str::to_owned).collect();
        Ok(Survey { sent: Manifest::parse(manifest)?, shared })
    }

    /// Returns this host's random name, and makes one if there is none.
    fn id(&self) -> io::Result<String> {
        if !self.id_file.exists()
            && let Some(folder) = self.id_file.parent()
        {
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

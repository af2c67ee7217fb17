//! Saves the whole text of a long output where the environment's own commands can read it.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;

use tokio_util::task::AbortOnDropHandle;

use crate::shell::CHORE_DEADLINE;
use crate::{Ending, Script, Shell, quote, random_id};

const MAX_SAVED_BYTES: usize = 10 << 20;
const UPLOAD_CHUNK: u64 = 1 << 20;
/// Run in the folder: keeps the newest 50 files, for at most 7 days.
const PRUNE: &str = r#"ls -t | tail -n +51 | while read -r old; do [[ $old = output-*.txt ]] && rm -f -- "$old"; done
find . -name 'output-*.txt' -mtime +6 -exec rm -f {} +"#;

/// A file's path in the environment, or why it could not be saved.
type Saved = Result<String, String>;

pub(super) enum Spill {
    /// The file has no name until it is complete, so that an abandoned command leaves nothing.
    Collecting { file: io::Result<File>, room: usize },
    /// It is full, and is saved while the command runs on.
    Saving(AbortOnDropHandle<Saved>),
}

impl Spill {
    pub(super) fn new(shell: &Shell) -> Self {
        let home = &shell.lease.setup.home;
        let beside_home =
            DirBuilder::new().recursive(true).mode(0o700).create(home).and_then(|()| tempfile::tempfile_in(home));
        Self::Collecting { file: beside_home.or_else(|_| tempfile::tempfile()), room: MAX_SAVED_BYTES }
    }

    pub(super) fn push(&mut self, text: &str, shell: &Shell) {
        let Self::Collecting { file, room } = self else { return };
        let kept = &text[..text.floor_char_boundary(*room)];
        *room -= kept.len();
        if let Ok(open) = file
            && let Err(cause) = open.write_all(kept.as_bytes())
        {
            *file = Err(cause);
        }
        if kept.len() < text.len() {
            let file = std::mem::replace(file, Err(io::ErrorKind::NotFound.into()));
            *self = Self::Saving(AbortOnDropHandle::new(tokio::spawn(save(file, shell.clone()))));
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        matches!(self, Self::Collecting { .. })
    }

    pub(super) async fn finish(self, shell: &Shell) -> Saved {
        match self {
            Self::Collecting { file, .. } => save(file, shell.clone()).await,
            Self::Saving(task) => task.await.map_err(|cause| cause.to_string())?,
        }
    }
}

async fn save(file: io::Result<File>, shell: Shell) -> Saved {
    let mut file = file.map_err(|cause| cause.to_string())?;
    file.rewind().map_err(|cause| cause.to_string())?;
    let prepare = format!("{}cd \"$folder\" || exit; {PRUNE}; printf %s \"$folder\"", shell.private_folder("output"));
    let folder = run(&shell, Script::new(prepare)).await?;
    let path = format!("{folder}/output-{}.txt", random_id());
    if shell.capabilities().host {
        let mut target = tempfile::NamedTempFile::new_in(&folder).map_err(|cause| cause.to_string())?;
        io::copy(&mut file, target.as_file_mut()).map_err(|cause| cause.to_string())?;
        target.persist(&path).map_err(|cause| cause.to_string())?;
        return Ok(path);
    }
    loop {
        let mut chunk = Vec::new();
        if (&mut file).take(UPLOAD_CHUNK).read_to_end(&mut chunk).map_err(|cause| cause.to_string())? == 0 {
            return Ok(path);
        }
        let cleanup = format!("rm -f {}", quote(&path));
        let append = format!("umask 077; cat >>{} || {{ {cleanup}; exit 1; }}", quote(&path));
        run(&shell, Script { cleanup, ..Script::new(append) }.stdin(chunk)).await?;
    }
}

async fn run(shell: &Shell, script: Script) -> Result<String, String> {
    let output = shell.raw(script.timeout(CHORE_DEADLINE)).await.map_err(|cause| cause.to_string())?;
    match output.ending {
        Ending::Exited(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        ending => Err(format!("status {}: {}", ending.code(), String::from_utf8_lossy(&output.stderr).trim())),
    }
}

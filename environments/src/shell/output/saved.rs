//! Saves the whole text of a long output where the sandbox's own commands can read it.
//!
//! Every file operation here runs on a blocking thread, so that a slow disk holds up only the command that prints.

use std::fs::DirBuilder;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use crate::shell::CHORE_DEADLINE;
use crate::{Capability, Ending, Script, Shell, compact_script, quote, random_id};

const PREPARE_FOLDER: &str = include_str!("prepare_folder.sh");
const MAX_SAVED_BYTES: usize = 10 << 20;
/// Each write is a trip to another thread, so writes are large.
const WRITE_BUFFER_BYTES: usize = 256 << 10;
const UPLOAD_CHUNK_BYTES: u64 = 1 << 20;
/// The task of the sandbox that callers share unless they open a workspace.
const SHARED_TASK: &str = "default";
/// The agent that makes a runtime's calls unless another is named.
const MAIN_AGENT: &str = "main";

/// The first 10 MiB of a command's text, on their way to a file in the sandbox.
pub(super) enum SavedOutput {
    /// The text goes into a local file that has no name, so that an abandoned command leaves nothing.
    Collecting { draft: io::Result<BufWriter<File>>, room: usize },
    /// The draft is full, and is being stored while the command runs on.
    Storing(AbortOnDropHandle<io::Result<String>>),
}

impl SavedOutput {
    pub(super) async fn starting_with(text: &str, shell: &Shell) -> Self {
        let home = shell.lease.setup.home.clone();
        let created = spawn_blocking(move || create_draft(&home)).await.map_err(io::Error::from);
        let draft = created.flatten().map(|file| BufWriter::with_capacity(WRITE_BUFFER_BYTES, File::from_std(file)));
        let mut saved = Self::Collecting { draft, room: MAX_SAVED_BYTES };
        saved.push(text, shell).await;
        saved
    }

    pub(super) async fn push(&mut self, text: &str, shell: &Shell) {
        let Self::Collecting { draft, room } = self else { return };
        let fitting = &text[..text.floor_char_boundary(*room)];
        *room -= fitting.len();
        if let Ok(file) = draft
            && let Err(cause) = file.write_all(fitting.as_bytes()).await
        {
            *draft = Err(cause);
        }
        if fitting.len() < text.len() {
            let full_draft = std::mem::replace(draft, Err(io::ErrorKind::NotFound.into()));
            let shell = shell.clone();
            let storing = tokio::spawn(async move { store(full_draft?, &shell).await });
            *self = Self::Storing(AbortOnDropHandle::new(storing));
        }
    }

    /// Whether all the text has fitted.
    pub(super) fn is_whole(&self) -> bool {
        matches!(self, Self::Collecting { .. })
    }

    /// Returns the path of the file in the sandbox.
    pub(super) async fn finish(self, shell: &Shell) -> io::Result<String> {
        match self {
            Self::Collecting { draft, .. } => store(draft?, shell).await,
            Self::Storing(task) => task.await?,
        }
    }
}

/// Makes the draft in toolyard's home if it can, since the temporary directory is often held in memory.
fn create_draft(home: &Path) -> io::Result<std::fs::File> {
    let in_home = DirBuilder::new().recursive(true).mode(0o700).create(home).and_then(|()| tempfile::tempfile_in(home));
    in_home.or_else(|_| tempfile::tempfile())
}

async fn store(mut draft: BufWriter<File>, shell: &Shell) -> io::Result<String> {
    draft.flush().await?;
    let draft = draft.into_inner();
    let prepare = format!(
        "{}share={}\n{}",
        shell.private_folder("output"),
        quote(share_of(shell)),
        compact_script(PREPARE_FOLDER)
    );
    let folder = run(shell, Script::new(prepare)).await?;
    let path = format!("{folder}/output-{}.txt", random_id());
    let capabilities = shell.capabilities();
    if capabilities.has(Capability::HostFiles) && !capabilities.has(Capability::Confined) {
        let draft = draft.into_std().await;
        let target = path.clone();
        spawn_blocking(move || copy_locally(draft, &folder, &target)).await??;
    } else {
        upload(draft, &path, shell).await?;
    }
    Ok(path)
}

/// Names the subfolder of a top-level agent, so that only its own output and that of its sub-agents can push out its
/// files. The main agent has none.
fn share_of(shell: &Shell) -> String {
    let share = (shell.lease.spec.task.as_str(), shell.lease.top_level_agent().unwrap_or(MAIN_AGENT));
    if share == (SHARED_TASK, MAIN_AGENT) {
        return String::new();
    }
    format!("/workspace-{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(share))
}

fn copy_locally(mut draft: std::fs::File, folder: &str, path: &str) -> io::Result<()> {
    draft.rewind()?;
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut draft, copy.as_file_mut())?;
    copy.persist(path)?;
    Ok(())
}

async fn upload(mut draft: File, path: &str, shell: &Shell) -> io::Result<()> {
    draft.rewind().await?;
    let remove = format!("rm -f {}", quote(path));
    let append = format!("umask 077; cat >>{} || {{ {remove}; exit 1; }}", quote(path));
    loop {
        let mut chunk = Vec::new();
        if (&mut draft).take(UPLOAD_CHUNK_BYTES).read_to_end(&mut chunk).await? == 0 {
            return Ok(());
        }
        run(shell, Script::new(&append).after_kill(&remove).stdin(chunk)).await?;
    }
}

/// Runs a script that has to succeed, and returns what it printed.
async fn run(shell: &Shell, script: Script) -> io::Result<String> {
    let output = shell.raw(script.timeout(CHORE_DEADLINE)).await.map_err(io::Error::other)?;
    if output.ending != Ending::Exited(0) {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("status {}: {}", output.ending.code(), complaint.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

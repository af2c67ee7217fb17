//! One round trip that changes all the files or none.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use crc::{CRC_32_CKSUM, Crc, Table};
use toolyard_environments::{Ending, Script, Shell, quote};

use super::{compact, complaint, nonce};

const COMMIT: &str = include_str!("commit.sh");
const LONE: &str = include_str!("lone.sh");
const REPLACE: &str = include_str!("replace.sh");
const RECOVER: &str = include_str!("recover.sh");
const RECOVERY_ATTEMPTS: u32 = 3;
const RECOVERY_PAUSE: Duration = Duration::from_millis(500);
const RECOVERY_TIME: Duration = Duration::from_secs(30);
/// Past this, bash takes longer over a string than a program takes to start.
const MAX_SMALL_BYTES: usize = 40 << 10;
/// A lone replacement holds its lock while the content arrives.
const MAX_LONE_BYTES: usize = 512 << 10;
/// Each lock takes a file descriptor and a process.
const MAX_LOCKED_DIRECTORIES: usize = 64;
static CKSUM: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_CKSUM);

/// One change, to paths whose links are resolved. `old` is what the file must still hold.
#[derive(Debug, Clone)]
pub(crate) enum Step {
    Create { path: String, new: Bytes },
    Replace { path: String, old: Bytes, new: Bytes, links: u64 },
    Remove { path: String, old: Option<Bytes> },
    Rename { from: String, to: String },
}

impl Step {
    fn path(&self) -> &str {
        match self {
            Self::Create { path, .. } | Self::Replace { path, .. } | Self::Remove { path, .. } => path,
            Self::Rename { to, .. } => to,
        }
    }

    /// The file that is there before the step, if one is.
    fn origin(&self) -> Option<&str> {
        match self {
            Self::Create { .. } => None,
            Self::Replace { path, .. } | Self::Remove { path, .. } | Self::Rename { from: path, .. } => Some(path),
        }
    }

    fn content(&self) -> Option<&Bytes> {
        match self {
            Self::Create { new, .. } | Self::Replace { new, .. } => Some(new),
            Self::Remove { .. } | Self::Rename { .. } => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommitError {
    #[error("{0} keeps changing while it is being edited, so nothing was changed. Try again when it is at rest.")]
    Changed(String),
    #[error("Writing {path} failed, and nothing was changed: {cause}")]
    Failed { path: String, cause: String },
    #[error("Writing {path} was cut short: {cause} Read the files to see what they hold.")]
    Unknown { path: String, cause: String },
}

/// Returns whether directories were made.
pub(crate) async fn commit(shell: &Shell, steps: &[Step]) -> Result<bool, CommitError> {
    let Some(first) = steps.first() else { return Ok(false) };
    let contents: Vec<&Bytes> = steps.iter().filter_map(Step::content).collect();
    let input = match contents[..] {
        [only] => only.clone(),
        _ => contents.iter().map(|bytes| &bytes[..]).collect::<Vec<_>>().concat().into(),
    };
    let unknown = |cause: String| CommitError::Unknown { path: first.path().into(), cause };
    let run = Run { steps, id: nonce(), spare: shell.temp_dir() };
    let cut_short = async |cause: String| match run.recover(shell).await {
        true => {
            CommitError::Failed { path: first.path().into(), cause: "it was cut short, and has been undone.".into() }
        }
        false => unknown(cause),
    };
    // Over a kept channel, a stdin costs two more processes than the same bytes in the script.
    let script = if run.is_small() && !shell.capabilities().host {
        Script::new(format!("inline=1 content={}\n{}", quote(&input), run.script()))
    } else {
        Script::new(format!("inline=\n{}", run.script())).stdin(input)
    };
    let output = match shell.raw(script).await {
        Ok(output) => output,
        Err(toolyard_environments::Error::Unavailable(cause)) => {
            return Err(CommitError::Failed { path: first.path().into(), cause });
        }
        Err(cause) => return Err(cut_short(cause.to_string()).await),
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let last = stdout.lines().last().unwrap_or_default();
    let (verdict, number) = last.split_once(' ').unwrap_or((last, ""));
    let path = number.parse().ok().and_then(|number: usize| steps.get(number)).unwrap_or(first).path().to_owned();
    let cause = match verdict {
        "done" => return Ok(stdout.starts_with("directories")),
        "changed" => return Err(CommitError::Changed(path)),
        "failed" => complaint(&output.stderr),
        "read-only" => "it is write-protected, or on a read-only filesystem.".into(),
        "incomplete" => "the new content did not arrive whole.".into(),
        "interrupted" => "the write was interrupted.".into(),
        "stranded" => return Err(unknown(format!("it failed and could not be undone. {}", complaint(&output.stderr)))),
        _ => {
            let cause = format!("it ended with code {}. {}", output.ending.code(), complaint(&output.stderr));
            // Only a shutdown cancels a commit, and then nothing more may start.
            return Err(if output.ending == Ending::Cancelled { unknown(cause) } else { cut_short(cause).await });
        }
    };
    Err(CommitError::Failed { path, cause })
}

/// One attempt at some steps. Its scratch files carry its id.
struct Run<'a> {
    steps: &'a [Step],
    id: String,
    spare: &'a str,
}

impl Run<'_> {
    /// The file that the journal lies beside.
    fn anchor(&self) -> &str {
        self.steps.iter().find_map(Step::origin).or(self.steps.first().map(Step::path)).unwrap_or_default()
    }

    fn is_small(&self) -> bool {
        matches!(self.steps, [only] if only.content().is_some_and(|bytes| suits_bash(bytes)))
    }

    fn settings(&self) -> String {
        let small = if self.is_small() { "1" } else { "" };
        format!("id={} spare={} steps={} small={small} received=\n", self.id, quote(self.spare), self.steps.len())
    }

    fn functions(&self) -> String {
        let replaces = self.steps.iter().any(|step| matches!(step, Step::Replace { .. }));
        let functions = compact(COMMIT) + &compact(if replaces { REPLACE } else { "" });
        format!("{functions}journal_beside {}\n", quote(self.anchor()))
    }

    fn shortcut(&self) -> String {
        match self.steps {
            [Step::Replace { path, old, new, links: 1 }] if new.len() <= MAX_LONE_BYTES => {
                format!("file={} new_sum='{}' old_sum='{}'\n{}", quote(path), cksum(new), cksum(old), compact(LONE))
            }
            _ => String::new(),
        }
    }

    fn script(&self) -> String {
        let steps = self.steps;
        let (mut stage, mut check, mut apply) = (String::new(), String::new(), String::new());
        let mut directories = BTreeSet::new();
        let mut offset = 0;
        if steps.iter().filter_map(Step::content).count() > 1 {
            stage.push_str("spool 0\n");
        }
        for (number, step) in steps.iter().enumerate() {
            let path = quote(step.path());
            match step {
                Step::Create { new, .. } => {
                    _ = writeln!(stage, "stage_new {number} {path} {offset} {}", new.len());
                    _ = writeln!(check, "check_staged {number} '{}'", cksum(new));
                    _ = writeln!(apply, "create {number} {path}");
                }
                Step::Replace { old, new, links, .. } => {
                    directories.insert(directory_of(step.path()));
                    _ = writeln!(stage, "stage_replacement {number} {path} {offset} {} {links}", new.len());
                    _ = writeln!(check, "check_replacement {number} {path} '{}' '{}'", cksum(new), cksum(old));
                    // A lone file's attributes are copied while it is checked. Many at once would be too many processes.
                    let later = if steps.len() == 1 { &mut check } else { &mut stage };
                    _ = writeln!(later, "settle_attributes {number} {path}");
                    _ = writeln!(apply, "replace {number} {path} {} {}", new.len(), old.len());
                }
                Step::Remove { old, .. } => {
                    old.iter().for_each(|old| _ = writeln!(check, "check_unchanged {number} {path} '{}'", cksum(old)));
                    _ = writeln!(apply, "remove {number} {path}");
                }
                Step::Rename { from, .. } => _ = writeln!(apply, "rename {number} {} {path}", quote(from)),
            }
            offset += step.content().map_or(0, Bytes::len);
        }
        if steps.iter().all(|step| step.origin().is_none()) {
            // The journal may lie in a new directory, which a failure has to remove.
            stage.push_str("staged+=(\"$journal\")\n");
        }
        let journal = (steps.len() > 1).then(|| directory_of(self.anchor()));
        let others = directories.into_iter().filter(|directory| Some(*directory) != journal);
        let locked: BTreeSet<&str> = journal.into_iter().chain(others).take(MAX_LOCKED_DIRECTORIES).collect();
        for (number, directory) in locked.into_iter().enumerate() {
            _ = writeln!(stage, "lock {number} {}", quote(directory));
        }
        format!("{}{}{}{stage}{check}hold_signals\n{apply}finish\n", self.settings(), self.shortcut(), self.functions())
    }

    fn recovery_script(&self) -> String {
        let undo = |(number, step): (usize, &Step)| {
            let path = quote(step.path());
            match step {
                Step::Create { new, .. } => format!("undo_create {number} {path} '{}'\n", cksum(new)),
                Step::Replace { old, new, .. } => {
                    format!("undo_replace {number} {path} '{}' '{}'\n", cksum(new), cksum(old))
                }
                Step::Remove { .. } => format!("undo_remove {number} {path}\n"),
                Step::Rename { from, .. } => format!("undo_rename {number} {} {path}\n", quote(from)),
            }
        };
        let undo: String = self.steps.iter().enumerate().rev().map(undo).collect();
        format!("{}{}{}take_over\n{undo}tidy\n", self.settings(), self.functions(), compact(RECOVER))
    }

    /// Tidies up after a script that gave no verdict. Returns whether it had begun to change files, and was undone.
    async fn recover(&self, shell: &Shell) -> bool {
        for attempt in 0..RECOVERY_ATTEMPTS {
            tokio::time::sleep(RECOVERY_PAUSE * attempt).await;
            if let Ok(output) = shell.raw(Script::new(self.recovery_script()).timeout(RECOVERY_TIME)).await
                && matches!(output.ending, Ending::Exited(0 | 1))
            {
                return output.stdout == b"undone\n";
            }
        }
        false
    }
}

/// Whether bash can hold the bytes faithfully, and passes them on sooner than `cat` would start.
fn suits_bash(bytes: &[u8]) -> bool {
    (1..=MAX_SMALL_BYTES).contains(&bytes.len()) && memchr::memchr3(0, 0x01, 0x7f, bytes).is_none()
}

fn directory_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// What POSIX `cksum` prints, the one checksum that every system has.
fn cksum(bytes: &[u8]) -> String {
    let length = bytes.len().to_le_bytes();
    let mut digest = CKSUM.digest();
    digest.update(bytes);
    digest.update(&length[..length.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]);
    format!("{} {}", digest.finalize(), bytes.len())
}

#[cfg(test)]
mod tests;

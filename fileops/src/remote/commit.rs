//! One round trip that changes all the files or none.

use std::collections::BTreeSet;
use std::fmt::Write;

use bytes::Bytes;
use crc::{CRC_32_CKSUM, Crc, Table};
use toolyard_environments::{Script, Shell, quote};

use super::{compact, complaint, nonce};

const COMMIT: &str = include_str!("commit.sh");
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
    let output = match shell.raw(Script::new(script(steps, shell.temp_dir())).stdin(input)).await {
        Ok(output) => output,
        Err(toolyard_environments::Error::Unavailable(cause)) => {
            return Err(CommitError::Failed { path: first.path().into(), cause });
        }
        Err(cause) => return Err(unknown(cause.to_string())),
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
            return Err(unknown(format!("it ended with code {}. {}", output.ending.code(), complaint(&output.stderr))));
        }
    };
    Err(CommitError::Failed { path, cause })
}

fn script(steps: &[Step], spare: &str) -> String {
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
                directories.extend(step.path().rfind('/').map(|slash| &step.path()[..=slash]));
                _ = writeln!(stage, "stage_replacement {number} {path} {offset} {} {links}", new.len());
                _ = writeln!(check, "check_replacement {number} {path} '{}' '{}'", cksum(new), cksum(old));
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
    for (number, directory) in directories.into_iter().take(MAX_LOCKED_DIRECTORIES).enumerate() {
        _ = writeln!(stage, "lock {number} {}", quote(directory));
    }
    let settings = format!("id={} spare={} steps={}", nonce(), quote(spare), steps.len());
    format!("{settings}\n{}{stage}{check}hold_signals\n{apply}finish\n", compact(COMMIT))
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
mod tests {
    use std::io::Write;
    use std::path::Path;
    use std::process::{Child, Command, Stdio};

    use super::*;

    const OLD: &[u8] = b"the old content\n";

    fn replacement(folder: &Path, name: &str, links: u64) -> Step {
        std::fs::write(folder.join(name), OLD).unwrap();
        let path = folder.join(name).to_str().unwrap().to_owned();
        Step::Replace { path, old: OLD.into(), new: vec![b'n'; 300_000].into(), links }
    }

    fn start(prelude: &str, steps: &[Step], folder: &Path) -> Child {
        let source = format!("{prelude}\n{}", script(steps, folder.to_str().unwrap()));
        let mut bash = Command::new("bash");
        bash.args(["-c", &source]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }

    fn verdict(mut child: Child, input: &[u8]) -> String {
        _ = child.stdin.take().unwrap().write_all(input);
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    }

    fn listing(folder: &Path) -> Vec<(String, Vec<u8>)> {
        let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
        let mut files: Vec<_> =
            entries.map(|x| (x.file_name().into_string().unwrap(), std::fs::read(x.path()).unwrap())).collect();
        files.sort();
        files
    }

    #[test]
    fn input_cut_short_by_a_dropped_connection_changes_nothing() {
        for links in [1, 2] {
            let folder = tempfile::tempdir().unwrap();
            let child = start("", &[replacement(folder.path(), "f", links)], folder.path());
            assert_eq!(verdict(child, &[b'n'; 100_000]), "incomplete 0\n");
            assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
        }
    }

    #[test]
    fn a_kill_in_mid_write_leaves_the_old_content() {
        for links in [1, 2] {
            let folder = tempfile::tempdir().unwrap();
            let mut child = start("", &[replacement(folder.path(), "f", links)], folder.path());
            // This is more than a pipe holds, so writing has begun when it returns.
            child.stdin.as_mut().unwrap().write_all(&[b'n'; 200_000]).unwrap();
            child.kill().unwrap();
            assert_eq!(verdict(child, &[b'n'; 100_000]), "");
            assert_eq!(std::fs::read(folder.path().join("f")).unwrap(), OLD);
        }
    }

    #[test]
    fn a_write_that_finds_no_room_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let child = start("ulimit -c 0 -f 64", &[replacement(folder.path(), "f", 1)], folder.path());
        assert_eq!(verdict(child, &[b'n'; 300_000]), "failed 0\n");
        assert_eq!(listing(folder.path()), [("f".into(), OLD.into())]);
    }

    #[test]
    fn a_file_that_changed_since_it_was_read_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let step = replacement(folder.path(), "f", 1);
        std::fs::write(folder.path().join("f"), b"the odd content\n").unwrap();
        assert_eq!(verdict(start("", &[step], folder.path()), &[b'n'; 300_000]), "changed 0\n");
        assert_eq!(listing(folder.path()), [("f".into(), b"the odd content\n".into())]);
    }

    #[test]
    fn a_failure_in_the_last_step_undoes_every_kind_of_step() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
        let mut steps = vec![replacement(folder.path(), "renamed-over", 1), replacement(folder.path(), "in-place", 2)];
        ["removed", "moved"].iter().for_each(|name| std::fs::write(at(name), OLD).unwrap());
        steps.push(Step::Remove { path: at("removed"), old: Some(OLD.into()) });
        steps.push(Step::Rename { from: at("moved"), to: at("a/b/moved") });
        steps.push(Step::Create { path: at("c/empty"), new: Bytes::new() });
        steps.push(Step::Rename { from: at("absent"), to: at("d") });
        let before = listing(folder.path());
        assert!(verdict(start("", &steps, folder.path()), &[b'n'; 600_000]).ends_with("failed 5\n"));
        assert_eq!(listing(folder.path()), before);
    }

    #[test]
    fn without_gnu_cp_the_mode_survives_all_the_same() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let (step, file) = (replacement(folder.path(), "f", 1), folder.path().join("f"));
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o751)).unwrap();
        let plain_cp = r#"cp() { [[ $1 != --* ]] && command cp "$@"; }"#;
        assert_eq!(verdict(start(plain_cp, &[step], folder.path()), &[b'n'; 300_000]), "done\n");
        assert_eq!(listing(folder.path()), [("f".into(), vec![b'n'; 300_000])]);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    }
}

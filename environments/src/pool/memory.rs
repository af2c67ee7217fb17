//! Finds out whether a command failed because the sandbox ran out of memory.
//!
//! The kernel kills a process without a word, and a full tmpfs looks like a full disk. So after a failure that
//! looks like either, a script reads the cgroup's counters and the free space. That works on every Linux backend.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::{Capability, Script, Shell};

const SCRIPT: &str = include_str!("memory.sh");
const DEADLINE: Duration = Duration::from_secs(10);
/// SIGKILL as a shell reports it, and as a program reports it that exits with its child's code of -9.
const KILLED_CODES: [i32; 2] = [137, 247];
/// What shells, compilers and test runners print when a child of theirs was killed.
const KILLED_WORDS: [&str; 5] = ["Killed", "SIGKILL", "signal 9", "signal: killed", "code 137"];
const FULL_WORDS: [&str; 3] = ["No space left on device", "no space left on device", "ENOSPC"];
/// A cgroup with no limit reports a number near 2^63.
const LARGEST_REAL_LIMIT: u64 = 1 << 60;

/// A file system that keeps its files in memory.
#[derive(Debug, PartialEq)]
struct Tmpfs {
    path: String,
    size_kb: u64,
    free_kb: u64,
}

/// What `memory.sh` printed.
#[derive(Debug, Default, PartialEq)]
struct Report {
    kills: u64,
    limit_mb: Option<u64>,
    mounts: Vec<Tmpfs>,
}

impl Shell {
    /// Explains a command's exit code and output, if lack of memory is the likely cause.
    ///
    /// This runs a script only if they suggest that a process was killed or that a file system is full.
    pub async fn memory_shortage(&self, exit_code: i32, output: &str) -> Option<String> {
        let mentions = |words: &[&str]| words.iter().any(|word| output.contains(word));
        let looks_killed = KILLED_CODES.contains(&exit_code) || mentions(&KILLED_WORDS);
        let looks_full = mentions(&FULL_WORDS);
        if !looks_killed && !looks_full {
            return None;
        }
        let printed = self.raw(Script::new(SCRIPT).timeout(DEADLINE)).await.ok()?;
        let report = Report::parse(&String::from_utf8_lossy(&printed.stdout));
        let kills_seen = self.lease.memory_kills_seen.swap(report.kills, Ordering::Relaxed);
        if report.kills > kills_seen && looks_killed {
            // The cgroup of somebody's own machine is older than we are, so its first count may be of earlier kills.
            let may_be_earlier = kills_seen == 0 && !self.capabilities().has(Capability::Images);
            return Some(report.explain_kill(if may_be_earlier { "Possibly out of memory" } else { "Out of memory" }));
        }
        if looks_full { report.explain_full_tmpfs(&self.directory()) } else { None }
    }
}

impl Tmpfs {
    fn parse(fields: &str) -> Option<Self> {
        let mut fields = fields.splitn(3, ' ');
        let size_kb = fields.next()?.parse().ok()?;
        let free_kb = fields.next()?.parse().ok()?;
        Some(Self { path: fields.next()?.to_owned(), size_kb, free_kb })
    }

    fn is_full(&self) -> bool {
        self.free_kb < self.size_kb / 50
    }
}

impl Report {
    fn parse(text: &str) -> Self {
        let mut report = Self::default();
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            match name {
                "kills" => report.kills = value.parse().unwrap_or(0),
                "limit" => {
                    let bytes = value.parse::<u64>().ok().filter(|bytes| *bytes < LARGEST_REAL_LIMIT);
                    report.limit_mb = bytes.map(|bytes| bytes >> 20);
                }
                "tmpfs" => report.mounts.extend(Tmpfs::parse(value)),
                _ => {}
            }
        }
        report
    }

    fn explain_kill(&self, verdict: &str) -> String {
        let limit = self.limit_mb.map(|megabytes| format!(" (the limit is {megabytes} MB)")).unwrap_or_default();
        format!(
            "{verdict}{limit}: the kernel has killed a process here for lack of it. \
             Use less memory or fewer workers; a sandbox's limit is terminal.container_memory."
        )
    }

    /// A program may have removed its partial file, so the tmpfs of `directory` is named if none is full any more.
    fn explain_full_tmpfs(&self, directory: &str) -> Option<String> {
        let full = self.mounts.iter().find(|mount| mount.is_full());
        let around = self.mounts.iter().find(|mount| Path::new(directory).starts_with(&mount.path));
        let Tmpfs { path, size_kb, .. } = full.or(around)?;
        Some(format!(
            "{path} keeps its files in memory, and has room for {} MB. Delete files there or write elsewhere; \
             in a sandbox the room grows with terminal.container_memory.",
            size_kb >> 10
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tmpfs_is_named_before_the_one_around_the_directory() {
        let report = Report::parse("tmpfs 51200 40000 /workspace\ntmpfs 10240 0 /tmp\n");
        assert!(report.explain_full_tmpfs("/workspace/a").unwrap().starts_with("/tmp keeps"));
        let report = Report::parse("tmpfs 51200 40000 /workspace\n");
        assert!(report.explain_full_tmpfs("/workspace/a").unwrap().contains("room for 50 MB"));
        assert_eq!(report.explain_full_tmpfs("/workspaces"), None);
    }

    #[test]
    fn a_cgroup_without_a_limit_is_not_given_one() {
        for unlimited in ["max", "9223372036854771712"] {
            assert_eq!(Report::parse(&format!("kills 2\nlimit {unlimited}")), Report { kills: 2, ..Report::default() });
        }
        assert_eq!(Report::parse("limit 134217728").limit_mb, Some(128));
    }
}

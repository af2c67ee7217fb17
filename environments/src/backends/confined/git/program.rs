//! Asks the host's own Git what it would read. Only commands that run nothing which a repository names are used.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::config::Setting;
use crate::Setup;
use crate::backends::confined::layout::Layout;

/// The variables that decide which of the user's settings Git reads.
const PASSED: [&str; 5] = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
/// How long Git may take. A command could make it wait for ever, by putting a pipe in the place of a file.
const DEADLINE_SECONDS: &str = "20";
/// The mode that marks another repository in the index.
const GITLINK: &[u8] = b"160000 ";

pub(in super::super) struct Git {
    timeout: PathBuf,
    git: PathBuf,
    variables: BTreeMap<&'static str, OsString>,
}

impl Git {
    /// Finds Git, if the host has it.
    pub(in super::super) fn find(setup: &Setup, layout: &Layout) -> Option<Self> {
        let mut variables = BTreeMap::new();
        for name in PASSED {
            variables.extend(setup.variable(name).map(|value| (name, value.into())));
        }
        variables.insert("PATH", std::env::join_paths(layout.trusted_path(setup)).ok()?);
        // A partial clone would otherwise fetch what it lacks, through a program that its settings name.
        variables.insert("GIT_ALLOW_PROTOCOL", "none".into());
        let timeout = layout.find_program(setup, "timeout").unwrap_or_else(|| "/usr/bin/timeout".into());
        Some(Self { timeout, git: layout.find_program(setup, "git")?, variables })
    }

    /// Lists every setting that holds in a repository, each with the file that it comes from.
    pub(super) fn settings_in(&self, git_dir: &Path) -> Vec<(PathBuf, Setting)> {
        let mut command = self.command();
        command.arg("--git-dir").arg(git_dir).args(["config", "--list", "--includes", "--show-origin", "-z"]);
        let listing = output_of(command).unwrap_or_default();
        let fields: Vec<&[u8]> = entries(&listing).collect();
        let with_file = |pair: &[&[u8]]| Some((path_of(pair[0].strip_prefix(b"file:")?), Setting::parse(pair[1])));
        fields.chunks_exact(2).filter_map(with_file).collect()
    }

    /// Reads the text of one settings file, without its includes. It returns `None` if Git cannot.
    pub(super) fn parse(&self, text: &[u8]) -> Option<Vec<Setting>> {
        let mut input = tempfile::tempfile().ok()?;
        input.write_all(text).ok()?;
        input.rewind().ok()?;
        let mut command = self.command();
        command.args(["config", "--file", "-", "--no-includes", "--list", "-z"]).stdin(input);
        Some(entries(&output_of(command)?).map(Setting::parse).collect())
    }

    /// Lists the folders that the index marks as other repositories. `git status` runs Git in each of them.
    pub(super) fn gitlinks(&self, git_dir: &Path, work_tree: &Path) -> Vec<PathBuf> {
        let mut command = self.command();
        command.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]);
        command.arg("--git-dir").arg(git_dir).arg("--work-tree").arg(work_tree);
        command.args(["ls-files", "--stage", "-z"]).current_dir(work_tree);
        let listing = output_of(command).unwrap_or_default();
        let folder_of = |entry: &[u8]| Some(work_tree.join(path_of(&entry[memchr::memchr(b'\t', entry)? + 1..])));
        entries(&listing).filter(|entry| entry.starts_with(GITLINK)).filter_map(folder_of).collect()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.timeout);
        command.args(["-s", "KILL", DEADLINE_SECONDS]).arg(&self.git);
        command.env_clear().envs(&self.variables).current_dir("/").stdin(Stdio::null()).stderr(Stdio::null());
        command
    }
}

fn output_of(mut command: Command) -> Option<Vec<u8>> {
    let output = command.output().ok()?;
    output.status.success().then_some(output.stdout)
}

fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

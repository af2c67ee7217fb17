//! Takes out of a Git folder what could run a program, where no mount could keep it from being written.
//!
//! Nothing is destroyed: the original stays beside its place, as `NAME.set-aside-ID`. Every change goes through a
//! handle of the writable folder, so a link that a command plants cannot lead it anywhere else.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use cap_std::fs::{Dir, OpenOptions, PermissionsExt};

use super::config::Setting;
use super::program::Git;
use super::repository::read_file;
use crate::backends::confined::layout::{Layout, real};
use crate::random_id;

const SETTINGS_FILES: [&str; 2] = ["config", "config.worktree"];
const OWNER_PERMISSIONS: u32 = 0o700;

/// A file of an unfinished rebase or cherry-pick, whose lines `--continue` acts on.
struct Script {
    folder: &'static str,
    name: &'static str,
    runs_a_program: fn(&[u8]) -> bool,
}

const SCRIPTS: [Script; 3] = [
    Script { folder: "rebase-merge", name: "git-rebase-todo", runs_a_program: is_exec },
    // A strategy is the end of a program's name, so one with a slash can name any file.
    Script { folder: "rebase-merge", name: "strategy", runs_a_program: has_slash },
    Script { folder: "sequencer", name: "opts", runs_a_program: has_slash },
];

fn is_exec(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"))
}

fn has_slash(line: &[u8]) -> bool {
    line.contains(&b'/')
}

/// The folders in a Git folder that hold an unfinished rebase or cherry-pick.
pub(super) fn script_folders(git_dir: &Path) -> impl Iterator<Item = PathBuf> {
    SCRIPTS.iter().map(|script| git_dir.join(script.folder))
}

/// Lists the lines that would run a program if an unfinished rebase or cherry-pick were continued.
pub(super) fn pending_programs(git_dir: &Path) -> BTreeSet<Vec<u8>> {
    let mut pending = BTreeSet::new();
    for script in &SCRIPTS {
        let text = read_file(&git_dir.join(script.folder).join(script.name)).unwrap_or_default();
        pending.extend(lines(&text).filter(|line| (script.runs_a_program)(line)).map(<[u8]>::to_vec));
    }
    pending
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// Makes the changes, and collects a sentence about each.
pub(in super::super) struct Disarmer<'a> {
    layout: &'a Layout,
    git: Option<&'a Git>,
    pub(in super::super) notes: Vec<String>,
}

impl<'a> Disarmer<'a> {
    pub(in super::super) fn new(layout: &'a Layout, git: Option<&'a Git>) -> Self {
        Self { layout, git, notes: Vec::new() }
    }

    /// Whether a Git folder has hooks, or settings that are not known to be harmless.
    pub(super) fn is_armed(&self, git_dir: &Path) -> bool {
        let mut files = SETTINGS_FILES.iter().map(|name| git_dir.join(name));
        has_hooks(git_dir)
            || files.any(|file| !self.sort_settings(&file, &[]).is_some_and(|(_, others)| others.is_empty()))
    }

    /// Leaves a Git folder with harmless settings and no hooks.
    pub(super) fn disarm(&mut self, git_dir: &Path) -> io::Result<()> {
        if has_hooks(git_dir) {
            self.set_aside(&git_dir.join("hooks"))?;
        }
        for file in SETTINGS_FILES.map(|name| git_dir.join(name)) {
            match self.sort_settings(&file, &[]) {
                Some((_, others)) if others.is_empty() => {}
                Some((harmless, others)) => self.replace(&file, as_text(&harmless).as_bytes(), &keys_of(&others))?,
                None => self.set_aside(&file)?,
            }
        }
        Ok(())
    }

    /// Takes the settings that are new and not harmless out of a file that was uncovered for a moment, and returns
    /// whether there were any. The file is written in place, since replacing it would uncover it again.
    pub(in super::super) fn take_back_settings(&mut self, file: &Path, earlier_text: &[u8]) -> io::Result<bool> {
        if fs::symlink_metadata(file).is_ok_and(|metadata| !metadata.is_file()) {
            self.replace(file, earlier_text, "it was no longer a file")?;
            return Ok(true);
        }
        // The file is opened before it is read. If the person's Git replaces it meanwhile, their change is not undone.
        let (folder, inside) = self.open_folder_of(file)?;
        let mut opened = folder.open_with(&inside, OpenOptions::new().read(true).write(true))?;
        let original = read_file(file).unwrap_or_default();
        let earlier = self.git.and_then(|git| git.parse(earlier_text)).unwrap_or_default();
        let (text, removed) = match self.sort_settings(file, &earlier) {
            Some((_, others)) if others.is_empty() => return Ok(false),
            Some((kept, others)) => (as_text(&kept).into_bytes(), keys_of(&others)),
            None if original == earlier_text => return Ok(false),
            None => (earlier_text.to_vec(), "text that Git cannot read".into()),
        };
        let copy = aside(&inside);
        folder.write(&copy, &original)?;
        // Git may read the file at any moment, so it is overwritten in one go and is never empty or cut short.
        let blank_lines = vec![b'\n'; original.len().saturating_sub(text.len())];
        opened.write_all(&[text.as_slice(), &blank_lines].concat())?;
        opened.set_len(text.len() as u64)?;
        self.note_removal(file, &removed, &copy);
        Ok(true)
    }

    /// Takes the lines that run a program out of an unfinished rebase or cherry-pick, except the person's own.
    pub(super) fn disarm_scripts(&mut self, git_dir: &Path, persons_lines: &BTreeSet<Vec<u8>>) -> io::Result<()> {
        for script in &SCRIPTS {
            let folder = git_dir.join(script.folder);
            let file = folder.join(script.name);
            if !is_present(&file) && !folder.is_symlink() {
                continue;
            }
            let Some(text) = read_file(&file).filter(|_| real(&file) == file) else {
                self.set_aside(&folder)?;
                continue;
            };
            let is_kept = |line: &&[u8]| !(script.runs_a_program)(line) || persons_lines.contains(*line);
            let kept = lines(&text).filter(is_kept).collect::<Vec<_>>().concat();
            if kept != text {
                self.replace(&file, &kept, "the steps that run a program")?;
            }
        }
        Ok(())
    }

    /// Moves a file or a folder out of Git's way.
    pub(in super::super) fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        let (folder, inside) = self.open_folder_of(path)?;
        let new_name = aside(&inside);
        folder.rename(&inside, &folder, &new_name)?;
        self.notes.push(format!(
            "Git rule: {} could make the user's own Git run code, so it was renamed to {}.",
            path.display(),
            name_of(&new_name)
        ));
        Ok(())
    }

    fn replace(&mut self, file: &Path, text: &[u8], removed: &str) -> io::Result<()> {
        let (folder, inside) = self.open_folder_of(file)?;
        let original = aside(&inside);
        folder.rename(&inside, &folder, &original)?;
        folder.open_with(&inside, OpenOptions::new().write(true).create_new(true))?.write_all(text)?;
        self.note_removal(file, removed, &original);
        Ok(())
    }

    fn note_removal(&mut self, file: &Path, removed: &str, original: &Path) {
        self.notes.push(format!(
            "Git rule: {} lost what could make the user's own Git run code ({removed}). The original is beside it, as {}.",
            file.display(),
            name_of(original)
        ));
    }

    /// Sorts the settings of a file into those that may stay and the others. It returns `None` for a link, and for a
    /// file that Git cannot read.
    fn sort_settings(&self, file: &Path, earlier: &[Setting]) -> Option<(Vec<Setting>, Vec<Setting>)> {
        let Some(git) = self.git.filter(|_| is_present(file)) else { return Some(Default::default()) };
        let settings = git.parse(&read_file(file).filter(|_| !file.is_symlink())?)?;
        let may_stay = |setting: &Setting| {
            // A work tree somewhere else would have the person's `git checkout` write there.
            let is_own_work_tree = setting.is("core.worktree")
                && file.parent().is_some_and(|git_dir| self.layout.is_writable(&real(&git_dir.join(setting.value()))));
            setting.is_harmless() || is_own_work_tree || earlier.contains(setting)
        };
        Some(settings.into_iter().partition(may_stay))
    }

    /// Opens the writable folder that holds a path, and returns it with the path below it.
    fn open_folder_of(&self, path: &Path) -> io::Result<(Dir, PathBuf)> {
        let root = self.layout.writable_folder_of(path).ok_or(io::ErrorKind::InvalidInput)?;
        let inside = path.strip_prefix(root).map_err(io::Error::other)?;
        let folder = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        // A command may have taken the permission to rename away, to keep what it has planted.
        let parent: PathBuf = iter::once(Path::new(".")).chain(inside.parent()).collect();
        let mut permissions = folder.metadata(&parent)?.permissions();
        if permissions.mode() & OWNER_PERMISSIONS != OWNER_PERMISSIONS {
            permissions.set_mode(permissions.mode() | OWNER_PERMISSIONS);
            folder.set_permissions(&parent, permissions)?;
        }
        Ok((folder, inside.to_owned()))
    }
}

fn is_present(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// Whether the folder of hooks holds anything but Git's samples, or cannot be looked into.
fn has_hooks(git_dir: &Path) -> bool {
    let hooks = git_dir.join("hooks");
    let only_samples = |mut entries: fs::ReadDir| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.path().extension() == Some("sample".as_ref())))
    };
    hooks.is_symlink() || (is_present(&hooks) && !fs::read_dir(&hooks).is_ok_and(only_samples))
}

fn aside(path: &Path) -> PathBuf {
    path.with_added_extension(format!("set-aside-{}", random_id()))
}

fn name_of(path: &Path) -> impl std::fmt::Display {
    path.file_name().unwrap_or_default().display()
}

fn as_text(settings: &[Setting]) -> String {
    settings.iter().map(Setting::as_text).collect()
}

/// Names the first few of the settings.
fn keys_of(settings: &[Setting]) -> String {
    const MAX_NAMED: usize = 5;
    let keys: BTreeSet<String> = settings.iter().map(|setting| format!("{:.80}", setting.key())).collect();
    keys.into_iter().take(MAX_NAMED).collect::<Vec<_>>().join(", ")
}

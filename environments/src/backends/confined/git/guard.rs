//! Lists what has to stay as it is in one of the person's repositories.

use std::fs;
use std::path::{Path, PathBuf};

use super::config::Setting;
use super::repository::Repository;
use crate::backends::confined::sentry::plan::Planner;

/// The settings that hold in a repository, each with the file that it comes from.
pub(super) type Settings = [(PathBuf, Setting)];

/// Lists the files whose absence a placeholder has to keep. What is not listed is only removed again if it appears.
pub(super) fn placeholders_for(repository: &Repository, settings: &Settings) -> Vec<PathBuf> {
    let has = |key: &str, value: Option<&str>| {
        settings.iter().any(|(_, setting)| setting.is(key) && value.is_none_or(|value| setting.value() == value))
    };
    let mut paths = vec![repository.common_dir().join("hooks")];
    // Git ignores these two settings in a folder that has a `commondir`.
    if !has("core.worktree", None) && !has("core.bare", Some("true")) {
        paths.push(repository.git_dir.join("commondir"));
    }
    if has("extensions.worktreeconfig", None) {
        paths.push(repository.git_dir.join("config.worktree"));
    }
    paths
}

pub(super) fn plan(repository: &Repository, settings: &Settings, planner: &mut Planner<'_>) {
    let Repository { git_dir, work_tree } = repository;
    let common_dir = repository.common_dir();
    planner.keep_settings(&common_dir.join("config"));
    planner.keep_settings(&git_dir.join("config.worktree"));
    planner.keep_read_only(&git_dir.join("commondir"));
    planner.keep_read_only_if_present(&common_dir.join("info/attributes"));
    keep_hooks(&common_dir.join("hooks"), planner);

    match repository.named_work_tree() {
        // No command has a use for the state of a worktree that it cannot write, and `git worktree prune` would
        // destroy that of one that it cannot see.
        Some(own) if !planner.layout().writable.iter().any(|it| it.starts_with(&own) || own.starts_with(it)) => {
            planner.keep_read_only(git_dir);
        }
        Some(_) => planner.keep_read_only(&git_dir.join("gitdir")),
        None => {}
    }
    if let Some(work_tree) = work_tree {
        let dot_git = work_tree.join(".git");
        if dot_git.is_dir() {
            planner.keep_in_place(&dot_git);
        } else {
            planner.keep_read_only(&dot_git);
        }
        // If `.git` is damaged, Git takes a work tree that has a HEAD for the Git folder, and reads settings there.
        planner.keep_absent(&work_tree.join("HEAD"));
    }
    for (file, setting) in settings {
        planner.keep_settings(file);
        keep_what_is_named(setting, file, work_tree.as_deref().unwrap_or(git_dir), planner);
    }
}

/// Keeps the settings file, the hooks or the program that a setting names. Git runs programs in `directory`.
fn keep_what_is_named(setting: &Setting, file: &Path, directory: &Path, planner: &mut Planner<'_>) {
    let home = planner.layout().home.clone().unwrap_or_default();
    let resolve = |base: &Path, text: &str| match text.strip_prefix("~/") {
        Some(in_home) => home.join(in_home),
        None => base.join(text),
    };
    if setting.is("include.path") || setting.is("includeif.path") {
        planner.keep_settings(&resolve(file.parent().unwrap_or(file), setting.value()));
    }
    if setting.is("core.hookspath") && !setting.value().is_empty() {
        let hooks = resolve(directory, setting.value());
        // Husky's hooks are stubs in `.husky/_`, which run the scripts of the same names one folder up.
        let hooks = hooks.parent().filter(|_| hooks.ends_with(".husky/_")).unwrap_or(&hooks);
        keep_hooks(hooks, planner);
    }
    for script in setting.command_words().map(|word| resolve(directory, word)).filter(|path| path.is_file()) {
        planner.keep_read_only(&script);
    }
}

/// Keeps a folder of hooks, and whatever those that are links lead to.
fn keep_hooks(folder: &Path, planner: &mut Planner<'_>) {
    planner.keep_read_only(folder);
    planner.watch_entries(folder);
    for hook in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if hook.is_symlink() {
            planner.keep_read_only(&hook);
        }
    }
}

//! Finds every repository that the person's Git would enter, and has each one guarded or disarmed.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::config::Setting;
use super::disarm::{Disarmer, pending_programs, script_folders};
use super::guard;
use super::placeholders::Placeholders;
use super::program::Git;
use super::repository::{self, Repository};
use crate::backends::confined::layout::Layout;
use crate::backends::confined::sentry::plan::{Moment, Planner};

/// The most repositories, and folders under `.git/modules`, that one survey looks at.
const MAX_REPOSITORIES: usize = 2_000;

/// Tells a folder from a later one with the same path.
type Identity = (u64, Option<SystemTime>);
/// Changes whenever a file does. A missing file has none.
type Version = Option<(u64, u64, i64, i64)>;

/// What Git said, and the versions of the files that it went by.
struct Answer<T> {
    files: Vec<(PathBuf, Version)>,
    content: T,
}

impl<T> Answer<T> {
    fn is_current(&self) -> bool {
        self.files.iter().all(|(file, version)| version_of(file) == *version)
    }
}

/// What is known of the repositories from one survey to the next.
pub(in super::super) struct Repositories {
    /// The folders in which a `.git` counts even if no index names them.
    work_trees: BTreeSet<PathBuf>,
    persons: BTreeMap<Repository, Identity>,
    agents: BTreeSet<Repository>,
    /// The steps of unfinished rebases that run a program and are the person's own, by Git folder.
    persons_steps: BTreeMap<PathBuf, BTreeSet<Vec<u8>>>,
    settings: BTreeMap<PathBuf, Answer<Vec<(PathBuf, Setting)>>>,
    gitlinks: BTreeMap<Repository, Answer<Vec<PathBuf>>>,
    placeholders: Placeholders,
}

/// What one survey works with.
pub(in super::super) struct Survey<'a, 'b> {
    pub(in super::super) git: Option<&'a Git>,
    pub(in super::super) moment: Moment,
    /// Whether a command may have made what is new.
    pub(in super::super) suspects_commands: bool,
    pub(in super::super) planner: &'b mut Planner<'a>,
    pub(in super::super) disarmer: &'b mut Disarmer<'a>,
}

impl Repositories {
    pub(in super::super) fn new(layout: &Layout, placeholders: Placeholders) -> Self {
        let mut work_trees = BTreeSet::new();
        for root in layout.granted.iter().chain([&layout.project]) {
            work_trees.insert(root.clone());
            work_trees.extend(repository::work_trees_below(root));
        }
        let around = repository::around(&layout.project, layout.home.as_deref());
        work_trees.extend(around.and_then(|repository| repository.work_tree));
        Self {
            work_trees,
            persons: BTreeMap::new(),
            agents: BTreeSet::new(),
            persons_steps: BTreeMap::new(),
            settings: BTreeMap::new(),
            gitlinks: BTreeMap::new(),
            placeholders,
        }
    }

    /// Has the next survey ask Git afresh about every index.
    pub(in super::super) fn forget_gitlinks(&mut self) {
        self.gitlinks.clear();
    }

    pub(in super::super) fn survey(&mut self, survey: &mut Survey<'_, '_>) -> io::Result<()> {
        self.persons.retain(|repository, identity| identity_of(&repository.git_dir) == Some(*identity));
        let mut pending: Vec<Repository> = self.persons.keys().cloned().collect();
        pending.extend(in_work_trees(&self.work_trees, survey.planner));
        let mut seen = BTreeSet::new();
        while let Some(repository) = pending.pop() {
            if !seen.insert(repository.clone()) {
                continue;
            }
            if seen.len() > MAX_REPOSITORIES {
                return Err(too_many());
            }
            if self.is_persons(&repository, survey) {
                self.guard(&repository, survey);
            } else {
                self.disarm(&repository, survey)?;
            }
            self.check_unfinished_work(&repository.git_dir, survey)?;
            pending.push(Repository::of_git_dir(repository.common_dir()));
            pending.extend(inner_repositories(&repository.git_dir, survey.planner)?);
            let linked = self.gitlinks_of(&repository, survey);
            pending.extend(in_work_trees(&linked, survey.planner));
        }
        self.agents.retain(|repository| seen.contains(repository));
        self.gitlinks.retain(|repository, _| seen.contains(repository));
        Ok(())
    }

    /// Decides whose a repository is. One of the agent's passes to the person once they give it hooks or settings.
    fn is_persons(&mut self, repository: &Repository, survey: &Survey<'_, '_>) -> bool {
        if self.persons.contains_key(repository) {
            return true;
        }
        let is_persons = !survey.suspects_commands
            && (!self.agents.contains(repository) || survey.disarmer.is_armed(&repository.git_dir));
        if !is_persons {
            self.agents.insert(repository.clone());
            return false;
        }
        self.agents.remove(repository);
        self.persons.extend(identity_of(&repository.git_dir).map(|identity| (repository.clone(), identity)));
        true
    }

    fn guard(&mut self, repository: &Repository, survey: &mut Survey<'_, '_>) {
        let settings = settings_of(&mut self.settings, repository, survey.git);
        for path in guard::placeholders_for(repository, settings) {
            if !survey.planner.is_guardable(&path) {
                continue;
            }
            // At any other moment the person may be removing the folder, which a new file in it would hinder.
            if survey.moment == Moment::BeforeScript
                && let Err(cause) = self.placeholders.keep(&path)
            {
                tracing::debug!("{} gets no placeholder: {cause}", path.display());
            }
            if !path.exists() {
                survey.planner.look_again_at_each_script();
            }
        }
        guard::plan(repository, settings, survey.planner);
    }

    fn disarm(&mut self, repository: &Repository, survey: &mut Survey<'_, '_>) -> io::Result<()> {
        survey.planner.look_again_at_each_script();
        if !survey.suspects_commands {
            return Ok(());
        }
        let is_persons = |folder: &Path| self.persons.keys().any(|persons| persons.git_dir == folder);
        let git_dir = &repository.git_dir;
        if is_persons(git_dir) {
            return Ok(());
        }
        // A pointer that leads out of the writable folders may lead to a private cache, which cannot be disarmed.
        if !survey.planner.layout().is_writable(git_dir) {
            let dot_git = repository.work_tree.as_ref().map(|work_tree| work_tree.join(".git"));
            let is_sound = repository.points_back() && !git_dir.starts_with(&survey.planner.layout().own_home);
            return match dot_git.filter(|dot_git| !is_sound && survey.planner.is_guardable(dot_git)) {
                Some(dot_git) => survey.disarmer.set_aside(&dot_git),
                None => Ok(()),
            };
        }
        if !survey.planner.is_guardable(git_dir) {
            return Ok(());
        }
        if !survey.planner.layout().is_writable(&repository.common_dir()) {
            survey.disarmer.set_aside(&git_dir.join("commondir"))?;
        }
        survey.disarmer.disarm(git_dir)
    }

    /// Notes the steps of an unfinished rebase before a script, and removes those that it has added afterwards.
    fn check_unfinished_work(&mut self, git_dir: &Path, survey: &mut Survey<'_, '_>) -> io::Result<()> {
        let mut is_unfinished = false;
        for folder in script_folders(git_dir) {
            survey.planner.watch(&folder);
            is_unfinished |= fs::symlink_metadata(folder).is_ok();
        }
        if !is_unfinished || !survey.planner.is_guardable(git_dir) {
            self.persons_steps.remove(git_dir);
            return Ok(());
        }
        survey.planner.look_again_at_each_script();
        let persons_steps = self.persons_steps.entry(git_dir.to_owned()).or_default();
        match survey.moment {
            Moment::BeforeScript => *persons_steps = pending_programs(git_dir),
            Moment::AfterScript if survey.suspects_commands => {
                survey.disarmer.disarm_scripts(git_dir, persons_steps)?
            }
            Moment::AfterScript | Moment::Meanwhile => {}
        }
        Ok(())
    }

    fn gitlinks_of(&mut self, repository: &Repository, survey: &mut Survey<'_, '_>) -> Vec<PathBuf> {
        let (Some(git), Some(work_tree)) = (survey.git, &repository.work_tree) else { return Vec::new() };
        let index = repository.git_dir.join("index");
        // Git gives no answer while HEAD is missing, so an answer holds only as long as that stays the same too.
        let head = repository.git_dir.join("HEAD");
        survey.planner.watch_content(&index);
        survey.planner.watch_content(&head);
        if let Some(answer) = self.gitlinks.get(repository).filter(|answer| answer.is_current()) {
            return answer.content.clone();
        }
        let files = with_versions([index, head]);
        let content = git.gitlinks(&repository.git_dir, work_tree);
        self.gitlinks.insert(repository.clone(), Answer { files, content: content.clone() });
        content
    }
}

/// Returns the settings that hold in a repository, and asks Git only if one of their files has changed.
fn settings_of<'a>(
    answers: &'a mut BTreeMap<PathBuf, Answer<Vec<(PathBuf, Setting)>>>,
    repository: &Repository,
    git: Option<&Git>,
) -> &'a guard::Settings {
    let Some(git) = git else { return &[] };
    let git_dir = &repository.git_dir;
    if answers.get(git_dir).is_some_and(|answer| !answer.is_current()) {
        let outdated = answers.remove(git_dir);
        // A command can keep Git from reading a repository, and that must not lift what its settings have guarded.
        if !git_dir.join("HEAD").is_file() {
            answers.extend(outdated.map(|answer| (git_dir.clone(), answer)));
        }
    }
    let ask = || {
        let mut files = with_versions([repository.common_dir().join("config"), git_dir.join("config.worktree")]);
        let content = git.settings_in(git_dir);
        let origins: BTreeSet<PathBuf> = content.iter().map(|(file, _)| file.clone()).collect();
        files.extend(with_versions(origins));
        Answer { files, content }
    };
    &answers.entry(git_dir.clone()).or_insert_with(ask).content
}

/// Finds the repositories of these work trees, and has the sentry watch for those that are yet to come.
fn in_work_trees<'a>(folders: impl IntoIterator<Item = &'a PathBuf>, planner: &mut Planner<'_>) -> Vec<Repository> {
    let mut found = Vec::new();
    for folder in folders {
        planner.watch(folder);
        planner.watch(&folder.join(".git"));
        found.extend(Repository::of_work_tree(folder));
    }
    found
}

/// Finds the Git folders of linked worktrees and of submodules, which are kept inside their parent's.
fn inner_repositories(git_dir: &Path, planner: &mut Planner<'_>) -> io::Result<Vec<Repository>> {
    let mut found = Vec::new();
    if !planner.layout().is_writable(git_dir) {
        return Ok(found);
    }
    for folder in subfolders(&git_dir.join("worktrees"), planner) {
        let repository = Repository::of_git_dir(folder);
        let work_tree = repository.named_work_tree().filter(|work_tree| planner.layout().is_writable(work_tree));
        found.extend(in_work_trees(&work_tree, planner));
        found.push(repository);
    }
    // A submodule's name may have slashes in it, so its Git folder can lie at any depth.
    let mut pending = subfolders(&git_dir.join("modules"), planner);
    for _ in 0..MAX_REPOSITORIES {
        let Some(folder) = pending.pop() else { return Ok(found) };
        if folder.join("HEAD").is_file() {
            found.push(Repository::of_git_dir(folder));
        } else {
            pending.extend(subfolders(&folder, planner));
        }
    }
    Err(too_many())
}

fn subfolders(folder: &Path, planner: &mut Planner<'_>) -> Vec<PathBuf> {
    planner.watch_entries(folder);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn too_many() -> io::Error {
    io::Error::other(format!("the writable folders hold more than {MAX_REPOSITORIES} Git repositories"))
}

fn identity_of(folder: &Path) -> Option<Identity> {
    let metadata = fs::metadata(folder).ok()?;
    Some((metadata.ino(), metadata.created().ok()))
}

fn version_of(file: &Path) -> Version {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec()))
}

fn with_versions(files: impl IntoIterator<Item = PathBuf>) -> Vec<(PathBuf, Version)> {
    files.into_iter().map(|file| (file.clone(), version_of(&file))).collect()
}

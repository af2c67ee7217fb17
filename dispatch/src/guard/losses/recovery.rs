//! Finds out whether files could be had again after their deletion: from a build, or from undo.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolyard_registry::{Coverage, ProjectFiles, Site};

use super::build_output::{self, FOLDER_NAMES};
use super::survey::{self, Entry, Kind, Repository};

/// How many files of one target are looked at. More than that need approval.
const MAX_FILES: usize = 50_000;
/// How many levels of folders that are named like build output, and are none, are looked into.
const MAX_ROUNDS: usize = 6;
/// How often one command has a repository listed.
const MAX_REPOSITORY_LOOKS: usize = 8;

/// The project, where a command sees it.
pub(super) struct Project {
    pub folder: PathBuf,
    pub files: Arc<dyn ProjectFiles>,
}

/// What is known of the ways to get the files of one site back.
pub(super) struct Recovery<'a> {
    site: &'a dyn Site,
    project: Option<Project>,
    repositories: Vec<Repository>,
    repository_looks: usize,
    /// Whether undo would see the change that is being weighed. If not, what it has saved does not count.
    pub(super) is_seen_by_undo: bool,
}

impl<'a> Recovery<'a> {
    pub(super) fn new(site: &'a dyn Site, project: Option<Project>) -> Self {
        Self { site, project, repositories: Vec::new(), repository_looks: 0, is_seen_by_undo: true }
    }

    /// Whether undo is tracking the project, and this path is in it.
    pub(super) async fn tracks(&self, path: &Path) -> bool {
        let Some(project) = self.project.as_ref().filter(|project| path.starts_with(&project.folder)) else {
            return false;
        };
        self.coverage(std::slice::from_ref(&project.folder)).await == [Coverage::Saved]
    }

    /// Whether each of these entries, with all that is below it, is build output or is saved by undo.
    pub(super) async fn recovers(&mut self, mut entries: Vec<Entry>) -> bool {
        for _ in 0..MAX_ROUNDS {
            if entries.len() > MAX_FILES {
                return false;
            }
            let others = self.without_build_output(entries).await;
            let paths: Vec<PathBuf> = others.iter().map(|entry| entry.path.clone()).collect();
            let coverages = self.coverage(&paths).await;
            let mut folders = Vec::new();
            for (entry, coverage) in others.into_iter().zip(coverages) {
                match (coverage, entry.kind) {
                    (Coverage::Saved, Kind::Folder) => folders.push(entry.path),
                    (Coverage::Saved, _) => {}
                    _ if self.is_build_output_by_project_rules(&entry).await => {}
                    _ => return false,
                }
            }
            if folders.is_empty() {
                return true;
            }
            let Some(inner_entries) = survey::list(self.site, &folders, FOLDER_NAMES).await else { return false };
            entries = inner_entries;
        }
        false
    }

    /// Leaves out the entries that are build output by the rules of the Git repository that holds them.
    async fn without_build_output(&mut self, entries: Vec<Entry>) -> Vec<Entry> {
        let mut others = Vec::new();
        for entry in entries {
            let candidates = build_output::candidates(&entry);
            let repository = if candidates.is_empty() { None } else { self.repository_holding(&entry.path).await };
            if !repository.is_some_and(|repository| candidates.iter().any(|path| repository.ignores(path))) {
                others.push(entry);
            }
        }
        others
    }

    async fn repository_holding(&mut self, path: &Path) -> Option<&Repository> {
        let is_known = self.repositories.iter().any(|repository| repository.holds(path));
        if !is_known && self.repository_looks < MAX_REPOSITORY_LOOKS {
            self.repository_looks += 1;
            self.repositories.extend(survey::repository_of(self.site, path.parent()?).await);
        }
        self.repositories.iter().rev().find(|repository| repository.holds(path))
    }

    /// Whether an entry is build output in a project that has ignore rules but no Git, as a copy in a sandbox may.
    async fn is_build_output_by_project_rules(&self, entry: &Entry) -> bool {
        // Where Git has answered, it knows better: it also knows the ignored files that were added by force.
        if self.repositories.iter().any(|repository| repository.holds(&entry.path)) {
            return false;
        }
        // A folder that only a copy has is unknown on the host, so a name inside it has to show that it is a folder.
        let is_folder = |path: &PathBuf| entry.kind == Kind::Folder || *path != entry.path;
        let probe = |path: PathBuf| if is_folder(&path) { path.join("any") } else { path };
        let probes: Vec<PathBuf> = build_output::candidates(entry).into_iter().map(probe).collect();
        self.coverage(&probes).await.contains(&Coverage::Ignored)
    }

    /// What undo says of each path. One outside the project is not saved.
    async fn coverage(&self, paths: &[PathBuf]) -> Vec<Coverage> {
        let mut coverages = vec![Coverage::Unsaved; paths.len()];
        let Some(project) = &self.project else { return coverages };
        let inside = paths.iter().enumerate().filter_map(|(index, path)| {
            let relative = path.strip_prefix(&project.folder).ok()?;
            Some((index, relative.to_owned()))
        });
        let (indices, relative_paths): (Vec<usize>, Vec<PathBuf>) = inside.unzip();
        if !relative_paths.is_empty() {
            for (index, coverage) in indices.into_iter().zip(project.files.coverage(&relative_paths).await) {
                if self.is_seen_by_undo || coverage != Coverage::Saved {
                    coverages[index] = coverage;
                }
            }
        }
        coverages
    }
}

//! Looks at the paths of a command where it would run, to find out what would really be lost.
//!
//! A use of a path needs no approval if the sandbox prevents it, if undo can take it back, or if it deletes what is
//! missing, is build output, or has been approved before. A `.git` is never one of those.

mod build_output;
mod recovery;
mod survey;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use toolyard_registry::{CommandCheck, Host, ProjectFiles, Site};

use self::recovery::{Project, Recovery};
use self::survey::{Entry, Kind, Resolved};
use super::class::Class;
use super::concern::{Action, Concern, Drift, Selection, Target};
use super::grants::Granted;
use super::risks::Risks;

/// Adds to `risks` those of the concerns that are real.
pub(super) async fn weigh(
    concerns: &[Concern],
    command: &CommandCheck,
    host: &Host,
    granted: &Granted,
    risks: &mut Risks,
) {
    let project = command.site().and_then(Site::project).zip(host.service::<Arc<dyn ProjectFiles>>());
    let project = project.map(|(folder, files)| Project { folder: folder.into(), files });
    let recovery = command.site().map(|site| Recovery::new(site, project));
    let mut scales = Scales { command, granted, recovery, risks };

    let targets: Vec<&Target> = concerns.iter().filter_map(|concern| concern.target.as_ref()).collect();
    let mut all_resolved = resolve(command, &targets).await.into_iter();
    for concern in concerns {
        let resolved = concern.target.as_ref().and_then(|_| all_resolved.next());
        scales.weigh(concern, resolved).await;
    }
}

/// Finds out what each target means. The list is empty if that has failed.
async fn resolve(command: &CommandCheck, targets: &[&Target]) -> Vec<Resolved> {
    match command.site() {
        Some(_) if targets.is_empty() => Vec::new(),
        Some(site) => survey::resolve(site, targets).await.unwrap_or_default(),
        None => targets.iter().map(|target| resolve_by_text(target)).collect(),
    }
}

/// Takes a target at its word, for a tool whose files the guard cannot look at. Only an earlier answer can excuse it.
fn resolve_by_text(target: &Target) -> Resolved {
    let path = Path::new(&target.directory).join(&target.path);
    let is_unsure = target.selection != Selection::Itself || target.path.contains(['*', '?', '[']) || climbs(&path);
    Resolved { entries: vec![Entry { kind: Kind::Folder, path }], git_store: None, is_unsure }
}

/// Whether a path has a `..`, so that its start does not say where it is.
fn climbs(path: &Path) -> bool {
    path.components().any(|component| component == Component::ParentDir)
}

struct Scales<'a> {
    command: &'a CommandCheck,
    granted: &'a Granted,
    recovery: Option<Recovery<'a>>,
    risks: &'a mut Risks,
}

impl Scales<'_> {
    async fn weigh(&mut self, concern: &Concern, resolved: Option<Resolved>) {
        let git_store = resolved.as_ref().and_then(|resolved| resolved.git_store.as_ref());
        if let Some(store) = git_store.filter(|store| concern.action == Action::Delete && self.can_change(store)) {
            self.risks.add_deletion(Class::GitDelete, vec![store.clone()]);
        }
        let Some(class) = concern.class else { return };
        if let Some(recovery) = &mut self.recovery {
            recovery.is_seen_by_undo = !concern.may_outlive_call;
        }
        let entries = resolved.filter(|resolved| !resolved.is_unsure && concern.drift < Drift::Anything);
        let entries = entries.map(|resolved| resolved.entries);
        let selection = concern.target.as_ref().map(|target| &target.selection);

        match (concern.action, entries) {
            (_, Some(entries)) if class == Class::GitLoss => {
                let only_ignored_files = selection == Some(&Selection::Ignored);
                let is_tracked = only_ignored_files || self.tracks_directory_of(concern).await;
                if !is_tracked || !self.recovers(&entries).await {
                    self.risks.add_class(class);
                }
            }
            (_, None) if class == Class::GitLoss => self.risks.add_class(class),
            (Action::Delete, Some(entries)) => self.weigh_deletion(class, concern.drift, entries).await,
            (Action::Delete, None) => self.risks.add_unsure_deletion(class),
            (action, Some(entries)) if self.is_harmless_write(action, &entries).await => {}
            _ => self.risks.add_class(class),
        }
    }

    async fn weigh_deletion(&mut self, class: Class, drift: Drift, mut entries: Vec<Entry>) {
        // A glob is also taken literally, in case it was quoted. If it has matches, that reading does not count.
        let has_matches = entries.iter().any(|entry| entry.kind != Kind::Missing);
        entries.retain(|entry| self.can_change(&entry.path) && !self.granted.covers_deletion(&entry.path));
        // Where an earlier part of the command may make a path, only its name can say what it will hold.
        let stays_missing = |entry: &Entry| drift == Drift::None || build_output::has_folder_name(&entry.path);
        entries.retain(|entry| entry.kind != Kind::Missing || !(has_matches || stays_missing(entry)));

        let is_yet_to_be_made = entries.iter().any(|entry| entry.kind == Kind::Missing);
        if is_yet_to_be_made || !self.recovers(&entries).await {
            self.risks.add_deletion(class, entries.into_iter().map(|entry| entry.path).collect());
        }
    }

    async fn is_harmless_write(&mut self, action: Action, entries: &[Entry]) -> bool {
        for entry in entries {
            let is_harmless = match entry.kind {
                // A write goes to wherever the link leads.
                Kind::Link => false,
                _ if !self.can_change(&entry.path) => true,
                _ if action == Action::Tamper => false,
                _ => self.tracks(&entry.path).await && self.recovers(std::slice::from_ref(entry)).await,
            };
            if !is_harmless {
                return false;
            }
        }
        true
    }

    /// Whether the command's sandbox lets it change this path, or something below it.
    fn can_change(&self, path: &Path) -> bool {
        let Some(folders) = &self.command.writable_folders else { return true };
        climbs(path)
            || folders.iter().map(PathBuf::from).any(|folder| path.starts_with(&folder) || folder.starts_with(path))
    }

    async fn tracks_directory_of(&self, concern: &Concern) -> bool {
        match &concern.target {
            Some(target) => self.tracks(Path::new(&target.directory)).await,
            None => false,
        }
    }

    async fn tracks(&self, path: &Path) -> bool {
        match &self.recovery {
            Some(recovery) => !climbs(path) && recovery.tracks(path).await,
            None => false,
        }
    }

    /// Whether nothing is lost for good with these entries.
    async fn recovers(&mut self, entries: &[Entry]) -> bool {
        let present: Vec<Entry> = entries.iter().filter(|entry| entry.kind != Kind::Missing).cloned().collect();
        match &mut self.recovery {
            Some(recovery) => recovery.recovers(present).await,
            None => present.is_empty(),
        }
    }
}

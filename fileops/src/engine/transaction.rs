//! Applies a V4A patch. The whole patch is first simulated on the host, so nothing is written unless all of it fits.

use std::collections::HashMap;

use super::changes::{ChangeSet, EditedFile, TextChange};
use super::edit::check_input_size;
use super::error::{FileError, FileErrorKind};
use super::files::{Files, Typed, compute};
use super::hunks::{Attempt, hunks_refused};
use super::locked::{EditedText, LockedFiles, Plan};
use super::notice::Notice;
use crate::formats::names::fold;
use crate::formats::text::{self, Format};
use crate::fuzzy::Strategy;
use crate::remote::commit::Step;
use crate::remote::snapshot::{PathKind, Snapshot, path_below};
use crate::v4a::{self, Hunk, Operation};

const MAX_FILES: usize = 500;

impl Files {
    /// Applies a [V4A patch](crate::v4a) to all its files, or to none.
    ///
    /// If the patch does not fit, the error is that of its first fault, and [`FileError::others`] has all the rest.
    pub async fn apply_patch(&self, patch: impl Into<String>) -> Result<ChangeSet, FileError> {
        let patch = patch.into();
        let size = patch.len();
        check_input_size(size)?;
        let operations = compute(size, move || v4a::parse(&patch)).await?.map_err(|cause| {
            FileError::new(FileErrorKind::InvalidEdit, format!("Nothing was changed. In {cause}.")).with_source(cause)
        })?;
        self.apply_operations(operations, size).await
    }

    /// Applies a patch that has been parsed from a text of `size` bytes.
    pub(crate) async fn apply_operations(
        &self,
        operations: Vec<Operation>,
        size: usize,
    ) -> Result<ChangeSet, FileError> {
        let paths = paths_named_by(&operations)?;
        let planned_paths = paths.clone();
        self.edit(&paths, size, move |locked| plan(locked, &planned_paths, &operations)).await
    }
}

/// Returns the distinct paths of a patch, sorted.
fn paths_named_by(operations: &[Operation]) -> Result<Vec<String>, FileError> {
    let mut paths = Vec::new();
    for operation in operations {
        match operation {
            Operation::Add { path, .. } | Operation::Delete { path } => paths.push(path.clone()),
            Operation::Update { path, move_to, .. } => {
                paths.push(path.clone());
                paths.extend(move_to.clone());
            }
        }
    }
    if paths.len() > MAX_FILES {
        let message = format!("A patch may name {MAX_FILES} files at most. Send it in parts.");
        return Err(FileError::new(FileErrorKind::TooLarge, message));
    }
    paths.sort_unstable();
    paths.dedup();
    Ok(paths)
}

/// Plans a patch. `paths` is sorted, and `locked` has a snapshot of each.
fn plan(locked: &LockedFiles, paths: &[String], operations: &[Operation]) -> Result<Plan, FileError> {
    let index_of = |path: &String| paths.partition_point(|other| other < path);
    let snapshot_of = |path: &String| &locked.snapshots[index_of(path)];
    let mut simulation = Simulation::new(locked);
    // The simulation goes on after a fault, so that one refusal can name them all.
    let mut faults = Vec::new();
    for operation in operations {
        match operation {
            Operation::Add { path, content } => faults.extend(simulation.add(snapshot_of(path), content).err()),
            Operation::Delete { path } => faults.extend(simulation.delete(snapshot_of(path)).err()),
            Operation::Update { path, move_to, hunks } => {
                let place = snapshot_of(path);
                let index = match simulation.existing(place) {
                    Ok(index) => index,
                    Err(fault) => {
                        faults.push(fault);
                        continue;
                    }
                };
                faults.extend(simulation.update(index, place, hunks).err());
                let Some(move_to) = move_to.as_ref().filter(|move_to| *move_to != path) else { continue };
                let mut destination = snapshot_of(move_to);
                if destination.entry == place.entry {
                    // A move to another spelling of the file's own name means that spelling.
                    destination = locked.as_typed.get(&index_of(move_to)).unwrap_or(destination);
                }
                faults.extend(simulation.rename(index, place, destination).err());
            }
        }
    }
    match faults.into_iter().reduce(FileError::and) {
        Some(error) => Err(error),
        None => simulation.finish(),
    }
}

/// A file that the patch touches.
struct File<'a> {
    /// Where it was found, or where it is added.
    origin: &'a Snapshot,
    is_added: bool,
    /// Its name by now. It has none once it is deleted.
    name: Option<&'a str>,
    /// Its text, once the patch has set it.
    text: Option<TextChange>,
    cells: Option<TextChange>,
    format: Format,
}

impl<'a> File<'a> {
    fn found_at(origin: &'a Snapshot) -> Self {
        let name = Some(origin.entry.as_str());
        Self { origin, is_added: false, name, text: None, cells: None, format: Format::default() }
    }
}

/// A change in which names exist. These keep the patch's order, since one can make room for the next.
enum NameChange {
    /// The file with this index is added. Its step is made last, when its text is final.
    Add(usize),
    RemoveOrRename(Step),
}

/// The files as they would be after the operations so far.
struct Simulation<'a> {
    locked: &'a LockedFiles,
    files: Vec<File<'a>>,
    /// For each name that the patch has touched, the index of the file that has it by now, if one does.
    names: HashMap<&'a str, Option<usize>>,
    name_changes: Vec<NameChange>,
    strategy: Strategy,
    notices: Vec<Notice>,
}

impl<'a> Simulation<'a> {
    fn new(locked: &'a LockedFiles) -> Self {
        Self {
            locked,
            files: Vec::new(),
            names: HashMap::new(),
            name_changes: Vec::new(),
            strategy: Strategy::Exact,
            notices: Vec::new(),
        }
    }

    /// Returns the index of the file that has this name by now.
    fn existing(&mut self, place: &'a Snapshot) -> Result<usize, FileError> {
        if let Some(index) = self.names.get(place.entry.as_str()) {
            return index.ok_or_else(|| FileError::not_found(place));
        }
        if !place.is_link() && place.kind != PathKind::File {
            return Err(FileError::obstacle(place).unwrap_or_else(|| FileError::not_found(place)));
        }
        self.locked.check_no_other_writer(place)?;
        Ok(self.enter(File::found_at(place)))
    }

    fn enter(&mut self, file: File<'a>) -> usize {
        let index = self.files.len();
        self.names.insert(&file.origin.entry, Some(index));
        self.files.push(file);
        index
    }

    /// Fails unless a file can be given this name. `moving` is the name that the file gives up for it, if any.
    fn check_vacant(&self, place: &Snapshot, moving: Option<&str>) -> Result<(), FileError> {
        let is_taken = match self.names.get(place.entry.as_str()) {
            Some(file) => file.is_some(),
            None => place.kind == PathKind::File || place.is_link(),
        };
        if is_taken {
            let predicate = "already exists, so nothing was changed. Update it, or delete it first";
            return Err(FileError::about(FileErrorKind::AlreadyExists, place, predicate));
        }
        for other in self.names.iter().filter(|(_, file)| file.is_some()).map(|(name, _)| *name) {
            let problem = if path_below(other, &place.entry).is_some() || path_below(&place.entry, other).is_some() {
                "cannot both be files, since one lies inside the other"
            } else if Some(other) != moving && would_be_twins(place, other) {
                "spell one name in two ways that look the same"
            } else {
                continue;
            };
            let predicate = format!("and {other} {problem}, so nothing was changed");
            return Err(FileError::about(FileErrorKind::InvalidEdit, place, predicate));
        }
        match FileError::obstacle(place) {
            Some(obstacle) if !place.is_link() => Err(obstacle),
            _ => Ok(()),
        }
    }

    fn add(&mut self, place: &'a Snapshot, content: &str) -> Result<(), FileError> {
        self.check_vacant(place, None)?;
        let text = TextChange { before: String::new(), after: content.to_owned() };
        let index = self.enter(File { is_added: true, text: Some(text), ..File::found_at(place) });
        self.name_changes.push(NameChange::Add(index));
        Ok(())
    }

    fn delete(&mut self, place: &'a Snapshot) -> Result<(), FileError> {
        let index = self.existing(place)?;
        let file = &mut self.files[index];
        file.name = None;
        let is_as_fetched = file.text.is_none() && file.origin.entry == place.entry && !file.origin.is_link();
        let old = file.origin.bytes.clone().filter(|_| is_as_fetched);
        self.names.insert(&place.entry, None);
        self.name_changes.push(NameChange::RemoveOrRename(Step::Remove { path: place.entry.clone(), old }));
        Ok(())
    }

    fn rename(&mut self, index: usize, from: &'a Snapshot, to: &'a Snapshot) -> Result<(), FileError> {
        if from.entry == to.entry {
            return Ok(());
        }
        self.check_vacant(to, Some(&from.entry))?;
        let policy = &self.locked.policy;
        if policy.is_secret(self.files[index].origin) && !policy.is_secret(to) {
            let predicate = "may hold secrets, and that name would expose them. Ask the user";
            return Err(FileError::about(FileErrorKind::Protected, from, predicate));
        }
        self.files[index].name = Some(&to.entry);
        self.names.insert(&from.entry, None);
        self.names.insert(&to.entry, Some(index));
        let step = Step::Rename { from: from.entry.clone(), to: to.entry.clone() };
        self.name_changes.push(NameChange::RemoveOrRename(step));
        Ok(())
    }

    fn update(&mut self, index: usize, place: &Snapshot, hunks: &[Hunk]) -> Result<(), FileError> {
        if hunks.is_empty() {
            return Ok(());
        }
        let locked = self.locked;
        let origin = self.files[index].origin;
        if self.files[index].text.is_none() {
            self.check_only_name(origin)?;
            let (before, format) = locked.text(origin)?;
            self.files[index].text = Some(TextChange { after: before.clone(), before });
            self.files[index].format = format;
        }
        let file = &mut self.files[index];
        let text = file.text.get_or_insert_default();
        let is_as_stored = file.is_added || text.before == text.after;
        let apply = |current: &str| match v4a::apply(current, hunks) {
            Ok(mut applied) => Ok((std::mem::take(&mut applied.text), applied)),
            Err(error) => {
                let stored = if is_as_stored { current } else { &text.before };
                Err(hunks_refused(locked, origin, &place.path, Attempt { stored, current, hunks }, error))
            }
        };
        let EditedText { text: after, cells, outcome: applied } = locked.edit_text(origin, &text.after, apply)?;
        let matched_text = cells.as_ref().map_or(&text.after, |cells| &cells.before);
        self.notices.extend(locked.forgiven_words(origin, matched_text, &applied.forgiven));
        text.after = after;
        match (&mut file.cells, cells) {
            (Some(earlier), Some(later)) => earlier.after = later.after,
            (earlier, later) => *earlier = later.filter(|_| !file.is_added),
        }

        self.strategy = self.strategy.max(applied.strategy);
        for warning in &applied.warnings {
            self.notices.push(Notice::Hunk { path: place.path.clone(), warning: warning.to_string() });
        }
        Ok(())
    }

    /// Fails if the patch has already edited this file under another name, since one edit would overwrite the other.
    fn check_only_name(&self, origin: &Snapshot) -> Result<(), FileError> {
        let is_same_file =
            |other: &Snapshot| other.target == origin.target || (origin.links > 1 && other.inode == origin.inode);
        let mut edited = self.files.iter().filter(|file| !file.is_added && file.text.is_some());
        let Some(other) = edited.find(|file| is_same_file(file.origin)) else { return Ok(()) };
        let predicate = format!("and {} are one file, so nothing was changed. Update it under one name", origin.path);
        Err(FileError::about(FileErrorKind::InvalidEdit, other.origin, predicate))
    }

    /// Returns the steps: first new content for existing files, under their old names, and then the changes of name.
    fn steps(&mut self) -> Result<Vec<Step>, FileError> {
        let locked = self.locked;
        let mut steps = Vec::new();
        for file in self.files.iter().filter(|file| !file.is_added) {
            let Some(text) = file.text.as_ref().filter(|text| text.before != text.after) else { continue };
            let new = locked.encode(file.origin, file.format, text, Typed::Parts, &mut self.notices)?;
            steps.push(Step::replace(file.origin, locked.bytes(file.origin)?, new));
        }
        for change in &self.name_changes {
            match change {
                NameChange::RemoveOrRename(step) => steps.push(step.clone()),
                NameChange::Add(index) => {
                    let file = &self.files[*index];
                    // To delete a file and add it again is to overwrite it, so the checks see what it held.
                    let (before, _) = file.origin.bytes.as_deref().and_then(text::decode).unwrap_or_default();
                    let after = file.text.as_ref().map(|text| text.after.clone()).unwrap_or_default();
                    let text = TextChange { before, after };
                    let new = locked.encode(file.origin, file.format, &text, Typed::WholeFile, &mut self.notices)?;
                    steps.push(Step::Create { path: file.origin.entry.clone(), new });
                }
            }
        }
        Ok(steps)
    }

    fn finish(mut self) -> Result<Plan, FileError> {
        let steps = self.steps()?;
        if steps.is_empty() {
            let message = "The patch changes nothing: the files already hold its new text.";
            return Err(FileError::new(FileErrorKind::InvalidEdit, message));
        }
        let edited = |file: File<'_>| {
            let is_deleted_file = file.name.is_none() && !file.is_added && !file.origin.is_link();
            EditedFile {
                from: (!file.is_added).then(|| file.origin.entry.clone()),
                to: file.name.map(str::to_owned),
                text: file.text,
                cells: file.cells,
                deleted_bytes: file.origin.bytes.clone().filter(|_| is_deleted_file),
                is_secret: self.locked.policy.is_secret(file.origin),
            }
        };
        let files = self.files.into_iter().map(edited).collect();
        Ok(Plan { steps, files, strategy: Some(self.strategy), notices: self.notices, ..Plan::default() })
    }
}

/// Whether a new path and another of the same patch part ways at two names that look the same.
fn would_be_twins(place: &Snapshot, other: &str) -> bool {
    if place.kind != PathKind::Missing || (place.entry.is_ascii() && other.is_ascii()) {
        return false;
    }
    let mut pairs = place.entry.split('/').zip(other.split('/'));
    let parting = pairs.find(|(name, other_name)| name != other_name);
    parting.is_some_and(|(name, other_name)| fold(name) == fold(other_name))
}

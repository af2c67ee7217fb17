//! Plays a V4A patch through on the host, so that nothing is written unless all of it fits.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use toolyard_protocol::{ToolError, tool_error};

use super::edit::{Plan, Site};
use super::patch::{note_forgiven, with_excerpts};
use super::unified::Diff;
use crate::formats::lint::lint;
use crate::formats::text::{self, Format};
use crate::fuzzy::{Reason, Refusal, Strategy};
use crate::remote::{Kind, Snapshot, Step};
use crate::v4a::{self, Hunk, HunkFailure, Operation};

const MAX_FILES: usize = 500;

/// The distinct paths that a patch names.
pub(super) fn paths(operations: &[Operation]) -> Result<Vec<String>, ToolError> {
    let mut paths: Vec<&String> = Vec::new();
    for operation in operations {
        match operation {
            Operation::Add { path, .. } | Operation::Delete { path } => paths.push(path),
            Operation::Update { path, move_to, .. } => paths.extend([path].into_iter().chain(move_to)),
        }
    }
    if paths.len() > MAX_FILES {
        return Err(tool_error(format!("A patch may name {MAX_FILES} files at most. Send it in parts.")));
    }
    paths.sort_unstable();
    paths.dedup();
    Ok(paths.into_iter().cloned().collect())
}

/// `paths` is sorted, and the site has a snapshot of each.
pub(super) fn plan(site: &Site, paths: &[String], operations: &[Operation]) -> Result<Plan, ToolError> {
    let at = |path: &String| &site.snapshots[paths.partition_point(|other| other < path)];
    let mut play = Play {
        site,
        files: Vec::new(),
        names: HashMap::new(),
        moves: Vec::new(),
        strategy: Strategy::Exact,
        forgiven: Vec::new(),
    };
    for operation in operations {
        match operation {
            Operation::Add { path, content } => play.add(at(path), content)?,
            Operation::Delete { path } => play.delete(at(path))?,
            Operation::Update { path, move_to, hunks } => {
                play.update(at(path), hunks)?;
                move_to.iter().try_for_each(|destination| play.rename(at(path), at(destination)))?;
            }
        }
    }
    play.finish()
}

/// A file that the patch touches.
struct File<'a> {
    /// Where it was found, or where it is added.
    origin: &'a Snapshot,
    added: bool,
    /// Its name by now; none once it is deleted.
    name: Option<&'a str>,
    text: Option<Text>,
}

struct Text {
    before: String,
    after: String,
    format: Format,
}

/// A change of names. These keep the patch's order, since one can make room for the next.
enum Move {
    Add(usize),
    Other(Step),
}

struct Play<'a> {
    site: &'a Site,
    files: Vec<File<'a>>,
    /// The file that each touched name holds by now.
    names: HashMap<&'a str, Option<usize>>,
    moves: Vec<Move>,
    strategy: Strategy,
    forgiven: Vec<String>,
}

impl<'a> Play<'a> {
    fn existing(&mut self, place: &'a Snapshot) -> Result<usize, ToolError> {
        let gone = || tool_error(format!("File not found: {}. Nothing was changed.", place.path));
        if let Some(index) = self.names.get(place.entry.as_str()) {
            return index.ok_or_else(gone);
        }
        if !place.is_link() && place.kind != Kind::File {
            return Err(place.obstacle().map_or_else(gone, tool_error));
        }
        self.site.check_fresh(place, None)?;
        Ok(self.enter(File { origin: place, added: false, name: Some(&place.entry), text: None }))
    }

    fn enter(&mut self, file: File<'a>) -> usize {
        self.names.insert(&file.origin.entry, Some(self.files.len()));
        self.files.push(file);
        self.files.len() - 1
    }

    fn check_vacant(&self, place: &Snapshot) -> Result<(), ToolError> {
        let taken =
            self.names.get(place.entry.as_str()).map_or(place.kind == Kind::File || place.is_link(), Option::is_some);
        if taken {
            return Err(tool_error(format!(
                "{} already exists, so nothing was changed. Update it, or delete it first.",
                place.path
            )));
        }
        let is_inside = |name: &str| name.strip_prefix(&place.entry).is_some_and(|rest| rest.starts_with('/'));
        let holds = |name: &str| place.entry.strip_prefix(name).is_some_and(|rest| rest.starts_with('/'));
        if let Some((other, _)) =
            self.names.iter().find(|(name, file)| file.is_some() && (is_inside(name) || holds(name)))
        {
            return Err(tool_error(format!(
                "{} and {other} cannot both be files, since one lies inside the other, so nothing was changed.",
                place.path
            )));
        }
        place.obstacle().filter(|_| !place.is_link()).map_or(Ok(()), |obstacle| Err(tool_error(obstacle)))
    }

    fn add(&mut self, place: &'a Snapshot, content: &str) -> Result<(), ToolError> {
        self.check_vacant(place)?;
        let text = Some(Text { before: String::new(), after: content.to_owned(), format: Format::default() });
        let index = self.enter(File { origin: place, added: true, name: Some(&place.entry), text });
        self.moves.push(Move::Add(index));
        Ok(())
    }

    fn delete(&mut self, place: &'a Snapshot) -> Result<(), ToolError> {
        let index = self.existing(place)?;
        let File { origin, added, name, .. } = &mut self.files[index];
        let untouched = !*added && origin.entry == place.entry && !origin.is_link();
        let old = origin.bytes.clone().filter(|_| untouched);
        *name = None;
        self.names.insert(&place.entry, None);
        self.moves.push(Move::Other(Step::Remove { path: place.entry.clone(), old }));
        Ok(())
    }

    fn rename(&mut self, from: &'a Snapshot, to: &'a Snapshot) -> Result<(), ToolError> {
        let index = self.existing(from)?;
        if from.entry == to.entry {
            return Ok(());
        }
        self.check_vacant(to)?;
        if self.site.policy.is_secret(self.files[index].origin) && !self.site.policy.is_secret(to) {
            return Err(tool_error(format!(
                "{} may hold secrets, and that name would expose them. Ask the user.",
                from.path
            )));
        }
        self.files[index].name = Some(&to.entry);
        self.names.extend([(from.entry.as_str(), None), (to.entry.as_str(), Some(index))]);
        self.moves.push(Move::Other(Step::Rename { from: from.entry.clone(), to: to.entry.clone() }));
        Ok(())
    }

    fn update(&mut self, place: &'a Snapshot, hunks: &[Hunk]) -> Result<(), ToolError> {
        let index = self.existing(place)?;
        if hunks.is_empty() {
            return Ok(());
        }
        let (site, origin) = (self.site, self.files[index].origin);
        let mut text = match self.files[index].text.take() {
            Some(text) => text,
            None => self.first_text(origin)?,
        };
        let applied = v4a::apply(&text.after, hunks).map_err(|error| {
            let matched = matches!(
                error.failure,
                HunkFailure::Elsewhere(_) | HunkFailure::Refused(Refusal { reason: Reason::Ambiguous(_), .. })
            );
            let message = tool_error(format!("Nothing was changed. In {}, {error}.", place.path));
            with_excerpts(message, site, origin, matched, error.failure.excerpts())
        })?;
        let forgiven = applied.forgiven.iter().filter(|_| !site.policy.is_secret(origin));
        self.forgiven.extend(forgiven.map(|line| format!("{}:{}", origin.target, line.text)));
        self.strategy = self.strategy.max(applied.strategy);
        text.after = applied.text;
        self.files[index].text = Some(text);
        Ok(())
    }

    /// Edits through two names of one file would overwrite each other.
    fn first_text(&self, origin: &Snapshot) -> Result<Text, ToolError> {
        let is_same =
            |other: &Snapshot| other.target == origin.target || (origin.links > 1 && other.inode == origin.inode);
        if let Some(other) = self.files.iter().find(|file| !file.added && file.text.is_some() && is_same(file.origin)) {
            let both = format!("{} and {}", other.origin.path, origin.path);
            return Err(tool_error(format!("{both} are one file, so nothing was changed. Update it under one name.")));
        }
        let (before, format) = self.site.text(origin)?;
        Ok(Text { after: before.clone(), before, format })
    }

    fn steps(&self) -> Result<Vec<Step>, ToolError> {
        let encode = |file: &File| {
            let Some(Text { before, after, format }) = &file.text else { return Ok(Default::default()) };
            // A file that is deleted and added again is overwritten all the same.
            let replaced = file.origin.bytes.as_deref().filter(|_| file.added).and_then(text::decode);
            self.site.encode(&file.origin.path, *format, replaced.as_ref().map_or(before, |(text, _)| text), after)
        };
        let mut steps = Vec::new();
        for file in
            self.files.iter().filter(|file| !file.added && file.text.as_ref().is_some_and(|x| x.before != x.after))
        {
            let (path, links) = (file.origin.target.clone(), file.origin.links);
            steps.push(Step::Replace { path, old: self.site.bytes(file.origin)?.clone(), new: encode(file)?, links });
        }
        for change in &self.moves {
            steps.push(match change {
                Move::Add(index) => {
                    Step::Create { path: self.files[*index].origin.entry.clone(), new: encode(&self.files[*index])? }
                }
                Move::Other(step) => step.clone(),
            });
        }
        Ok(steps)
    }

    fn finish(self) -> Result<Plan, ToolError> {
        let steps = self.steps()?;
        if steps.is_empty() {
            return Err(tool_error("The patch changes nothing: the files already hold its new text."));
        }
        let (mut diff, mut lints) = (Diff::default(), Map::new());
        let (mut modified, mut created, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for file in &self.files {
            let from = (!file.added).then_some(file.origin.entry.as_str());
            let removed = file
                .origin
                .bytes
                .as_deref()
                .filter(|_| file.name.is_none() && !file.origin.is_link())
                .and_then(text::decode);
            let (old, new) = match (&file.text, &removed) {
                _ if self.site.policy.is_secret(file.origin) => ("", ""),
                (_, Some((text, _))) => (text.as_str(), ""),
                (Some(text), None) => (text.before.as_str(), text.after.as_str()),
                (None, None) => ("", ""),
            };
            diff.add(from, file.name, old, new);
            if let (Some(name), Some(text)) = (file.name, &file.text) {
                lints.insert(name.to_owned(), json!(lint(name, from.map(|_| text.before.as_str()), &text.after)));
            }
            if from != file.name {
                created.extend(file.name);
                deleted.extend(from);
            }
            for name in from.into_iter().chain(file.name) {
                if !modified.contains(&name) {
                    modified.push(name);
                }
            }
        }
        let mut reply = json!({"success": true, "diff": diff.finish(), "files_modified": modified});
        for (field, names) in
            [("files_created", created), ("files_deleted", deleted)].into_iter().filter(|x| !x.1.is_empty())
        {
            reply[field] = names.into();
        }
        reply["lint"] = Value::Object(lints);
        reply["strategy"] = json!(self.strategy);
        note_forgiven(&mut reply, self.forgiven);
        Ok(Plan { steps, reply, authored: None })
    }
}

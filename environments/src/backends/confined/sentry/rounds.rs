//! What the sentry does each time that it looks. All of it blocks.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::plan::{Moment, Plan, Planner};
use super::view::View;
use super::watch::{Change, Watch};
use crate::backends::confined::calls::Calls;
use crate::backends::confined::git::disarm::Disarmer;
use crate::backends::confined::git::placeholders::is_placeholder;
use crate::backends::confined::git::program::Git;
use crate::backends::confined::git::survey::{Repositories, Survey};
use crate::backends::confined::hidden::bound_sockets;
use crate::backends::confined::layout::{Layout, real};
use crate::backends::confined::namespaces::Cover;

/// How long a plan is believed if no change is heard of. Not every change can be heard.
pub(super) const PLAN_LIFETIME: Duration = Duration::from_secs(1);
/// How often in a row a covered path may be replaced while it is being covered again.
const MAX_RESTORATIONS: usize = 200;
/// The host's sockets are listed again only after this many times as long as the last listing took.
const PAUSE_BETWEEN_LISTINGS: u32 = 40;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// What the sentry works with.
pub(in super::super) struct Equipment {
    pub(in super::super) layout: Arc<Layout>,
    pub(in super::super) view: View,
    pub(in super::super) git: Option<Git>,
    pub(in super::super) repositories: Repositories,
    pub(in super::super) calls: Arc<Calls>,
}

pub(super) struct Rounds {
    equipment: Equipment,
    pub(super) watch: Watch,
    plan: Plan,
    /// When the plan was made, or `None` if something that it rests on has changed since.
    planned_at: Option<Instant>,
    /// The changes that have been heard of and not yet acted on.
    changes: Vec<(PathBuf, Change)>,
    /// The files of Git's settings that have been uncovered while commands were running. One may have opened such a
    /// file then, and can write to it for as long as it runs.
    exposed: BTreeSet<PathBuf>,
    /// Those of the exposed files from which settings have had to be taken.
    tainted: BTreeSet<PathBuf>,
    hidden_sockets: BTreeSet<PathBuf>,
    /// The latest listing of the host's sockets, and when the next is due.
    sockets: (BTreeSet<PathBuf>, Instant),
    running_scripts: usize,
    /// Whether anything of the agent's has run since the sandbox was last found idle.
    suspects_commands: bool,
}

impl Rounds {
    pub(super) fn new(equipment: Equipment) -> Self {
        Self {
            equipment,
            watch: Watch::new(),
            plan: Plan::default(),
            planned_at: None,
            changes: Vec::new(),
            exposed: BTreeSet::new(),
            tainted: BTreeSet::new(),
            hidden_sockets: BTreeSet::new(),
            sockets: (BTreeSet::new(), Instant::now()),
            running_scripts: 0,
            suspects_commands: false,
        }
    }

    /// Whether a round at this moment would certainly find nothing to do. This takes a few system calls.
    pub(super) fn is_quiet(&mut self, moment: Moment) -> bool {
        if moment != Moment::AfterScript {
            self.list_sockets();
        }
        self.changes.extend(self.watch.take_changes());
        self.changes.is_empty() && self.has_current_plan() && self.sockets.0 == self.hidden_sockets
    }

    /// Puts back what the host has undone, and takes out what a command has slipped in.
    pub(super) fn make_round(&mut self, moment: Moment) -> io::Result<()> {
        if self.is_quiet(moment) {
            return Ok(());
        }
        // Making a plan runs Git, which takes too long to leave anything uncovered meanwhile.
        self.react()?;
        if !self.has_current_plan() {
            self.make_plan(moment)?;
            self.react()?;
        }
        self.hide_sockets()
    }

    /// Makes the round that needs no new plan, for a change that has just been heard of.
    pub(super) fn react(&mut self) -> io::Result<()> {
        self.restore_covers()?;
        let changes = std::mem::take(&mut self.changes);
        if !changes.is_empty() {
            self.planned_at = None;
        }
        if !self.suspects_commands {
            return Ok(());
        }
        let Equipment { layout, git, calls, .. } = &self.equipment;
        let mut disarmer = Disarmer::new(layout, git.as_ref());
        for path in self.plan.absent.iter().filter(|path| fs::symlink_metadata(path).is_ok() && !is_placeholder(path)) {
            ignore_absence(disarmer.set_aside(path))?;
        }
        for (file, earlier_text) in self.plan.settings.iter().filter(|(file, _)| self.exposed.contains(*file)) {
            // The person's Git copies a file when it changes it, and so can bring back what has been taken out.
            let is_tainted = self.tainted.contains(file) && changes.iter().any(|(path, _)| path == file);
            let is_suspect = is_tainted || had_second_writer(file, &changes);
            if is_suspect && ignore_absence(disarmer.take_back_settings(file, earlier_text))? {
                self.tainted.insert(file.clone());
            }
        }
        disarmer.notes.into_iter().for_each(|note| calls.note(note));
        Ok(())
    }

    /// Makes the last round, after every process of the sandbox has ended.
    pub(super) fn make_last_round(&mut self) -> io::Result<()> {
        self.plan.covers.clear();
        if !self.suspects_commands {
            return Ok(());
        }
        self.react()?;
        self.equipment.repositories.forget_gitlinks();
        self.make_plan(Moment::AfterScript)
    }

    pub(super) fn hears_of_change(&mut self) -> bool {
        self.changes.extend(self.watch.take_changes());
        !self.changes.is_empty()
    }

    pub(super) fn suspects_commands(&self) -> bool {
        self.suspects_commands
    }

    pub(super) fn note_script_started(&mut self) {
        self.running_scripts += 1;
        self.suspects_commands = true;
    }

    pub(super) fn note_script_ended(&mut self) {
        self.running_scripts -= 1;
    }

    /// Whether nothing of the agent's runs. If that was so before a round, whatever changes after it is the person's.
    pub(super) fn is_idle(&mut self) -> bool {
        self.running_scripts == 0 && !self.equipment.view.may_have_survivors()
    }

    pub(super) fn clear_suspicion(&mut self) {
        self.suspects_commands = false;
        self.exposed.clear();
        self.tainted.clear();
    }

    fn has_current_plan(&self) -> bool {
        let is_young = self.planned_at.is_some_and(|made| made.elapsed() < PLAN_LIFETIME);
        is_young && !self.plan.is_provisional && !self.watch.is_deaf()
    }

    fn make_plan(&mut self, moment: Moment) -> io::Result<()> {
        let Equipment { layout, git, repositories, calls, .. } = &mut self.equipment;
        let suspects_commands = self.suspects_commands;
        let still_absent = self.plan.absent.iter().filter(|path| suspects_commands && !is_placeholder(path));
        let mut planner = Planner::new(layout, still_absent.cloned().collect());
        let mut disarmer = Disarmer::new(layout, git.as_ref());
        layout.hidden.iter().for_each(|path| planner.hide(path));
        layout.read_only.iter().for_each(|path| planner.keep_read_only_if_present(path));
        let mut survey =
            Survey { git: git.as_ref(), moment, suspects_commands, planner: &mut planner, disarmer: &mut disarmer };
        let surveyed = repositories.survey(&mut survey);
        disarmer.notes.into_iter().for_each(|note| calls.note(note));
        surveyed?;

        let mut plan = planner.finish();
        let protected = plan.covers.keys().filter(|path| layout.is_writable(path));
        calls.set_protected(protected.cloned().collect());
        // A file that has changed while the plan was being made may already hold what a command slipped in.
        self.changes.extend(self.watch.take_changes());
        for (file, _) in self.changes.iter().filter(|_| suspects_commands) {
            if let (Some(text), Some(earlier_text)) = (plan.settings.get_mut(file), self.plan.settings.get(file)) {
                text.clone_from(earlier_text);
            }
        }
        self.plan = plan;
        self.planned_at = Some(Instant::now());
        self.watch.follow(&self.plan);
        Ok(())
    }

    /// Mounts the covers that are missing, until none has been replaced in the meantime.
    fn restore_covers(&mut self) -> io::Result<()> {
        for _ in 0..MAX_RESTORATIONS {
            let covers = self.plan.covers.iter().map(|(path, cover)| (path.as_path(), *cover));
            let restored = self.equipment.view.restore(covers)?;
            let settings = restored.into_iter().filter(|path| self.plan.settings.contains_key(*path));
            self.exposed.extend(settings.filter(|_| self.suspects_commands).map(Path::to_owned));

            let changes = self.watch.take_changes();
            let uncovers =
                |(path, change): &(PathBuf, Change)| *change == Change::Replaced && self.plan.covers.contains_key(path);
            let is_settled = !changes.iter().any(uncovers);
            self.changes.extend(changes);
            if is_settled {
                return Ok(());
            }
        }
        Err(io::Error::other("a protected path is being replaced over and over"))
    }

    fn list_sockets(&mut self) {
        let started = Instant::now();
        if started >= self.sockets.1 {
            let sockets = bound_sockets();
            let pause = (started.elapsed() * PAUSE_BETWEEN_LISTINGS).min(LONGEST_PAUSE);
            self.sockets = (sockets, started + pause);
        }
    }

    /// Hides every socket that a process of the host listens on, unless the user has asked for it.
    fn hide_sockets(&mut self) -> io::Result<()> {
        let layout = &self.equipment.layout;
        let sockets = self.sockets.0.iter().map(|path| real(path));
        let sockets: Vec<PathBuf> = sockets.filter(|path| !layout.is_lifted(path) && is_socket(path)).collect();
        self.equipment.view.restore(sockets.iter().map(|path| (path.as_path(), Cover::Hidden)))?;
        self.hidden_sockets.clone_from(&self.sockets.0);
        Ok(())
    }
}

/// Whether more happened to a file than the one replacement with which the person's Git changes it.
fn had_second_writer(file: &Path, changes: &[(PathBuf, Change)]) -> bool {
    let count = |wanted: Change| changes.iter().filter(|(path, change)| path == file && *change == wanted).count();
    count(Change::Replaced) > 1 || count(Change::Written) > 0
}

fn is_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket())
}

/// What has gone by itself needs no setting aside.
fn ignore_absence<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(cause) })
}

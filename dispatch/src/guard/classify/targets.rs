//! Notes which files a risky command acts on, and how sure that is.
//!
//! The rest of the classifier may guess, since a wrong guess costs a question. Here a wrong guess would spare one, so
//! whatever is not known for sure has no [`Target`].

use super::options::is_one_of;
use super::paths::{MAX_PATH, below, file_name};
use super::placeholders::{FOUND, NAME, is_placeholder};
use super::walker::{Invocation, Walker};
use crate::guard::class::Class;
use crate::guard::concern::{Action, Concern, Drift, Selection, Target};

/// How many uses of paths are looked into. Any further ones need approval.
const MAX_CONCERNS: usize = 256;
/// The programs that run a command as another user, in another directory or at another time.
const DISPLACING_PROGRAMS: &str = "pkexec run0 su runuser gosu setpriv chroot nsenter unshare systemd-run srun \
    mpirun mpiexec tmux screen watch nix-shell uv poetry pipenv conda bundle pdm npm pnpm yarn fd fdfind alias";
/// The programs that make no file. They may remove some.
const PROGRAMS_THAT_ADD_NOTHING: &str = ": [ true false test echo printf pwd cd pushd popd export set unset exit ls du df \
    cat head tail wc grep stat which sleep date find xargs rm rmdir unlink rimraf bash sh eval env command time timeout";
/// The programs after which a path can mean something else, or a glob can match more.
const REARRANGING_PROGRAMS: &str = "mv ln link rename mmv mount bindfs shopt source .";
/// The subcommands of Git that may replace or remove a `.gitignore`.
const GIT_VERBS_THAT_CHANGE_FILES: &str =
    "checkout switch restore reset stash clean pull merge rebase revert cherry-pick apply am rm";
/// The variables that change what a path or a glob means.
const VARIABLES_THAT_BEND_PATHS: [&str; 5] = ["CDPATH", "GLOBIGNORE", "IFS", "GIT_DIR", "GIT_WORK_TREE"];

/// Whether deleting a resolved path destroys a repository's history.
fn is_git_store(path: &str) -> bool {
    let last_name = file_name(path).rsplit(FOUND).next().unwrap_or_default();
    last_name == ".git" || ["/.git/*", "/.git/objects", "/.git/refs"].iter().any(|ending| path.ends_with(ending))
}

impl Walker<'_> {
    /// Notes what a program means for the commands that it launches.
    pub(super) fn before_program(&mut self, call: Invocation<'_>) {
        let has_one_of = |options| call.args.iter().any(|word| is_one_of(word, options));
        let displaces = match call.name {
            "find" | "gfind" => has_one_of("-L -H -follow -execdir -okdir"),
            "sudo" | "doas" => has_one_of("-i --login -s --shell sh bash"),
            "bash" => has_one_of("-O"),
            name => is_one_of(name, DISPLACING_PROGRAMS),
        };
        self.surroundings.is_displaced |= displaces;
        self.surroundings.may_outlive_call |= call.name == "setsid";
    }

    /// Notes what a program may have done to the files that later commands meet.
    pub(super) fn after_program(&self, call: Invocation<'_>) {
        let has_one_of = |words| call.args.iter().any(|word| is_one_of(word, words));
        if call.name == "git" && has_one_of(GIT_VERBS_THAT_CHANGE_FILES) {
            self.ignore_rules_may_differ.set(true);
        }
        let rearranges = match call.name {
            "git" => has_one_of("mv"),
            "rsync" => has_one_of("--remove-source-files"),
            "cd" => has_one_of("-P"),
            name => is_one_of(name, REARRANGING_PROGRAMS) || name.contains(is_placeholder),
        };
        if rearranges {
            self.drift_to(Drift::Anything);
        } else if !is_one_of(call.name, PROGRAMS_THAT_ADD_NOTHING) {
            self.drift_to(Drift::Additions);
        }
    }

    /// Notes that a file is written or deleted, in case it holds Git's ignore rules.
    pub(super) fn note_change_of(&self, path: &str) {
        if file_name(path) == ".gitignore" || path.ends_with("info/exclude") {
            self.ignore_rules_may_differ.set(true);
        }
    }

    pub(super) fn drift_to(&self, drift: Drift) {
        self.drift.set(self.drift.get().max(drift));
    }

    /// Notes that what a command printed becomes an argument. Most of that is only guessed, as for `which` or
    /// `realpath`, so no path is sure from here on.
    pub(super) fn takes_printed_text(&self, text: &str) {
        let is_exact = text == self.working_directory() || text.contains(FOUND);
        if !is_exact && !text.chars().all(is_placeholder) {
            self.drift_to(Drift::Anything);
        }
    }

    /// Gives the concerns that can come after any part of the command the drift of the whole.
    pub(super) fn settle_concerns(&mut self) {
        for concern in self.verdict.concerns.iter_mut().filter(|concern| concern.is_out_of_order) {
            concern.drift = self.drift.get();
        }
    }

    /// Reports a class for the use of a path, if it is risky.
    pub(super) fn report_use_if(&mut self, is_risky: bool, class: Class, action: Action, path: &str) {
        if is_risky {
            self.note_concerns(Some(class), action, path);
        }
    }

    /// Reports the deletion of a `.git`, which needs approval wherever it is. A deletion that has no class is still
    /// noted if it may take the agent's own repository with it.
    pub(super) fn check_for_git(&mut self, path: &str) {
        if self.may_be(path, is_git_store) {
            self.report(Class::GitDelete);
        } else if self.may_take_own_repository(path) {
            self.note_concerns(None, Action::Delete, path);
        }
    }

    /// Reports that Git would discard these files of the repository that the shell is in.
    pub(super) fn report_git_selection(&mut self, action: Action, selection: Selection) {
        for directory in self.state.directories.clone().iter() {
            let target =
                self.sure_target(directory, ".").map(|target| Target { selection: selection.clone(), ..target });
            self.note_concern(Some(Class::GitLoss), action, target, false);
        }
    }

    fn note_concerns(&mut self, class: Option<Class>, action: Action, path: &str) {
        let may_take_own_repository = action == Action::Delete && self.may_take_own_repository(path);
        let directories = if path.starts_with('/') { ["/".to_owned()].into() } else { self.state.directories.clone() };
        for directory in directories.iter() {
            let target = self.sure_target(directory, path);
            self.note_concern(class, action, target, may_take_own_repository);
        }
    }

    fn note_concern(&mut self, class: Option<Class>, action: Action, target: Option<Target>, takes_repository: bool) {
        if self.surroundings.is_allowed {
            return;
        }
        let has_room = self.verdict.concerns.len() < MAX_CONCERNS;
        match class {
            Some(class) if self.surroundings.is_guessed || !has_room => return self.report(class),
            Some(class) => _ = self.verdict.classes.insert(class),
            None if target.is_none() || !has_room => return,
            None => {}
        }
        self.verdict.concerns.push(Concern {
            class,
            action,
            target,
            drift: self.drift.get(),
            is_out_of_order: self.surroundings.is_out_of_order || self.surroundings.is_bulk,
            may_outlive_call: self.surroundings.may_outlive_call,
            may_take_own_repository: takes_repository,
        });
    }

    /// Whether a path holds the starting directory or the project, or is a glob for hidden names.
    fn may_take_own_repository(&self, path: &str) -> bool {
        self.may_be(path, |resolved| {
            let name = file_name(resolved);
            let globs_hidden_names = name.starts_with('.') && name.contains(['*', '?', '[']);
            let mut own_folders = self.place.kept_folders.iter().map(String::as_str).chain([self.place.directory]);
            globs_hidden_names || own_folders.any(|folder| below(folder, resolved).is_some())
        })
    }

    /// What a path means to a shell in this directory, if nothing but the file system is needed to tell.
    fn sure_target(&self, directory: &str, path: &str) -> Option<Target> {
        let (path, selection) = match path.split_once(&format!("/{NAME}{FOUND}")) {
            Some((root, pattern)) if !pattern.contains('/') && !pattern.contains(is_placeholder) => {
                (root, Selection::Named(pattern.to_owned()))
            }
            // The items of `xargs` come from what another program is only guessed to print.
            None if !self.surroundings.is_bulk => (path, Selection::Itself),
            _ => return None,
        };
        // Ranges in braces, extended globs and `**` are not followed.
        let is_plain = !path.contains(['{', '(', '\\']) && !path.contains("**") && path.len() <= MAX_PATH;
        let is_known = !path.is_empty() && !path.contains(is_placeholder) && !directory.contains(is_placeholder);
        let is_here = !self.surroundings.is_remote && !self.surroundings.is_displaced;
        let is_bent = VARIABLES_THAT_BEND_PATHS.iter().any(|name| self.state.get(name).is_some());
        // `cd build*` leads to a directory whose name is not known.
        let is_entered_by_glob = below(self.place.directory, directory).is_none()
            && below(directory, self.place.directory).unwrap_or(directory).contains(['*', '?', '[', '{', '(']);
        let is_sure = is_plain && is_known && is_here && !is_bent && !is_entered_by_glob;
        is_sure.then(|| Target { directory: directory.to_owned(), path: path.to_owned(), selection })
    }
}

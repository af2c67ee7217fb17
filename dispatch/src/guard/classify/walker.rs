//! What the classifier knows and has found while it walks through a script.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::state::{SavedVariable, State};
use crate::guard::class::Class;
use crate::guard::concern::{Concern, Drift};
use crate::guard::rules::Rules;
use crate::guard::syntax::{Command, Fault, WorkBudget};

/// How deep commands may nest, counting those in `bash -c`, `eval`, wrappers and functions.
const MAX_DEPTH: usize = 48;

/// Where a command would run.
#[derive(Debug, Clone, Copy)]
pub(in crate::guard) struct Place<'a> {
    pub directory: &'a str,
    pub home: &'a str,
    pub temp_dir: &'a str,
    /// The exported variables whose values are known.
    pub variables: &'a BTreeMap<String, String>,
    /// The folder with toolyard's own settings.
    pub settings_dir: &'a str,
    pub has_sudo_password: bool,
    /// The project and the other folders that are worth keeping even if they are below a temporary directory.
    pub kept_folders: &'a [String],
    /// Whether the command cannot reach the machine's processes, services and containers.
    pub is_confined: bool,
    /// Whether the command cannot reach other machines.
    pub is_offline: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::guard) struct Verdict {
    /// The risks that no allow rule covers, gravest first.
    pub classes: BTreeSet<Class>,
    /// Those of the classes that hold whatever the files are like.
    pub firm_classes: BTreeSet<Class>,
    /// The uses of paths on which the other classes rest.
    pub concerns: Vec<Concern>,
    /// The first deny rule that matched.
    pub denied_by: Option<String>,
}

/// The result of walking part of a script: by default what that part prints, as far as it is known.
/// The only error is [`Fault::TooComplex`].
pub(super) type Walked<T = String> = Result<T, Fault>;

/// One program with its expanded arguments.
#[derive(Clone, Copy)]
pub(super) struct Invocation<'a> {
    /// The program's name, without its directory.
    pub name: &'a str,
    pub args: &'a [String],
    /// What the program would read on its standard input.
    pub input: &'a str,
}

/// What an enclosing command means for the commands inside it. It is restored when that command ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Surroundings {
    depth: usize,
    /// How many times the enclosing loops repeat the walk.
    pub repeats: usize,
    /// Whether an allow rule matches this command or one that wraps it.
    pub is_allowed: bool,
    /// Whether the command is run for many items, as by `xargs` or `find -exec`.
    pub is_bulk: bool,
    /// Whether the command is run on another machine, by `ssh`.
    pub is_remote: bool,
    /// Whether the command is in a pipeline or in the background.
    pub is_forked: bool,
    /// Whether the command was guessed from text that did not parse.
    pub is_guessed: bool,
    /// Whether the command runs as another user, in another directory or in a later call, so its paths are not sure.
    pub is_displaced: bool,
    /// Whether the command may also run after those that follow it in the text.
    pub is_out_of_order: bool,
    /// Whether the command may still be running when the call returns, as after `&`.
    pub may_outlive_call: bool,
}

/// A function that the script has defined.
pub(super) struct Function {
    pub body: Rc<Command>,
    pub was_called: bool,
    /// Whether the walk is inside the function, so that another call of it is recursion.
    pub is_running: bool,
}

pub(super) struct Walker<'a> {
    pub place: Place<'a>,
    pub rules: &'a Rules,
    pub budget: &'a WorkBudget,
    pub verdict: Verdict,
    pub state: State,
    pub surroundings: Surroundings,
    /// Where the shell stays if the `cd` that was just walked fails.
    pub directories_if_cd_fails: Option<Rc<[String]>>,
    pub functions: BTreeMap<String, Function>,
    /// The variables that the running functions hide with their arguments or with `local`.
    pub hidden_variables: Vec<SavedVariable>,
    /// The code of each trap that is set. It is walked when its shell ends.
    pub traps: Vec<String>,
    /// The directories that the script has made below a temporary one, so that a `cd` into them cannot fail.
    pub created_dirs: BTreeSet<String>,
    /// The files into which the script has saved something that it downloaded or decoded.
    pub downloads: BTreeSet<String>,
    /// What the commands so far may have done to the files.
    pub drift: Cell<Drift>,
    /// Whether the commands so far may have changed which files Git ignores.
    pub ignore_rules_may_differ: Cell<bool>,
}

impl<'a> Walker<'a> {
    pub(super) fn new(place: Place<'a>, rules: &'a Rules, budget: &'a WorkBudget) -> Self {
        let mut state = State::at(place.directory);
        for (name, value) in place.variables {
            state.export(name, value);
        }
        let home = place.home.trim_end_matches('/');
        let temp_dir = place.temp_dir.trim_end_matches('/');
        Self {
            place: Place { home, temp_dir, ..place },
            rules,
            budget,
            verdict: Verdict::default(),
            state,
            surroundings: Surroundings::default(),
            directories_if_cd_fails: None,
            functions: BTreeMap::new(),
            hidden_variables: Vec::new(),
            traps: Vec::new(),
            created_dirs: BTreeSet::new(),
            downloads: BTreeSet::new(),
            drift: Cell::default(),
            ignore_rules_may_differ: Cell::default(),
        }
    }

    /// Adds a risk to the verdict, unless an allow rule covers the command that is being walked, or its sandbox
    /// prevents the harm.
    pub(super) fn report(&mut self, class: Class) {
        let is_prevented = match self.surroundings.is_remote {
            true => self.place.is_offline,
            false => self.place.is_confined && class.is_prevented_by_confinement(),
        };
        if is_prevented {
            return;
        }
        let class = match self.surroundings {
            Surroundings { is_guessed: true, .. } => Class::Unparsed,
            Surroundings { is_remote: true, .. } if class.is_always_refused() => Class::RemoteDamage,
            _ => class,
        };
        if class.is_always_refused() || !self.surroundings.is_allowed {
            self.verdict.classes.insert(class);
            self.verdict.firm_classes.insert(class);
        }
    }

    pub(super) fn report_if(&mut self, is_risky: bool, class: Class) {
        if is_risky {
            self.report(class);
        }
    }

    /// Walks one level deeper, and then undoes whatever `walk` changed in the surroundings.
    pub(super) fn inside<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.budget.spend(WorkBudget::STEP)?;
        let outer = self.surroundings;
        if outer.depth >= MAX_DEPTH {
            return Err(Fault::TooComplex);
        }
        self.surroundings.depth += 1;
        let walked = walk(self);
        self.surroundings = outer;
        walked
    }
}

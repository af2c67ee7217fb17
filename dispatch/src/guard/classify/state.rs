//! What is known about the shell at one point of a script.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::placeholders::{NAME, SPLIT, UNKNOWN, derived_from};

/// How many variables are followed. Any further ones count as unknown.
const MAX_VARIABLES: usize = 128;
/// How many possible working directories are followed. Any further ones count as one unknown directory.
const MAX_DIRECTORIES: usize = 8;
/// What each variable adds to the work of copying or merging a state.
const COST_OF_A_VARIABLE: usize = 4;
/// The variables that hold the arguments of a function or a script: all of them, and then each by its position.
pub(super) const ARGUMENT_VARIABLES: [&str; 10] = ["@", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Variable {
    pub value: Rc<str>,
    pub exported: bool,
}

/// A variable as it was before something hid it for a while.
pub(super) struct SavedVariable {
    name: String,
    /// `None` if nothing was known of the variable.
    variable: Option<Variable>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct State {
    /// Where the shell may be, the intended place first. There are several after a `cd` that can fail.
    pub directories: Rc<[String]>,
    variables: Rc<BTreeMap<Rc<str>, Variable>>,
    /// Whether `set -e` is surely in force.
    pub exits_on_error: bool,
    /// Whether this point follows an `exit`, so that it has no bearing on what comes later.
    pub has_exited: bool,
}

impl State {
    /// The state of a shell of which only the directory is known.
    pub(super) fn at(directory: &str) -> Self {
        let directory = if directory.starts_with('/') { directory } else { UNKNOWN };
        Self {
            directories: [directory.into()].into(),
            variables: Rc::default(),
            exits_on_error: false,
            has_exited: false,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name)
    }

    fn put(&mut self, name: &str, variable: Option<Variable>) {
        let variables = Rc::make_mut(&mut self.variables);
        // Forgetting one of these would bring back the value that it had before the script, so they are always kept.
        let is_preset = matches!(name, "HOME" | "TMPDIR" | "PWD");
        match variable {
            Some(variable) if variables.len() < MAX_VARIABLES || is_preset => variables.insert(name.into(), variable),
            _ => variables.remove(name),
        };
    }

    pub(super) fn save(&self, name: &str) -> SavedVariable {
        SavedVariable { name: name.to_owned(), variable: self.get(name).cloned() }
    }

    /// Puts saved variables back. If one was saved twice, the older value wins.
    pub(super) fn restore(&mut self, saved: Vec<SavedVariable>) {
        for SavedVariable { name, variable } in saved.into_iter().rev() {
            self.put(&name, variable);
        }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        let exported = self.get(name).map_or(matches!(name, "HOME" | "TMPDIR"), |old| old.exported);
        self.put(name, Some(Variable { value: value.into(), exported }));
    }

    pub(super) fn export(&mut self, name: &str, value: &str) {
        self.put(name, Some(Variable { value: value.into(), exported: true }));
    }

    /// Notes that a function is defined. The note is kept like a variable, so that it turns unknown where only some
    /// ways through the script have made it.
    pub(super) fn define(&mut self, function: &str) {
        self.set(&format!("{function}()"), NAME);
    }

    pub(super) fn surely_defines(&self, function: &str) -> bool {
        self.get(&format!("{function}()")).is_some_and(|mark| &*mark.value == NAME)
    }

    /// Forgets which functions are surely defined, after a command that may have removed one.
    pub(super) fn doubt_definitions(&mut self) {
        Rc::make_mut(&mut self.variables).retain(|name, _| !name.ends_with("()"));
    }

    pub(super) fn set_arguments(&mut self, arguments: &[String]) {
        self.set("@", &arguments.join(SPLIT));
        for (index, name) in ARGUMENT_VARIABLES[1..].iter().enumerate() {
            self.set(name, arguments.get(index).map_or(UNKNOWN, String::as_str));
        }
    }

    /// Turns this into the state of a new shell that the present one starts.
    pub(super) fn keep_exported(&mut self) {
        Rc::make_mut(&mut self.variables).retain(|_, variable| variable.exported);
        self.exits_on_error = false;
    }

    pub(super) fn may_also_be_in(&mut self, others: &[String]) {
        if *self.directories == *others {
            return;
        }
        let mut directories = self.directories.to_vec();
        directories.extend(others.iter().filter(|path| !self.directories.contains(path)).cloned());
        if directories.len() > MAX_DIRECTORIES {
            directories.truncate(MAX_DIRECTORIES - 1);
            directories.push(UNKNOWN.into());
        }
        self.directories = directories.into();
    }

    /// The state where two ways through the script meet. It holds what is true whichever way was taken.
    pub(super) fn merged(mut self, other: &Self) -> Self {
        if self.has_exited != other.has_exited {
            return if self.has_exited { other.clone() } else { self };
        }
        self.exits_on_error &= other.exits_on_error;
        self.may_also_be_in(&other.directories);
        if self.variables == other.variables {
            return self;
        }
        let own_variables = Rc::clone(&self.variables);
        for name in own_variables.keys().chain(other.variables.keys()) {
            let ours = own_variables.get(name);
            let theirs = other.variables.get(name);
            if ours != theirs {
                let values = ours.into_iter().chain(theirs).map(|variable| &*variable.value);
                self.set(name, derived_from(values));
            }
        }
        self
    }

    /// How much work it is to copy or merge this state.
    pub(super) fn copy_cost(&self) -> usize {
        self.variables.len() * COST_OF_A_VARIABLE + self.path_cost()
    }

    /// How much work it is to resolve a relative path in this state.
    pub(super) fn path_cost(&self) -> usize {
        self.directories.iter().map(String::len).sum()
    }
}

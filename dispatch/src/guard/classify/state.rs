//! What is known about the shell at one point of a script.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::text::{NAME, SPLIT, UNKNOWN, derived};

/// Further variables are unknown.
const MAX_VARIABLES: usize = 128;
const MAX_DIRECTORIES: usize = 8;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Variable {
    pub value: Rc<str>,
    pub exported: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct State {
    /// Where the shell may be, the intended place first. There are several after a `cd` that can fail.
    pub directories: Rc<[String]>,
    variables: Rc<BTreeMap<Rc<str>, Variable>>,
    /// `set -e`
    pub exits_on_error: bool,
    /// This point follows an `exit`, so it says nothing about what comes later.
    pub ended: bool,
}

impl State {
    pub(super) fn at(directory: &str) -> Self {
        let directory = if directory.starts_with('/') { directory } else { UNKNOWN };
        Self { directories: [directory.into()].into(), variables: Rc::default(), exits_on_error: false, ended: false }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name)
    }

    pub(super) fn put(&mut self, name: &str, variable: Option<Variable>) {
        let variables = Rc::make_mut(&mut self.variables);
        // These have values before the script sets them, which must not show through.
        let is_preset = matches!(name, "HOME" | "TMPDIR" | "PWD");
        match variable {
            Some(variable) if variables.len() < MAX_VARIABLES || is_preset => variables.insert(name.into(), variable),
            _ => variables.remove(name),
        };
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        let exported = self.get(name).map_or(matches!(name, "HOME" | "TMPDIR"), |old| old.exported);
        self.put(name, Some(Variable { value: value.into(), exported }));
    }

    pub(super) fn export(&mut self, name: &str, value: &str) {
        self.put(name, Some(Variable { value: value.into(), exported: true }));
    }

    /// A definition is kept like a variable, so that it turns unknown where only some paths made it.
    pub(super) fn define(&mut self, function: &str) {
        self.set(&format!("{function}()"), NAME);
    }

    pub(super) fn surely_defines(&self, function: &str) -> bool {
        self.get(&format!("{function}()")).is_some_and(|mark| &*mark.value == NAME)
    }

    pub(super) fn doubt_definitions(&mut self) {
        Rc::make_mut(&mut self.variables).retain(|name, _| !name.ends_with("()"));
    }

    /// The names that [`Self::set_arguments`] sets.
    pub(super) const ARGUMENTS: [&str; 10] = ["@", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

    pub(super) fn set_arguments(&mut self, arguments: &[String]) {
        self.set("@", &arguments.join(SPLIT));
        for (index, name) in Self::ARGUMENTS[1..].iter().enumerate() {
            self.set(name, arguments.get(index).map_or(UNKNOWN, String::as_str));
        }
    }

    /// Becomes the state of a new shell that this one starts.
    pub(super) fn keep_exported(&mut self) {
        Rc::make_mut(&mut self.variables).retain(|_, variable| variable.exported);
        self.exits_on_error = false;
    }

    pub(super) fn may_also_be_in(&mut self, others: &[String]) {
        if *self.directories != *others {
            let mut directories = self.directories.to_vec();
            directories.extend(others.iter().filter(|path| !self.directories.contains(path)).cloned());
            if directories.len() > MAX_DIRECTORIES {
                directories.truncate(MAX_DIRECTORIES - 1);
                directories.push(UNKNOWN.into());
            }
            self.directories = directories.into();
        }
    }

    /// What holds whichever of two ways the script took.
    pub(super) fn merged(mut self, other: &Self) -> Self {
        if self.ended != other.ended {
            return if self.ended { other.clone() } else { self };
        }
        self.exits_on_error &= other.exits_on_error;
        self.may_also_be_in(&other.directories);
        if self.variables != other.variables {
            let ours = Rc::clone(&self.variables);
            for name in ours.keys().chain(other.variables.keys()) {
                let both = [ours.get(name), other.variables.get(name)];
                if both[0] != both[1] {
                    self.set(name, derived(both.into_iter().flatten().map(|variable| &*variable.value)));
                }
            }
        }
        self
    }

    /// How much work a copy or a merge is.
    pub(super) fn weight(&self) -> usize {
        self.variables.len() * 4 + self.path_weight()
    }

    /// How much work resolving a path is.
    pub(super) fn path_weight(&self) -> usize {
        self.directories.iter().map(String::len).sum()
    }
}

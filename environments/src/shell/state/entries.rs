//! The [`ShellState`]: what carries over from one command to the next, name by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::declarations::declared_value;
use crate::quote;

/// What an entry of a [`ShellState`] defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Directory,
    Umask,
    Variable,
    Function,
    /// An alias, or the `extglob` option that functions may depend on.
    Alias,
}

/// What a merge does with a name that another command has changed in the meantime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnConflict {
    Overwrite,
    KeepCurrent,
}

/// The variable that names the machine. A sandbox that is made again has a new name, so it is kept only if a command
/// has set it.
pub(super) const HOSTNAME: &str = "HOSTNAME";

/// A shell's directory, umask, exports, functions and aliases.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct ShellState {
    /// Each entry is the bash source that recreates it. The directory and the umask have no name and hold their value.
    entries: BTreeMap<(Kind, String), Arc<[u8]>>,
}

impl ShellState {
    pub(super) fn insert(&mut self, kind: Kind, name: String, source: &[u8]) {
        self.entries.insert((kind, name), source.into());
    }

    /// Lists the name and source of every entry of one kind.
    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&str, &[u8])> {
        let from_first = self.entries.range((kind, String::new())..);
        let entries = from_first.take_while(move |((found, _), _)| *found == kind);
        entries.map(|((_, name), source)| (name.as_str(), &**source))
    }

    pub(super) fn get(&self, kind: Kind, name: &str) -> Option<&[u8]> {
        self.entries.get(&(kind, name.to_owned())).map(AsRef::as_ref)
    }

    pub(crate) fn directory(&self) -> &[u8] {
        self.get(Kind::Directory, "").unwrap_or(b"/")
    }

    pub(crate) fn set_directory(&mut self, directory: &[u8]) {
        self.insert(Kind::Directory, String::new(), directory);
    }

    /// Takes the directory, and the one that `cd -` returns to, from another state.
    pub(crate) fn restore_directory(&mut self, other: &Self) {
        self.set_directory(other.directory());
        self.restore_variable("OLDPWD", other);
    }

    /// Gives a variable the definition that it has in another state, or removes it if it has none there.
    pub(crate) fn restore_variable(&mut self, name: &str, other: &Self) {
        let key = (Kind::Variable, name.to_owned());
        match other.entries.get(&key) {
            Some(previous) => self.entries.insert(key, Arc::clone(previous)),
            None => self.entries.remove(&key),
        };
    }

    /// The umask as a bash word.
    pub(crate) fn umask(&self) -> String {
        quote(self.get(Kind::Umask, "").unwrap_or(b"022"))
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let value = declared_value(self.get(Kind::Variable, name)?)?;
        Some(String::from_utf8_lossy(&value).into_owned())
    }

    /// Exports a variable, whose name has to be an identifier.
    pub(crate) fn set_variable(&mut self, name: &str, value: &str) {
        let source = format!("declare -x {name}={}", quote(value));
        self.insert(Kind::Variable, name.to_owned(), source.as_bytes());
    }

    /// Copies what a program would inherit from the shell, which leaves out the functions and aliases.
    pub(crate) fn inherited(&self) -> Self {
        let mut inherited = self.clone();
        inherited.entries.retain(|(kind, _), _| !matches!(kind, Kind::Function | Kind::Alias));
        inherited
    }

    pub(crate) fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.of_kind(Kind::Variable).map(|(name, _)| name)
    }

    pub(crate) fn remove_variables(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.entries.retain(|(kind, name), _| *kind != Kind::Variable || !unwanted(name));
    }

    /// Drops `HOSTNAME` if it is only what a new bash has anyway.
    pub(crate) fn forget_inherited_hostname(&mut self, fresh: &Self) {
        if self.get(Kind::Variable, HOSTNAME) == fresh.get(Kind::Variable, HOSTNAME) {
            self.entries.remove(&(Kind::Variable, HOSTNAME.to_owned()));
        }
    }

    /// Applies what one call changed, and only that, so that parallel calls do not undo each other.
    pub(crate) fn merge(&mut self, before: &Self, after: Self, on_conflict: OnConflict) {
        let removed = before.entries.keys().filter(|key| !after.entries.contains_key(key)).map(|key| (key, None));
        let defined = after.entries.iter().map(|(key, source)| (key, Some(source)));
        for (key, source) in removed.chain(defined) {
            let original = before.entries.get(key);
            if source == original {
                continue;
            }
            if on_conflict == OnConflict::KeepCurrent && self.entries.get(key) != original {
                continue;
            }
            match source {
                Some(source) => self.entries.insert(key.clone(), Arc::clone(source)),
                None => self.entries.remove(key),
            };
        }
    }
}

//! Shell state as the host keeps it: the directory, exports, functions and aliases, name by name.

mod report;
pub(crate) mod wrapper;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::report::parse_reports;
use crate::quote;

/// In the order of replay: aliases come last, or they would be expanded inside the functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Directory,
    Umask,
    Variable,
    Function,
    /// An alias, or the `extglob` option that functions may depend on.
    Alias,
}

/// Bash refuses to assign these, so only their export is replayed.
const FIXED_VARIABLES: [&str; 3] = ["EUID", "PPID", "UID"];
/// It names the machine unless a command has set it, and a sandbox that is made again has a new name.
const HOSTNAME: &str = "HOSTNAME";
/// Once this is set, bash rejects many a function's name, so it is replayed last.
const POSIX_MODE: &str = "POSIXLY_CORRECT";

/// Each entry is the bash source that recreates it, or for the directory and the umask the value itself.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Snapshot {
    entries: BTreeMap<(Kind, String), Arc<[u8]>>,
}

impl Snapshot {
    fn get(&self, kind: Kind, name: &str) -> Option<&[u8]> {
        self.entries.get(&(kind, name.to_owned())).map(AsRef::as_ref)
    }

    pub(crate) fn directory(&self) -> &[u8] {
        self.get(Kind::Directory, "").unwrap_or(b"/")
    }

    pub(crate) fn set_directory(&mut self, directory: &[u8]) {
        self.entries.insert((Kind::Directory, String::new()), directory.into());
    }

    /// Takes the directory, and the one that `cd -` returns to, from another snapshot.
    pub(crate) fn restore_directory(&mut self, other: &Self) {
        self.set_directory(other.directory());
        let key = (Kind::Variable, "OLDPWD".to_owned());
        match other.entries.get(&key) {
            Some(previous) => self.entries.insert(key, Arc::clone(previous)),
            None => self.entries.remove(&key),
        };
    }

    pub(crate) fn umask(&self) -> String {
        quote(self.get(Kind::Umask, "").unwrap_or(b"022"))
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let value = report::declared_value(self.get(Kind::Variable, name)?)?;
        Some(String::from_utf8_lossy(&value).into_owned())
    }

    pub(crate) fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().filter(|(kind, _)| *kind == Kind::Variable).map(|(_, name)| name.as_str())
    }

    pub(crate) fn remove_variables(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.entries.retain(|(kind, name), _| *kind != Kind::Variable || !unwanted(name));
    }

    pub(crate) fn forget_inherited_hostname(&mut self, fresh: &Self) {
        if self.get(Kind::Variable, HOSTNAME) == fresh.get(Kind::Variable, HOSTNAME) {
            self.entries.remove(&(Kind::Variable, HOSTNAME.to_owned()));
        }
    }

    /// Applies what one call changed, and only that, so that parallel calls do not undo each other.
    pub(crate) fn merge(&mut self, before: &Self, after: Self) {
        self.entries.retain(|key, _| after.entries.contains_key(key) || !before.entries.contains_key(key));
        self.entries.extend(after.entries.into_iter().filter(|(key, source)| before.entries.get(key) != Some(source)));
    }

    /// One line of bash that turns a shell in the state `fresh` into this one, apart from the directory.
    pub(crate) fn replay(&self, fresh: &Self) -> String {
        let mut line = format!("{{ builtin umask {}; builtin shopt -s extglob; ", self.umask());
        for (kind, name) in fresh.entries.keys().filter(|key| !self.entries.contains_key(key) && key.1 != HOSTNAME) {
            line += &format!("builtin unset -{} {}; ", if *kind == Kind::Function { 'f' } else { 'v' }, quote(name));
        }
        let mut last = String::new();
        for (key, source) in self.entries.iter().filter(|(key, _)| key.0 >= Kind::Variable) {
            if key.0 != Kind::Alias && fresh.entries.get(key) == Some(source) {
                continue;
            }
            // One eval each, so that a definition that no longer parses costs only itself.
            let statement = match key {
                (Kind::Alias, _) => quote([b"builtin ", &**source].concat()),
                (Kind::Variable, name) if FIXED_VARIABLES.contains(&name.as_str()) => format!("export {name}"),
                _ => quote(source),
            };
            *(if key.1 == POSIX_MODE { &mut last } else { &mut line }) += &format!("builtin eval {statement}; ");
        }
        line + &last + "builtin shopt -s expand_aliases; } 2>/dev/null; "
    }
}

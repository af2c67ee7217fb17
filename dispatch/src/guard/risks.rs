//! The risks of one command, what a lasting answer would allow, and how a refusal is worded.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use super::class::Class;
use super::grants::Grant;

/// How many paths a question names.
const MAX_SHOWN_PATHS: usize = 8;
/// An answer about more paths than this holds only once.
const MAX_GRANTED_PATHS: usize = 1_000;

/// The risks of one command that nothing has excused. One question and one answer cover them all.
#[derive(Debug, Default)]
pub(super) struct Risks {
    pub(super) classes: BTreeSet<Class>,
    /// Those of the classes that come from something other than a deletion.
    general_classes: BTreeSet<Class>,
    /// The paths whose deletion needs approval.
    paths: BTreeSet<PathBuf>,
    /// Whether the command also deletes paths that are not known.
    deletes_unknown_paths: bool,
}

impl Risks {
    pub(super) fn only(class: Class) -> Self {
        Self { classes: BTreeSet::from([class]), ..Self::default() }
    }

    pub(super) fn add_class(&mut self, class: Class) {
        self.classes.insert(class);
        if class.can_be_granted() {
            self.general_classes.insert(class);
        } else {
            self.deletes_unknown_paths = true;
        }
    }

    pub(super) fn add_deletion(&mut self, class: Class, paths: Vec<PathBuf>) {
        self.classes.insert(class);
        self.paths.extend(paths);
    }

    pub(super) fn add_unsure_deletion(&mut self, class: Class) {
        self.classes.insert(class);
        self.deletes_unknown_paths = true;
    }

    pub(super) fn key(&self) -> String {
        let keys: Vec<&str> = self.classes.iter().map(|class| class.key()).collect();
        keys.join(",")
    }

    /// What the command does, as the rest of a sentence that starts with "it".
    pub(super) fn description(&self) -> String {
        let descriptions: Vec<&str> = self.classes.iter().map(|class| class.description()).collect();
        descriptions.join("; and ")
    }

    /// The [description](Self::description), with the paths that would be lost.
    pub(super) fn detailed_description(&self) -> String {
        let mut shown: Vec<String> =
            self.paths.iter().take(MAX_SHOWN_PATHS).map(|path| path.display().to_string()).collect();
        if self.paths.len() > MAX_SHOWN_PATHS {
            shown.push(format!("{} more", self.paths.len() - MAX_SHOWN_PATHS));
        }
        if shown.is_empty() { self.description() } else { format!("{} ({})", self.description(), shown.join(", ")) }
    }

    /// What an answer that outlasts the command allows.
    pub(super) fn grants(&self, machine: &str) -> Vec<Grant> {
        let mut grants: Vec<Grant> =
            self.general_classes.iter().map(|class| Grant::Class(class.key().into())).collect();
        if self.can_grant_paths() {
            let deletion = |path: &PathBuf| Grant::Deletion { machine: machine.to_owned(), path: path.clone() };
            grants.extend(self.paths.iter().map(deletion));
        }
        grants
    }

    /// Whether the [grants](Self::grants) leave nothing to ask about when the same command comes again.
    pub(super) fn is_covered_by_grants(&self) -> bool {
        self.can_grant_paths() && !self.deletes_unknown_paths
    }

    fn can_grant_paths(&self) -> bool {
        let can_be_stored =
            self.paths.len() <= MAX_GRANTED_PATHS && self.paths.iter().all(|path| path.to_str().is_some());
        can_be_stored && !self.classes.contains(&Class::GitDelete)
    }

    /// The error for a command with these risks. `advice` tells the model what to do next.
    pub(super) fn refusal(&self, advice: &str) -> ToolError {
        let message = format!("The command was not run: it {}. {advice}", self.detailed_description());
        blocked(&message, &self.description(), &self.key())
    }
}

/// The error for a command that one of the user's deny rules matches.
pub(super) fn denial(rule: &str) -> ToolError {
    let description = format!("matches the deny rule `{rule}`");
    let advice = "The user forbids it (approvals.deny); do not try another spelling.";
    blocked(&format!("The command was not run: it {description}. {advice}"), &description, "user_rule")
}

pub(super) fn blocked(message: &str, description: &str, key: &str) -> ToolError {
    tool_error(message)
        .with_kind(ErrorKind::Blocked)
        .with("status", "blocked")
        .with("description", description)
        .with("pattern_key", key)
}

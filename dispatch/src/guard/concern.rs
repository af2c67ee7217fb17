//! A risk that depends on what is at a path, which the text of a command cannot tell.

use super::class::Class;

/// One risky use of a path. It needs no approval if a look at the files shows that nothing would be lost.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Concern {
    /// The class to ask about. There is none for a deletion that is fine unless it takes a `.git` with it.
    pub class: Option<Class>,
    pub action: Action,
    /// What the command acts on, unless only a run could tell.
    pub target: Option<Target>,
    /// How the files may differ from what they are now, by the time that the command comes to this.
    pub drift: Drift,
    /// Whether this may also happen after later parts of the command, as in a loop or in the background.
    pub is_out_of_order: bool,
    /// Whether this may happen after the call has returned, when undo no longer follows the command.
    pub may_outlive_call: bool,
    /// Whether the text suggests that the repository in which the agent works is at stake.
    pub may_take_own_repository: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// Removes what is there, with all that is below it.
    Delete,
    /// Replaces content, which undo can bring back.
    Overwrite,
    /// Does harm that no undo mends, such as exposing a file or planting code in a start-up file.
    Tamper,
}

/// Files that a command acts on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Target {
    /// The absolute directory that the shell is in.
    pub directory: String,
    /// The path or glob as the command gives it. Its `..` stay, since only the file system knows where they lead.
    pub path: String,
    pub selection: Selection,
}

/// Which files are meant, given a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Selection {
    /// The path itself.
    Itself,
    /// Whatever is below the path and has a name that matches this pattern of `find`.
    Named(String),
    /// The files of the repository whose content Git would replace.
    Modified,
    /// The files of the repository that Git neither tracks nor ignores.
    Untracked,
    /// The files of the repository that Git ignores.
    Ignored,
}

/// What the earlier parts of a command may have done to the files, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Drift {
    #[default]
    None,
    /// A path that is missing now may exist by then.
    Additions,
    /// A path may mean anything by then, as after `mv` or `ln`.
    Anything,
}

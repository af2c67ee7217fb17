//! The processes of one script, and the bash that ends them.

use crate::quote;
use crate::state::wrapper::STANDARD_PATH;

const KILL_TREE: &str = include_str!("scripts/kill_tree.sh");

/// What processes inherit from a script, and are found by. Several scripts' marks are given as regular expressions.
#[derive(Debug, Clone, Default)]
pub(crate) struct Marks {
    /// The start of the value of `TOOLYARD_CALL`. A dot is only a dot.
    pub(crate) marker: String,
    /// The whole [stamp](crate::stamps), or nothing if others have it too.
    pub(crate) stamp: String,
}

/// How to find the processes of one script.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tree {
    /// The script's own shell.
    pub(crate) root: Option<u32>,
    pub(crate) marks: Marks,
    /// Whether the root's id may belong to another process by now.
    pub(crate) doubtful: bool,
    /// Whether it runs on if this process dies.
    pub(crate) spared: bool,
    /// Bash to run once they are gone.
    pub(crate) cleanup: String,
}

/// The assignment that has a [`kill_script`] clean up after these trees.
pub(crate) fn cleanup_of<'a>(trees: impl Iterator<Item = &'a Tree>) -> String {
    let cleanups = trees.map(|tree| tree.cleanup.as_str()).filter(|cleanup| !cleanup.is_empty());
    format!("cleanup={}", quote(cleanups.collect::<Vec<_>>().join("\n")))
}

/// Ends these trees, and whatever has one of the marks.
pub(crate) fn kill_script(trees: &[Tree], marks: &Marks, doubtful: bool, polls: i64) -> String {
    let roots: String = trees.iter().filter_map(|tree| tree.root).map(|root| format!("{root} ")).collect();
    format!(
        "PATH={STANDARD_PATH}:$PATH LC_ALL=C roots=' {roots}' marker={} stamp={} doubtful={doubtful} polls={polls}\n\
         trap \"$cleanup\" EXIT\n{KILL_TREE}",
        quote(marks.marker.replace('.', "[.]")),
        quote(&marks.stamp)
    )
}

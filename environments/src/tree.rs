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

impl Marks {
    /// An empty alternative would match every process, so none is written.
    pub(crate) fn or(mut self, other: &Self) -> Self {
        for (ours, theirs) in [(&mut self.marker, &other.marker), (&mut self.stamp, &other.stamp)] {
            if !ours.is_empty() && !theirs.is_empty() {
                ours.push('|');
            }
            ours.push_str(theirs);
        }
        self
    }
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

/// One line of assignments that aims a [`kill_script`] at these trees, and at whatever has one of the marks.
pub(crate) fn aim_at(trees: &[Tree], marks: &Marks) -> String {
    let roots: String = trees.iter().filter_map(|tree| tree.root).map(|root| format!("{root} ")).collect();
    let cleanups = trees.iter().map(|tree| tree.cleanup.as_str()).filter(|cleanup| !cleanup.is_empty());
    format!(
        "roots=' {roots}' marker={} stamp={} cleanup={}",
        quote(marks.marker.replace('.', "[.]")),
        quote(&marks.stamp),
        quote(cleanups.collect::<Vec<_>>().join("\n"))
    )
}

pub(crate) fn kill_script(doubtful: bool, polls: i64) -> String {
    format!(
        "PATH={STANDARD_PATH}:$PATH LC_ALL=C doubtful={doubtful} polls={polls}\ntrap \"$cleanup\" EXIT\n{KILL_TREE}"
    )
}

//! The processes of one script, and the bash that ends them.

use crate::quote;
use crate::state::wrapper::STANDARD_PATH;

const KILL_TREE: &str = include_str!("scripts/kill_tree.sh");

/// How to find the processes of one script.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tree {
    /// The script's own shell.
    pub(crate) root: Option<u32>,
    /// The value of `TOOLYARD_CALL` that its descendants inherit.
    pub(crate) marker: String,
    /// Whether the root's id may belong to another process by now.
    pub(crate) doubtful: bool,
    /// Whether it runs on if this process dies.
    pub(crate) spared: bool,
    /// Bash to run once they are gone.
    pub(crate) cleanup: String,
}

/// The assignments that aim a [`kill_script`] at these trees.
pub(crate) fn aim_at<'a>(trees: impl Iterator<Item = &'a Tree>) -> String {
    let (mut roots, mut cleanup) = (String::new(), String::new());
    for tree in trees {
        roots.extend(tree.root.map(|root| format!("{root} ")));
        cleanup.extend((!tree.cleanup.is_empty()).then(|| format!("{}\n", tree.cleanup)));
    }
    format!("roots=' {roots}' cleanup={}", quote(cleanup))
}

/// Also ends the processes whose marker starts with `pattern`, a regular expression in which a dot is only a dot.
pub(crate) fn kill_script(pattern: &str, doubtful: bool, polls: i64) -> String {
    format!(
        "PATH={STANDARD_PATH}:$PATH LC_ALL=C marker={} doubtful={doubtful} polls={polls}\n\
         trap \"$cleanup\" EXIT\n{KILL_TREE}",
        quote(pattern.replace('.', "[.]"))
    )
}

//! Writes the bash that recreates a [`ShellState`] in a new shell.

use super::entries::{HOSTNAME, Kind, ShellState};
use crate::quote;

/// Bash refuses to assign these, so only their export is replayed.
const FIXED_VARIABLES: [&str; 3] = ["EUID", "PPID", "UID"];
/// Once this variable is set, bash rejects many a function's name, so it is replayed last.
const POSIX_MODE: &str = "POSIXLY_CORRECT";
/// Bash recurses once for each statement of a list, so a long list is cut into groups that its stack can hold.
const STATEMENTS_PER_GROUP: usize = 256;

/// Returns one line of bash that turns a shell in the state `fresh` into `state`, apart from the directory.
pub(super) fn replay(state: &ShellState, fresh: &ShellState) -> String {
    // Functions may use extended patterns. The option's own value is among the aliases, and is restored with them.
    let mut statements = vec![format!("builtin umask {}", state.umask()), "builtin shopt -s extglob".to_owned()];
    for (kind, flag) in [(Kind::Variable, "-v"), (Kind::Function, "-f")] {
        let removed = fresh.of_kind(kind).filter(|(name, _)| state.get(kind, name).is_none() && *name != HOSTNAME);
        statements.extend(removed.map(|(name, _)| format!("builtin unset {flag} {}", quote(name))));
    }
    let changed = |kind| state.of_kind(kind).filter(move |(name, source)| fresh.get(kind, name) != Some(source));
    let mut posix_mode = None;
    for (name, source) in changed(Kind::Variable) {
        if name == POSIX_MODE {
            posix_mode = Some(eval(source));
        } else if FIXED_VARIABLES.contains(&name) {
            statements.push(format!("builtin export {name}"));
        } else {
            statements.push(eval(source));
        }
    }
    statements.extend(changed(Kind::Function).map(|(_, source)| eval(source)));
    // Aliases come after the functions, or they would be expanded inside them.
    statements.extend(state.of_kind(Kind::Alias).map(|(_, source)| eval(&[b"builtin ", source].concat())));
    statements.extend(posix_mode);
    statements.push("builtin shopt -s expand_aliases".to_owned());
    statements.chunks(STATEMENTS_PER_GROUP).map(|group| format!("{{ {}; }} 2>/dev/null; ", group.join("; "))).collect()
}

/// Each definition gets an `eval` of its own, so that one that no longer parses costs only itself.
fn eval(source: &[u8]) -> String {
    format!("builtin eval {}", quote(source))
}

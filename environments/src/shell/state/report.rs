//! Reads what `report.sh` prints. Its header gives the format.

use super::declarations::{declared_name, is_exported, split_functions, statements};
use super::entries::{Kind, ShellState};

/// A larger report of a shell's state is not read.
pub(crate) const MAX_STATE_BYTES: usize = 4 << 20;
/// The variables that each shell sets for itself.
const VOLATILE: [&str; 6] = ["_", "BASHOPTS", "PWD", "SHELLOPTS", "SHLVL", "TOOLYARD_CALL"];
/// What the names of the wrapper's own variables and functions start with.
const OWN_PREFIX: &str = "__toolyard";

/// Returns the complete reports in what a shell wrote, oldest first.
pub(crate) fn parse_reports(text: &[u8]) -> Vec<ShellState> {
    let fields: Vec<&[u8]> = text.split(|byte| *byte == 0).collect();
    fields.windows(8).filter_map(parse_report).collect()
}

fn parse_report(fields: &[&[u8]]) -> Option<ShellState> {
    let [b"state", directory, umask, variables, function_names, functions, aliases, b"end"] = *fields else {
        return None;
    };
    let mut state = ShellState::default();
    state.set_directory(directory.strip_suffix(b"\n")?);
    state.insert(Kind::Umask, String::new(), umask.trim_ascii());
    for source in statements(variables) {
        let name = to_text(declared_name(source));
        let carries_over = is_exported(source) || name.starts_with('_');
        if carries_over && !VOLATILE.contains(&name.as_str()) && !name.starts_with(OWN_PREFIX) {
            state.insert(Kind::Variable, name, source);
        }
    }
    for (name, source) in split_functions(function_names, functions) {
        // The wrapper's stand-ins for `trap` and `sudo` have ordinary names, but mention its variables.
        let is_ours = memchr::memmem::find(source, OWN_PREFIX.as_bytes()).is_some();
        if !is_ours {
            state.insert(Kind::Function, to_text(name), source);
        }
    }
    for source in statements(aliases) {
        state.insert(Kind::Alias, to_text(declared_name(source)), source);
    }
    Some(state)
}

fn to_text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_report_is_ignored() {
        let whole = b"\0state\0/a\n\x000022\n\0\0\0\0\0end\0";
        assert_eq!(parse_reports(whole).len(), 1);
        assert!((0..whole.len() - 1).all(|length| parse_reports(&whole[..length]).is_empty()));
    }
}

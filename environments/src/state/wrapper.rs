//! The bash that goes around a command. Pure text: nothing here runs anything.

use super::Snapshot;
use crate::{Settings, quote};

const REPORT: &str = include_str!("../scripts/report.sh");
const LOGIN: &str = include_str!("../scripts/login.sh");
const FINISH: &str = "{ __toolyard_report && :; } 2>/dev/null";
pub(crate) const STANDARD_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin";

/// Where a command starts.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// In the shell's directory. If that is gone, the shell moves to its nearest parent and runs nothing.
    Shell,
    /// In this directory, or not at all.
    In(&'a [u8]),
}

fn reporter() -> String {
    let lines = REPORT.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(|line| [line.trim_start(), " "]).collect()
}

/// Enters the directory and replays the state. Exits 126 if the directory is unusable.
fn enter(state: &Snapshot, fresh: &Snapshot, start: Start<'_>, first: &str) -> String {
    let (directory, recovery) = match start {
        Start::In(directory) => (quote(directory), "builtin echo 'The command was not run; check workdir.'"),
        Start::Shell => (
            quote(state.directory()),
            "until __toolyard_place=${__toolyard_place%/*}; builtin cd -- \"$__toolyard_place/\" 2>/dev/null || \
             [[ $__toolyard_place != */* ]]; do :; done; \
             builtin echo \"The command was not run. The shell is now in $PWD; run it again if that suits.\"",
        ),
    };
    format!(
        "__toolyard_place={directory}; cd -- \"$__toolyard_place\" 2>/dev/null && __toolyard_place=; unset OLDPWD; \
         export OLDPWD; {first}{}[[ -z $__toolyard_place ]] || {{ \
         builtin echo \"Cannot enter the directory $__toolyard_place: it is missing or not accessible.\" >&2; \
         {recovery} >&2; builtin exit 126; }}; ",
        state.replay(fresh)
    )
}

/// Runs a command in the agent's state, with both outputs on stdout and the new state on stderr.
pub(crate) fn reporting(command: &str, state: &Snapshot, fresh: &Snapshot, start: Start<'_>, prelude: &str) -> String {
    let setup = enter(state, fresh, start, &format!("command exec 217>&2 2>&1; {}", reporter()));
    format!("{setup}{prelude}builtin eval -- {}; {FINISH}", quote(command))
}

/// Runs a command in the agent's state, and keeps nothing of what it changes.
pub(crate) fn borrowing(command: &str, state: &Snapshot, fresh: &Snapshot, start: Start<'_>, prelude: &str) -> String {
    format!("{}{prelude}builtin eval -- {}", enter(state, fresh, start, ""), quote(command))
}

/// Exits 126 with the reason on stderr, unless the directory can be entered.
#[cfg(feature = "tools")]
pub(crate) fn require_directory(directory: &[u8]) -> String {
    format!(
        "[[ -d {0} && -x {0} ]] || {{ echo Cannot enter the directory {0}: it is missing or not accessible. \
         Check workdir. >&2; exit 126; }}; ",
        quote(directory)
    )
}

/// Runs a script that nothing of the user's can disturb. The inherited PATH comes last, for systems such as NixOS.
pub(crate) fn raw(script: &str, state: &Snapshot) -> String {
    format!("export PATH={STANDARD_PATH}:$PATH LC_ALL=C; unset CDPATH; umask {}; {script}", state.umask())
}

/// Reports twice: what a fresh shell has, and what it has after the login files.
pub(crate) fn login<'a>(settings: Option<&Settings>, exports: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let exports: String =
        exports.map(|(name, value)| format!("export {}; ", quote(format!("{name}={value}")))).collect();
    let files = settings.map_or(String::new(), |settings| {
        let path =
            |file: &String| file.strip_prefix("~/").map_or_else(|| quote(file), |rest| format!("~/{}", quote(rest)));
        let files = settings.shell_init_files.iter().map(path).collect::<Vec<_>>().join(" ");
        format!("__toolyard_bashrc={} __toolyard_files=({files}); eval {}; ", settings.auto_source_bashrc, quote(LOGIN))
    });
    format!(
        "exec 217>&2 >/dev/null 2>&1; {0}__toolyard_report; {0}[ -n \"$HOME\" ] || export HOME=~; export PATH; \
         cd ~; {exports}{files}{FINISH}",
        reporter()
    )
}

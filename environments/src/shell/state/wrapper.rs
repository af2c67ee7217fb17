//! The bash that goes around a command. All of it is one line, so the command's own line numbers start at 1.

use std::sync::LazyLock;

use super::entries::{Kind, ShellState};
use super::replay::replay;
use crate::quote;
use crate::shell::compact::compact_to_one_line;

static REPORTER: LazyLock<String> = LazyLock::new(|| compact_to_one_line(include_str!("report.sh")));
static STOP_IF_NOT_ENTERED: LazyLock<String> = LazyLock::new(|| compact_to_one_line(include_str!("enter.sh")));

/// A state with more variables or functions than this is reported by `report_by_name.sh`.
const MANY_NAMES: usize = 512;

/// Bash that makes the report now, in case the command has removed the EXIT trap with `builtin trap`.
pub(crate) const REPORT_NOW: &str = "{ __toolyard_report && :; } 2>/dev/null";
/// The folders that toolyard's own scripts take their programs from.
pub(crate) const STANDARD_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin";

/// Where a command starts.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// In the shell's directory. If that is gone, the shell moves to its nearest parent and runs nothing.
    Shell,
    /// In this directory, or not at all.
    In(&'a [u8]),
}

/// A command, and the state that it is to run in.
pub(crate) struct Wrapper<'a> {
    pub(crate) command: &'a str,
    /// Bash that runs after the state has been replayed, and before the command.
    pub(crate) prelude: &'a str,
    pub(crate) state: &'a ShellState,
    /// What a new bash has before anything is replayed into it.
    pub(crate) fresh: &'a ShellState,
    pub(crate) start: Start<'a>,
}

impl Wrapper<'_> {
    /// Bash that runs the command with both its outputs on stdout, and then reports the new state on stderr.
    pub(crate) fn reporting(&self) -> String {
        let install_reporter = format!("command exec 217>&2 2>&1; {}{}", reporter(), report_by_name(self.state));
        format!("{}; {REPORT_NOW}", self.with_setup(&install_reporter))
    }

    /// Bash that runs the command, and reports nothing of what it changes.
    pub(crate) fn borrowing(&self) -> String {
        self.with_setup("")
    }

    /// Enters the directory, runs `setup`, replays the state and runs the command.
    fn with_setup(&self, setup: &str) -> String {
        let (directory, is_own) = match self.start {
            Start::Shell => (self.state.directory(), true),
            Start::In(directory) => (directory, false),
        };
        // The directory is entered before the replay, which may redefine `cd`. A failure is acted on only after the
        // replay, so that the report which follows it still holds the whole state.
        let enter = format!(
            "__toolyard_is_own={is_own} __toolyard_missing={}; \
             cd -- \"$__toolyard_missing\" 2>/dev/null && __toolyard_missing=; unset OLDPWD; export OLDPWD; ",
            quote(directory)
        );
        let replay = replay(self.state, self.fresh);
        let command = quote(self.command);
        [&enter, setup, &replay, &STOP_IF_NOT_ENTERED, self.prelude, "builtin eval -- ", &command].concat()
    }
}

/// Bash that defines `__toolyard_report`, and has it called when the shell exits.
pub(crate) fn reporter() -> &'static str {
    &REPORTER
}

/// Bash that has a large state reported by name. For a small state it is empty.
fn report_by_name(state: &ShellState) -> String {
    let has_many = |kind| state.of_kind(kind).nth(MANY_NAMES).is_some();
    if !has_many(Kind::Variable) && !has_many(Kind::Function) {
        return String::new();
    }
    let names = |kind| state.of_kind(kind).map(|(name, _)| quote(name)).collect::<Vec<_>>().join(" ");
    format!(
        "__toolyard_is_large=true __toolyard_variables=({}) __toolyard_functions=({}); {}",
        names(Kind::Variable),
        names(Kind::Function),
        compact_to_one_line(include_str!("report_by_name.sh"))
    )
}

/// Bash that exits 126 with the reason on stderr, unless the directory can be entered.
pub(crate) fn require_directory(directory: &[u8]) -> String {
    format!(
        "[[ -d {0} && -x {0} ]] || {{ echo Cannot enter the directory {0}: it is missing or not accessible. \
         Check workdir. >&2; exit 126; }}; ",
        quote(directory)
    )
}

/// Bash that runs a script which nothing of the user's can disturb. The inherited `PATH` comes last, for systems such
/// as NixOS that have nothing in the standard folders.
pub(crate) fn raw(script: &str, state: &ShellState) -> String {
    format!("export PATH={STANDARD_PATH}:$PATH LC_ALL=C; unset CDPATH; umask {}; {script}", state.umask())
}

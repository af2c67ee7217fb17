//! The bash that logs in to a sandbox. Nothing here runs anything.

use crate::shell::credentials;
use crate::shell::state::wrapper::{REPORT_NOW, reporter};
use crate::{Settings, Setup, compact_script, quote};

const LOGIN: &str = include_str!("login.sh");
const GO_INTERACTIVE: &str = include_str!("go_interactive.sh");

/// How much of the user's set-up a login reads. A login file may hang or replace the shell, and then less is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The login files, with the part of `~/.bashrc` that only an interactive shell reaches.
    Interactive,
    /// The login files, as a script would read them.
    Batch,
    /// No files.
    Bare,
}

/// Bash that reports its state on stderr twice: as it starts, and once it has the passed-through variables and has
/// read the login files.
pub(crate) fn login_script(setup: &Setup, depth: Depth) -> String {
    let exports: String = credentials::passed_through(setup)
        .map(|(name, value)| format!("export {}; ", quote(format!("{name}={value}"))))
        .collect();
    let read_files = if depth == Depth::Bare { String::new() } else { read_login_files(&setup.settings) };
    // A report removes the reporter, so it is defined anew for the second one.
    let reporter = reporter();
    let mut log_in = format!("{reporter}{read_files}{REPORT_NOW}");
    if depth == Depth::Interactive && setup.settings.auto_source_bashrc {
        log_in = format!("__toolyard_login={}\n{}", quote(log_in), compact_script(GO_INTERACTIVE));
    }
    format!(
        "exec 217>&2 >/dev/null 2>&1; {reporter}__toolyard_report; \
         [ -n \"$HOME\" ] || export HOME=~; export PATH; cd ~; {exports}{log_in}"
    )
}

/// Bash that reads the login files, and then the files that the settings name.
fn read_login_files(settings: &Settings) -> String {
    let as_word = |file: &String| match file.strip_prefix("~/") {
        Some(rest) => format!("~/{}", quote(rest)),
        None => quote(file),
    };
    let files = settings.shell_init_files.iter().map(as_word).collect::<Vec<_>>().join(" ");
    let read_rc = settings.auto_source_bashrc;
    format!("__toolyard_read_rc={read_rc} __toolyard_files=({files}); eval {}; ", quote(compact_script(LOGIN)))
}

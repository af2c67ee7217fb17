//! What the commands print, and the codes that they exit with.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

/// The exit code when the flags or the settings are wrong, and nothing ran.
const USAGE: u8 = 2;

/// Prints a line to stdout. A reader that has left, as `head` does, is no error.
pub(super) fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints a line to stderr, where a script that reads stdout does not meet it.
pub(super) fn remark(text: impl Display) {
    writeln!(io::stderr(), "toolyard: {text}").ok();
}

/// Reports a failure on stderr, and returns the exit code for it.
pub(super) fn fail(cause: impl Display) -> ExitCode {
    remark(cause);
    ExitCode::FAILURE
}

/// Reports wrong flags or settings on stderr, and returns the exit code for them.
pub(super) fn refuse(cause: impl Display) -> ExitCode {
    fail(cause);
    USAGE.into()
}

/// Lays rows out in columns that are two spaces apart.
pub(super) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let mut widths = [0; COLUMNS];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let cells: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        lines.push(cells.join("  ").trim_end().to_owned());
    }
    lines.join("\n")
}

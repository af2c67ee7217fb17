//! Fits text that a model or a command wrote onto a terminal, which that text must not be able to drive.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthChar;

use crate::cli::visible::visible_prose;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const RED: Style = AnsiColor::Red.on_default();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const CYAN: Style = AnsiColor::Cyan.on_default();
pub(super) const MAGENTA: Style = AnsiColor::Magenta.on_default();

/// A line that would take more rows than this is cut.
const MAX_ROWS: usize = 3;
const LEAST_COLUMNS: usize = 20;
const TAB: &str = "    ";

/// One line to show, before it is fitted to the terminal.
pub(super) struct Line {
    /// What comes before the text. It is repeated as spaces on further rows, unless it is a bar.
    mark: &'static str,
    text: String,
    style: Style,
}

/// The mark of a line that a command printed, which so cannot pass for one of ours.
pub(super) const BAR: &str = "  | ";

impl Line {
    pub(super) fn new(mark: &'static str, text: impl Into<String>, style: Style) -> Self {
        Self { mark, text: text.into(), style }
    }
}

/// Lays lines out in rows of at most `columns`, each of which starts with the label.
pub(super) fn lay_out(lines: &[Line], label: &str, columns: usize, has_colour: bool) -> String {
    let paint = |text: &str, style: Style| {
        if has_colour && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.to_owned() }
    };
    let mut laid_out = Vec::new();
    for Line { mark, text, style } in lines {
        let room = columns.saturating_sub(label.len() + mark.len()).max(LEAST_COLUMNS);
        let continuation = if *mark == BAR { BAR.to_owned() } else { " ".repeat(mark.len()) };
        let text = visible_prose(text).replace('\t', TAB).replace('\n', " ");
        for (index, row) in rows(text.trim_end(), room).iter().enumerate() {
            let mark = if index == 0 { mark } else { continuation.as_str() };
            let row = format!("{mark}{row}");
            laid_out.push(paint(label, MAGENTA) + &paint(row.trim_end(), *style));
        }
    }
    laid_out.join("\n")
}

/// Breaks a line into rows, after a space where there is one near the end of a row.
fn rows(mut text: &str, columns: usize) -> Vec<String> {
    let mut rows = Vec::new();
    loop {
        let fitting = start_within(text, columns);
        if fitting.len() == text.len() {
            rows.push(text.to_owned());
            return rows;
        }
        if rows.len() + 1 == MAX_ROWS {
            rows.push(format!("{}…", start_within(text, columns - 1)));
            return rows;
        }
        let late_space = fitting.rfind(' ').filter(|offset| *offset > fitting.len() * 2 / 3);
        let (row, rest) = text.split_at(late_space.map_or(fitting.len(), |offset| offset + 1));
        rows.push(row.to_owned());
        text = rest;
    }
}

/// The longest start of a text that takes at most so many columns.
pub(super) fn start_within(text: &str, columns: usize) -> &str {
    let mut used = 0;
    for (offset, character) in text.char_indices() {
        used += character.width().unwrap_or(0);
        if used > columns {
            return &text[..offset];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_its_label_and_its_bar_on_every_row_and_within_the_width() {
        let lines = [Line::new(BAR, "界".repeat(15), PLAIN), Line::new("> ", "x".repeat(100), BOLD)];
        let x = |count| "x".repeat(count);
        let wanted = [
            format!("[1]   | {}", "界".repeat(11)),
            format!("[1]   | {}", "界".repeat(4)),
            format!("[1] > {}", x(24)),
            format!("[1]   {}", x(24)),
            format!("[1]   {}…", x(23)),
        ];
        assert_eq!(lay_out(&lines, "[1] ", 30, false), wanted.join("\n"));
    }
}

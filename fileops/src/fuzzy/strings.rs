//! Finds string literals that span lines. Their indentation is part of their value, so it must not be converted.

use std::ops::Range;

use super::tokens::is_blank;

/// The marks around a kind of string that can span lines.
struct Quotes {
    open: &'static str,
    close: &'static str,
    /// Whether the opening mark is evidence enough when the closing one is not among the lines.
    is_distinctive: bool,
}

const QUOTES: [Quotes; 6] = [
    Quotes { open: "\"\"\"", close: "\"\"\"", is_distinctive: true },
    Quotes { open: "'''", close: "'''", is_distinctive: true },
    Quotes { open: "r#\"", close: "\"#", is_distinctive: true },
    Quotes { open: "R\"(", close: ")\"", is_distinctive: true },
    Quotes { open: "`", close: "`", is_distinctive: true },
    Quotes { open: "\"", close: "\"", is_distinctive: false },
];

/// A string that starts on one line and goes on below it.
pub(super) struct MultilineString {
    /// The lines that start inside the string.
    pub(super) lines: Range<usize>,
    /// The last of those lines, if it closes the string.
    pub(super) closing_line: Option<usize>,
    /// A docstring is a statement of its own, and is indented with the code around it.
    pub(super) is_docstring: bool,
}

/// The strings that open in these lines. The lines may be any part of a file, so only a likely opening counts.
pub(super) fn multiline_strings(lines: &[&str]) -> Vec<MultilineString> {
    let mut strings = Vec::new();
    let mut next = 0;
    while let Some(line) = lines.get(next) {
        let previous = if next > 0 { lines[next - 1] } else { "" };
        next += 1;
        let Some((quotes, before)) =
            QUOTES.iter().find_map(|quotes| Some((quotes, text_before_opening(line, quotes)?)))
        else {
            continue;
        };
        let closing_line = (next..lines.len()).find(|later| unescaped(lines[*later]).contains(quotes.close));
        if closing_line.is_none() && !quotes.is_distinctive {
            continue;
        }
        let continues_expression = previous.trim_end().ends_with(['(', ',', '=', '\\']);
        let end = closing_line.map_or(lines.len(), |closing| closing + 1);
        let is_docstring = is_blank(&before) && !continues_expression;
        strings.push(MultilineString { lines: next..end, closing_line, is_docstring });
        next = end;
    }
    strings
}

/// The line without its escaped quotes and backslashes, which neither open nor close a string.
fn unescaped(line: &str) -> String {
    line.replace("\\\\", "").replace("\\\"", "").replace("\\`", "")
}

/// The code before the mark, if the line leaves a string of this kind open where a value can start.
fn text_before_opening(line: &str, quotes: &Quotes) -> Option<String> {
    if !line.contains(quotes.open) {
        return None;
    }
    let line = unescaped(line);
    let (before, after) = line.rsplit_once(quotes.open)?;
    let closes_earlier_string = quotes.open == quotes.close && before.matches(quotes.open).count() % 2 == 1;
    if closes_earlier_string || after.contains(quotes.close) {
        return None;
    }
    let is_template_tag = quotes.open == "`" && after.is_empty() && before.ends_with(char::is_alphanumeric);
    let without_prefix = before.trim_end_matches(['r', 'R', 'f', 'F', 'b', 'B', 'u', 'U']).trim_end();
    let expects_value =
        without_prefix.ends_with(['=', '(', ',', '[', '{', ':', '+']) || without_prefix.ends_with("return");
    let is_statement = without_prefix.is_empty() && quotes.open.len() == 3;
    (is_template_tag || expects_value || is_statement).then(|| without_prefix.to_owned())
}

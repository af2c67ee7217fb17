//! Strips what is only for readers from the bash that we send.

/// A script without its comment lines, blank lines and indentation. Every line of the result ends in a newline.
///
/// Every byte of a script is sent and parsed on each call, so this is what lets scripts be commented freely. It goes
/// line by line and knows no syntax: do not use it on a here-document, or on a quoted string that spans lines.
///
/// ```
/// let script = "# Greets.\ngreet() {\n  echo hello\n}\n\ngreet\n";
/// assert_eq!(toolyard_environments::compact_script(script), "greet() {\necho hello\n}\ngreet\n");
/// ```
pub fn compact_script(script: &str) -> String {
    let mut compact = String::with_capacity(script.len());
    for line in script.lines().map(str::trim_start) {
        if !line.is_empty() && !line.starts_with('#') {
            compact.push_str(line);
            compact.push('\n');
        }
    }
    compact
}

/// Compacts a script whose statements all end in `;`, and joins its lines. Whatever follows it is then still on line 1,
/// which keeps the line numbers in a command's error messages right.
pub(crate) fn compact_to_one_line(script: &str) -> String {
    compact_script(script).replace('\n', " ")
}

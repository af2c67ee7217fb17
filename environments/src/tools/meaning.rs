//! Explains exit codes that a model would take for a failure, or could not guess.

/// The meaning of `code` if the command's last program gave it.
pub(super) fn exit_code_meaning(command: &str, code: i32) -> Option<&'static str> {
    let mut words = last_simple_command(command).split_whitespace().skip_while(|word| word.contains('='));
    let program = words.next()?.rsplit('/').next()?;
    Some(match (program, code) {
        ("grep" | "egrep" | "fgrep" | "rg" | "ag", 1) => "No line matched; this is not an error.",
        ("diff" | "cmp", 1) => "The files differ; this is not an error.",
        ("find", 1) => "Some paths could not be read; the results may be partial.",
        ("test" | "[" | "[[", 1) => "The condition is false; this is not an error.",
        ("git", 1) => {
            "git also exits 1 for a plain no, such as differences found or nothing to commit; read its output."
        }
        ("curl", 6) => "The host name could not be resolved.",
        ("curl", 7) => "The connection was refused or the host is unreachable.",
        ("curl", 22) => "The server answered with an HTTP error.",
        ("curl", 28) => "The request timed out.",
        _ => return None,
    })
}

/// What follows the last `;`, `|`, `&` or newline that is not quoted.
fn last_simple_command(command: &str) -> &str {
    let command = command.trim_end_matches([';', ' ', '\n']);
    let mut start = 0;
    let mut open_quote = None;
    let mut previous = ' ';
    for (offset, character) in command.char_indices() {
        match (open_quote, character) {
            _ if previous == '\\' => {}
            (None, '\'' | '"') => open_quote = Some(character),
            // The ampersand of `2>&1` separates nothing.
            (None, '&') if matches!(previous, '>' | '<') => {}
            (None, ';' | '|' | '&' | '\n') => start = offset + 1,
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
        previous = character;
    }
    &command[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_program_is_explained() {
        assert!(exit_code_meaning("cat a | LC_ALL=C /bin/grep 'x|y' 2>&1\n", 1).unwrap().contains("No line"));
        assert_eq!(exit_code_meaning("grep x a; false", 1), None);
        assert_eq!(exit_code_meaning("grep x a", 2), None);
    }
}

//! Multi-line strings and here-documents, whose indentation says nothing about the code around them.

use crate::fuzzy::columns::heredoc_word;
use crate::fuzzy::source::Source;

const TRIPLE_QUOTES: [&str; 2] = ["\"\"\"", "'''"];

/// Returns the last line of the string or here-document that a line opens, or the line itself if it opens none.
/// There is no such line if what it opens is never closed.
pub(super) fn last_quoted_line(source: &Source, line: usize) -> Option<usize> {
    let mut later = line + 1..source.len();
    match closer(source.line(line)) {
        None => Some(line),
        Some(quotes) if TRIPLE_QUOTES.contains(&quotes) => later.find(|line| source.line(*line).contains(quotes)),
        Some(word) => later.find(|line| source.line(*line).trim_start() == word),
    }
}

/// Returns the triple quotes or the here-document's word that a line leaves open, for a later line to close.
/// Quotes in a comment or inside other quotes open nothing.
fn closer(mut line: &str) -> Option<&str> {
    loop {
        let next_special = line.find(['"', '\'', '#', '<'])?;
        line = &line[next_special..];
        let opener = TRIPLE_QUOTES.into_iter().find(|quotes| line.starts_with(quotes)).unwrap_or(&line[..1]);
        let rest = &line[opener.len()..];
        line = match opener {
            "#" => return None,
            "<" if rest.starts_with('<') => {
                // In `1 << n`, a word in lower case is an operand.
                return heredoc_word(line).filter(|word| word.len() > 1 && !word.contains(char::is_lowercase));
            }
            "<" => rest,
            quotes => match after_closing(rest, quotes) {
                Some(rest) => rest,
                // Only triple quotes can span lines. A lone one is more likely an apostrophe.
                None => return (quotes.len() > 1).then_some(quotes),
            },
        };
    }
}

/// Returns what follows the first closing quotes that are not escaped.
fn after_closing<'a>(text: &'a str, quotes: &str) -> Option<&'a str> {
    let is_escaped = |at: usize| text[..at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    text.match_indices(quotes).find(|(at, _)| !is_escaped(*at)).map(|(at, _)| &text[at + quotes.len()..])
}

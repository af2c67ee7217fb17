//! Makes text from a model or a sandbox safe to print, so that it cannot drive a person's terminal.

use serde::Serialize;

/// Spells out what could move the cursor, reorder the text or hide in it. The result is one line.
pub(super) fn visible(text: &str) -> String {
    spelled_out(text, is_hidden)
}

/// Does the same as [`visible`], but keeps lines and tabs.
pub(super) fn visible_lines(text: &str) -> String {
    spelled_out(&text.replace("\r\n", "\n"), |character| is_hidden(character) && !matches!(character, '\n' | '\t'))
}

/// Does the same as [`visible_lines`] for running text, which may arrive in pieces. It keeps the joiners that emoji and
/// some scripts are written with, and drops carriage returns, since a piece may end between one and its line feed.
pub(super) fn visible_prose(text: &str) -> String {
    let is_kept = |character| matches!(character, '\n' | '\t' | '\u{200C}' | '\u{200D}');
    spelled_out(&text.replace('\r', ""), |character| is_hidden(character) && !is_kept(character))
}

/// Sets a text off from our own words, with a bar before each of its lines.
pub(super) fn quoted_block(text: &str) -> String {
    text.split('\n').map(|line| format!("  | {}\n", visible(line))).collect()
}

/// The start of a text, as one line of about `max_chars` characters at most.
pub(super) fn visible_start(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => visible(&text[..end]) + "…",
        None => visible(text),
    }
}

/// One line of JSON. JSON itself escapes only the first 32 controls, so the other hidden characters are escaped here.
pub(super) fn visible_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut shown = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if is_hidden(character) {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    Ok(shown)
}

fn spelled_out(text: &str, needs_spelling: impl Fn(char) -> bool) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if needs_spelling(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether a character is a control, a mark of direction, or has no width.
fn is_hidden(character: char) -> bool {
    match character {
        '\u{61C}' | '\u{FEFF}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' => true,
        other => other.is_control(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}]0;title\u{7}\r\u{9b}2J\u{7f}界\u{202E}\r\n\tb";

    #[test]
    fn only_lines_and_tabs_survive() {
        assert_eq!(visible_lines(HOSTILE), "a\\u{1b}]0;title\\u{7}\\r\\u{9b}2J\\u{7f}界\\u{202e}\n\tb");
    }

    #[test]
    fn json_keeps_its_value() {
        let shown = visible_json(&HOSTILE).unwrap();
        assert!(!shown.contains(is_hidden));
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), HOSTILE);
    }
}

//! Applies an edit of text to a notebook. The edit is tried on three texts in turn:
//!
//! 1. The view with its headers and outputs hidden. An output often repeats a line of its cell, and that should neither
//!    make an edit ambiguous nor be caught by a replacement of every occurrence.
//! 2. The whole view, for an edit that quotes a header or an output, or that adds or removes a cell.
//! 3. The JSON, for an edit of the metadata, or by someone who read the file in a terminal.

use std::collections::HashSet;

use toolyard_protocol::Secrets;

use super::cells::Notebook;
use super::rewrite::rewrite;

/// Stands for a hidden line, so that the others keep their numbers. Unicode reserves it for use inside a program.
const HIDDEN_LINE: &str = "\u{FDD0}";

/// An edit that was applied to a notebook.
#[derive(Debug)]
pub(crate) struct Edited<T> {
    /// The new content of the file.
    pub(crate) json: String,
    /// What the edit itself returned.
    pub(crate) outcome: T,
    /// The text that the edit was made in, which is the view or the JSON. A diff should compare this with `after`.
    pub(crate) before: String,
    pub(crate) after: String,
}

#[derive(Debug)]
pub(crate) enum EditError<E> {
    /// The edit's own refusal.
    Refused(E),
    /// The edit fits the text but would not leave a sound notebook. The clause says why, and what to do.
    Notebook(String),
}

/// Edits the notebook whose file holds `json`. `attempt` edits a text, and returns the new text and its own outcome.
/// A file that is no notebook is edited as the text that it is. `secrets` are masked in the outputs, as in a read.
pub(crate) fn edit<T, E>(
    json: &str,
    secrets: &Secrets,
    mut attempt: impl FnMut(&str) -> Result<(String, T), E>,
) -> Result<Edited<T>, EditError<E>> {
    let Ok(notebook) = Notebook::parse(json, secrets) else {
        return edit_json(json, &mut attempt).map_err(EditError::Refused);
    };
    let in_view = edit_view(&notebook, &mut attempt);
    if in_view.as_ref().is_ok_and(|edited| !adds_json_escapes(&notebook, edited)) {
        return in_view;
    }
    match edit_json(json, &mut attempt) {
        Ok(edited) if Notebook::parse(&edited.json, secrets).is_ok() => Ok(edited),
        _ => in_view,
    }
}

fn edit_json<T, E>(json: &str, attempt: &mut impl FnMut(&str) -> Result<(String, T), E>) -> Result<Edited<T>, E> {
    let (after, outcome) = attempt(json)?;
    Ok(Edited { json: after.clone(), outcome, before: json.to_owned(), after })
}

fn edit_view<T, E>(
    notebook: &Notebook,
    attempt: &mut impl FnMut(&str) -> Result<(String, T), E>,
) -> Result<Edited<T>, EditError<E>> {
    let before = notebook.view();
    let (after, outcome) = match edit_sources(notebook, attempt) {
        Some(edited) => edited,
        None => attempt(&before).map_err(EditError::Refused)?,
    };
    let json = rewrite(notebook, &after).map_err(EditError::Notebook)?;
    Ok(Edited { json, outcome, before, after })
}

/// Tries the edit on the cells' sources alone, and returns the whole view as the edit leaves it.
fn edit_sources<T, E>(
    notebook: &Notebook,
    attempt: &mut impl FnMut(&str) -> Result<(String, T), E>,
) -> Option<(String, T)> {
    let mut sources = String::new();
    let mut hidden = Vec::new();
    for (number, cell) in (1..).zip(&notebook.cells) {
        hidden.push(cell.header(number));
        sources.push_str(&format!("{HIDDEN_LINE}\n{}\n", cell.shown_source()));
        for line in cell.shown_outputs.split_terminator('\n') {
            hidden.push(line.to_owned());
            sources.push_str(&format!("{HIDDEN_LINE}\n"));
        }
    }
    let (edited, outcome) = attempt(&sources).ok()?;
    let pieces: Vec<&str> = edited.split(HIDDEN_LINE).collect();
    let (first_piece, later_pieces) = pieces.split_first()?;
    if later_pieces.len() != hidden.len() {
        return None;
    }
    let mut view = (*first_piece).to_owned();
    for (line, piece) in hidden.iter().zip(later_pieces) {
        // An edit that removes the line break at the end of a source must not pull the next header into it.
        if !view.is_empty() && !view.ends_with('\n') {
            view.push('\n');
        }
        view.push_str(line);
        view.push_str(piece);
    }
    Some((view, outcome))
}

/// Whether the new text was typed for the JSON although the old text fits the view too, as in `a = 1\nb = 2` with a
/// backslash and an `n`. Prose may hold such things, as in `$\nu$`, so there only the end of a JSON line counts.
fn adds_json_escapes<T>(notebook: &Notebook, edited: &Edited<T>) -> bool {
    let Ok(new_notebook) = Notebook::parse(&edited.json, &Secrets::default()) else { return false };
    let old_lines: HashSet<&str> = notebook.cells.iter().flat_map(|cell| cell.source.lines()).collect();
    new_notebook.cells.iter().any(|cell| {
        let mut new_lines = cell.source.lines().filter(|line| !old_lines.contains(line));
        if cell.kind != "code" {
            return new_lines.any(|line| line.ends_with(r#"\n","#));
        }
        let has_long_string = cell.source.contains(r#"""""#) || cell.source.contains("'''");
        let is_another_language = cell.source.starts_with("%%");
        !has_long_string && !is_another_language && new_lines.any(escapes_outside_strings)
    })
}

/// Whether a line of code has `\n` or `\"` outside its strings and its comment, where no language allows them.
fn escapes_outside_strings(line: &str) -> bool {
    let mut open_quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (character, open_quote) {
            ('#', None) => return false,
            ('\\', None) => return matches!(characters.next(), Some('n' | '"')),
            ('\\', Some(_)) => _ = characters.next(),
            ('"' | '\'' | '`', None) => open_quote = Some(character),
            (_, Some(quote)) if character == quote => open_quote = None,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests;

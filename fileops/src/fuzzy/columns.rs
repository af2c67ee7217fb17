//! New lines whose column is fixed by syntax, so that the file's unit of indentation must not move them.

use std::collections::HashMap;
use std::ops::Range;

use super::change::Change;
use super::tokens::indent;

/// The new lines of each here-document that the edit adds, with its closing word, which has to stand at the margin.
pub(super) fn added_heredocs(change: &Change) -> Vec<Range<usize>> {
    let mut heredocs = Vec::new();
    let mut start_by_word = HashMap::new();
    for row in &change.rows {
        let Some(new) = row.new_line() else { continue };
        let line = change.new[new];
        if let Some(start) = start_by_word.remove(line) {
            start_by_word.clear();
            if !change.leaves_alone(*row) {
                heredocs.push(start..new + 1);
            }
        } else if let Some(word) = heredoc_word(line) {
            start_by_word.entry(word).or_insert(new + 1);
        }
    }
    heredocs
}

/// The word after `<<`, which ends the here-document if this line starts one.
pub(crate) fn heredoc_word(line: &str) -> Option<&str> {
    let (_, after) = line.split_once("<<")?;
    let unquoted = after.trim_start_matches([' ', '"', '\'', '\\']);
    let word = unquoted.split(|character: char| character != '_' && !character.is_ascii_alphanumeric()).next()?;
    (!word.is_empty()).then_some(word)
}

/// The column of the key in a YAML list item such as `- name: x`. The item's other keys must start there too.
pub(super) fn item_key_column(line: &str) -> Option<usize> {
    let key = line.trim_start_matches(' ').strip_prefix("- ")?.trim_start_matches(' ');
    let is_key = key.split(' ').next()?.ends_with(':') && !indent(line).contains('\t');
    is_key.then_some(line.len() - key.len())
}

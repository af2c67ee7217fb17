//! New lines whose column is fixed by syntax, so that the file's unit of indentation must not move them.

use std::collections::HashMap;
use std::ops::Range;

use super::change::{Change, Row};
use super::tokens::indent;

/// The new lines of each here-document that the edit adds, with its closing word, which has to stand at the margin.
pub(super) fn added_heredocs(change: &Change) -> Vec<Range<usize>> {
    let (mut heredocs, mut opened) = (Vec::new(), HashMap::new());
    for row in &change.rows {
        let (Row::Pair(_, new) | Row::Insert(new)) = *row else { continue };
        let line = change.new[new];
        if let Some(start) = opened.remove(line) {
            opened.clear();
            heredocs.extend((!change.leaves_alone(*row)).then_some(start..new + 1));
        } else if let Some(word) = heredoc_word(line) {
            opened.entry(word).or_insert(new + 1);
        }
    }
    heredocs
}

pub(crate) fn heredoc_word(line: &str) -> Option<&str> {
    let rest = line.split_once("<<")?.1.trim_start_matches([' ', '"', '\'', '\\']);
    rest.split(|c: char| c != '_' && !c.is_ascii_alphanumeric()).next().filter(|word| !word.is_empty())
}

/// The column of the key in a YAML list item such as `- name: x`. The item's other keys must start there too.
pub(super) fn item_key_column(line: &str) -> Option<usize> {
    let key = line.trim_start_matches(' ').strip_prefix("- ")?.trim_start_matches(' ');
    let is_key = key.split(' ').next()?.ends_with(':') && !indent(line).contains('\t');
    is_key.then_some(line.len() - key.len())
}

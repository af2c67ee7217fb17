//! Which lines belong to a line, judged by layout alone: its indented block, or the section that it heads.

use std::ops::Range;

use super::quotes::last_quoted_line;
use crate::fuzzy::source::Source;
use crate::fuzzy::tokens::{closes_block, indent};

/// Each quote that never closes costs a search to the end of the file.
const MAX_UNCLOSED: usize = 4;

/// The head and the lines that belong to it, if any do.
pub(super) fn block(source: &Source, head: usize) -> Option<Range<usize>> {
    if is_section(source.line(head)) {
        // Headers in a row, such as the attributes of a class, open one section.
        let body = (head + 1..source.len()).find(|line| !is_section(source.line(*line))).unwrap_or(source.len());
        let end = (body..source.len()).find(|line| ends_section(source.line(head), source.line(*line)));
        return Some(head..end.unwrap_or(source.len()));
    }
    let mut owner = head;
    while is_annotation(source.line(owner)) {
        owner = next_outer(source, owner);
        if owner == source.len() || depth(source, owner) != depth(source, head) {
            return None;
        }
    }
    let end = next_outer(source, owner);
    let opens_bracket = source.line(owner).trim_end().ends_with(['{', '(', '[', '>']);
    // An empty block shows by its closing bracket alone.
    let belongs = |line: usize| is_deeper(source, line, owner) || (opens_bracket && closes_block(source.line(line)));
    (owner + 1..end).any(belongs).then_some(head..end)
}

/// Whether a line past the head's block is outside every block of that kind.
pub(super) fn lies_between_blocks(source: &Source, head: usize, line: usize) -> bool {
    if is_section(source.line(head)) {
        return is_section(source.line(line));
    }
    !source.is_blank(line) && !is_deeper(source, line, head)
}

fn depth(source: &Source, line: usize) -> usize {
    indent(source.line(line)).len()
}

fn is_deeper(source: &Source, line: usize, head: usize) -> bool {
    let is_item = |line: usize| source.line(line).trim_start().starts_with("- ");
    // A YAML list may stand at its key's own margin.
    let is_listed = || is_item(line) && !is_item(head) && source.line(head).trim_end().ends_with(':');
    if source.is_blank(line) {
        return false;
    }
    depth(source, line) > depth(source, head) || (depth(source, line) == depth(source, head) && is_listed())
}

/// The first line after those nested under the head.
fn next_outer(source: &Source, head: usize) -> usize {
    let mut line = head + 1;
    let mut unclosed_quotes = 0;
    while line < source.len() && (is_deeper(source, line, head) || !ends_block(source, head, line)) {
        if unclosed_quotes < MAX_UNCLOSED {
            match last_quoted_line(source, line) {
                Some(last) => line = last,
                None => unclosed_quotes += 1,
            }
        }
        line += 1;
    }
    line
}

/// Whether a line that is no deeper than the head lies past its block.
/// Comments, labels and the head's own closing bracket do not, but the closing bracket of an outer block does.
fn ends_block(source: &Source, head: usize, line: usize) -> bool {
    let text = source.line(line).trim();
    if closes_block(text) {
        return depth(source, line) < depth(source, head);
    }
    let is_name_part = |character: char| character == '_' || character.is_alphanumeric();
    let is_label = text.strip_suffix(':').is_some_and(|name| name.chars().all(is_name_part));
    let head_has_braces = source.line(head).contains('(') && !source.line(head).trim_end().ends_with(':');
    let starts_statement = text.starts_with(is_name_part) || text.starts_with(['@', '[', '"', '\'', '<', '-']);
    starts_statement && text != "where" && !(is_label && head_has_braces)
}

/// A decorator or an attribute, which belongs to the definition below it.
fn is_annotation(line: &str) -> bool {
    let line = line.trim();
    (line.starts_with('@') || line.starts_with("#[")) && !line.ends_with(['{', ';', ':'])
}

fn is_section(line: &str) -> bool {
    table_name(line).is_some() || heading_level(line).is_some()
}

fn ends_section(head: &str, line: &str) -> bool {
    if let Some(level) = heading_level(head) {
        return heading_level(line).is_some_and(|other| other <= level);
    }
    let is_below = |name: &str| {
        table_name(head).and_then(|outer| name.strip_prefix(outer)).is_some_and(|rest| rest.starts_with('.'))
    };
    table_name(line).is_some_and(|name| !is_below(name))
}

/// The name in an INI or TOML header.
fn table_name(line: &str) -> Option<&str> {
    let name = line.trim_end().strip_prefix('[')?.strip_suffix(']')?.trim_matches(['[', ']']);
    name.starts_with(|first: char| first.is_alphanumeric() || "_\"".contains(first)).then_some(name)
}

/// The level of a Markdown heading. A single `#` more often starts a comment.
fn heading_level(line: &str) -> Option<usize> {
    let text = line.trim_start_matches('#');
    let level = line.len() - text.len();
    (level > 1 && text.starts_with(' ')).then_some(level)
}
